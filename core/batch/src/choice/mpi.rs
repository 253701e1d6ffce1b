//! An MPI library that a program is going to load.

use std::path::{Path, PathBuf};
use std::process::Command;

use perfrig_machine::find_program;

use crate::flavour::Flavour;
use crate::output::output;

#[derive(Debug, PartialEq)]
pub struct Mpi {
    /// That of its own launcher.
    pub flavour: Flavour,
    /// `None` if the loader does not find it yet.
    library: Option<PathBuf>,
}

impl Mpi {
    /// `None` for any other library, and for an MPI that has no `mpirun`, such as Cray's.
    pub fn named(name: &str, library: Option<&str>) -> Option<Self> {
        let is_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let flavour = if is_any(&["libmpi.so.40", "libmpi_mpifh", "libmpi_usempi"]) {
            Flavour::OpenMpi
        } else {
            is_any(&["libmpich", "libmpi.so.12", "libmpifort"]).then_some(Flavour::Hydra)?
        };
        Some(Self { flavour, library: library.map(Into::into) })
    }

    /// Among the libraries that these files are linked to, directly or not.
    pub fn linked_to(files: &[PathBuf]) -> Option<Self> {
        let files = files.iter().flat_map(std::path::absolute).collect::<Vec<_>>();
        files.first()?;
        let ldd = find_program("ldd".as_ref()).unwrap_or("/usr/bin/ldd".into());
        Self::listed_in(&output(Command::new(ldd).args(files)).ok()?.stdout)
    }

    /// Lines are like `libmpi.so.40 => /lib/libmpi.so.40 (0x7f00)` or `libmpi.so.40 => not found`.
    fn listed_in(listing: &str) -> Option<Self> {
        listing.lines().find_map(|line| {
            let (name, found) = line.trim().split_once(" => ")?;
            Self::named(name, found.rsplit_once(" (").map(|(path, _)| path))
        })
    }

    /// The `bin` beside its `lib`.
    pub fn programs(&self) -> Option<PathBuf> {
        let library = self.library.as_ref()?.canonicalize().ok()?;
        let is_lib = |folder: &&Path| folder.ends_with("lib") || folder.ends_with("lib64");
        library.ancestors().find(is_lib)?.with_file_name("bin").canonicalize().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_mpi_in_the_loaders_list_counts() {
        let found = |listing| Mpi::listed_in(listing).map(|mpi| (mpi.flavour, mpi.library));
        let both = "./app:\n\tlibm.so.6 => /lib/libm.so.6 (0x7f)\n\
            \tlibmpich.so.12 => /my (old) mpi/lib/libmpich.so.12 (0x7e)\n\tlibmpi.so.40 => not found";
        let library = PathBuf::from("/my (old) mpi/lib/libmpich.so.12");
        assert_eq!(found(both), Some((Flavour::Hydra, Some(library))));
        assert_eq!(found("\tlibmpi.so.40 => not found"), Some((Flavour::OpenMpi, None)));
        assert_eq!(found("\tlibmpi_cray.so.12 => /opt/cray/lib/libmpi_cray.so.12 (0x7f)"), None);
    }
}
