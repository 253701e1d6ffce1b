//! scorep-score's types of region.

use serde::Serialize;

use crate::{Definitions, Region};

/// In the order that breaks ties in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub(crate) enum RegionType {
    All,
    Filtered,
    User,
    Measurement,
    /// A user's function on the way to one of the types below.
    Communicating,
    Mpi,
    OpenMp,
    Shmem,
    Pthread,
    Cuda,
    OpenCl,
    OpenAcc,
    Memory,
    Io,
    Kokkos,
    Hip,
    Library,
}

impl From<RegionType> for &str {
    fn from(kind: RegionType) -> Self {
        kind.label()
    }
}

impl RegionType {
    pub fn label(self) -> &'static str {
        [
            "ALL", "FLT", "USR", "SCOREP", "COM", "MPI", "OMP", "SHMEM", "PTHREAD", "CUDA",
            "OPENCL", "OPENACC", "MEMORY", "IO", "KOKKOS", "HIP", "LIB",
        ][self as usize]
    }

    pub fn is_filterable(self) -> bool {
        use RegionType::*;
        matches!(self, User | Communicating | Cuda | Kokkos | Hip | Library)
    }

    pub fn can_filter(region: &Region) -> bool {
        Self::of(region).is_filterable() && paradigm(region) != "sampling"
    }

    /// Never [`Self::Communicating`], which depends on the call tree.
    pub fn of(region: &Region) -> Self {
        match paradigm(region) {
            "measurement" => Self::Measurement,
            "mpi" => Self::Mpi,
            "openmp" => Self::OpenMp,
            "shmem" => Self::Shmem,
            "pthread" => Self::Pthread,
            "cuda" => Self::Cuda,
            "opencl" => Self::OpenCl,
            "openacc" => Self::OpenAcc,
            "memory" => Self::Memory,
            "io" => Self::Io,
            "hip" => Self::Hip,
            "unknown" => Self::by_name(&region.name),
            other => match other.split_once(':') {
                Some(("libwrap", _)) => Self::Library,
                Some(("kokkos", _)) => Self::Kokkos,
                Some(("hip", _)) => Self::Hip,
                _ => Self::User,
            },
        }
    }

    fn by_name(name: &str) -> Self {
        let capital_after = |prefix: &str| {
            name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase))
        };
        match name.split_once(['_', ' ']).map(|(first, _)| &name[..=first.len()]) {
            Some("MPI_") => Self::Mpi,
            Some("shmem_") => Self::Shmem,
            Some("!$omp " | "omp_") => Self::OpenMp,
            Some("pthread_") => Self::Pthread,
            _ if capital_after("cu") || capital_after("cuda") => Self::Cuda,
            _ if capital_after("cl") => Self::OpenCl,
            _ => Self::User,
        }
    }

    pub fn of_all(definitions: &Definitions) -> Vec<Self> {
        let mut types: Vec<Self> = definitions.regions.iter().map(Self::of).collect();
        let mut leads_further = vec![false; definitions.call_paths.len()];
        for (id, path) in definitions.call_paths.iter().enumerate().rev() {
            if leads_further[id] && types[path.region] == Self::User {
                types[path.region] = Self::Communicating;
            }
            if let Some(parent) = path.parent {
                leads_further[parent] |=
                    leads_further[id] || types[path.region] > Self::Communicating;
            }
        }
        types
    }
}

/// Old files have it in the description.
pub(crate) fn paradigm(region: &Region) -> &str {
    let known = |text: &&String| !text.is_empty() && *text != "unknown";
    [&region.paradigm, &region.description].into_iter().find(known).map_or("unknown", |text| text)
}
