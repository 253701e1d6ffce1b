//! Which kind a launcher is, and which kind a program needs.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use object::elf::{DT_NEEDED, FileHeader64, SHT_DYNAMIC};
use object::read::elf::{Dyn, FileHeader, SectionHeader};
use object::{Endianness, ReadCache};
use perfrig_machine::find_program;

use crate::slurm::this_job;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    OpenMpi,
    /// MPICH's, which Intel MPI and MVAPICH use too.
    Hydra,
    Slurm,
    Other,
}

/// Going by its name, with or without a directory.
pub fn is_launcher(program: &OsStr) -> bool {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let family = name.split(['.', '-']).next().unwrap_or_default();
    let is_script = name.ends_with(".sh") || name.ends_with(".py");
    ["mpirun", "mpiexec", "orterun", "prterun", "srun"].contains(&family) && !is_script
}

impl Flavour {
    pub fn of_launcher(launcher: &OsStr) -> Self {
        let file =
            find_program(launcher).and_then(|path| path.canonicalize().ok()).unwrap_or_default();
        match file.file_name().and_then(OsStr::to_str).unwrap_or_default() {
            "orterun" | "prterun" | "prte" => Self::OpenMpi,
            "mpiexec.hydra" => Self::Hydra,
            "srun" => Self::Slurm,
            _ => Self::from_version(launcher).unwrap_or(Self::Other),
        }
    }

    fn from_version(launcher: &OsStr) -> Option<Self> {
        let output = Command::new(launcher).arg("--version").stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let signs = [
            ("Open MPI", Self::OpenMpi),
            ("OpenRTE", Self::OpenMpi),
            ("HYDRA", Self::Hydra),
            ("Intel(R) MPI", Self::Hydra),
            ("slurm", Self::Slurm),
        ];
        signs.into_iter().find(|(sign, _)| text.contains(sign)).map(|(_, flavour)| flavour)
    }

    /// From the libraries that it is linked to.
    fn of_program(program: &OsStr) -> Option<Self> {
        let data = ReadCache::new(File::open(find_program(program)?).ok()?);
        let header = FileHeader64::<Endianness>::parse(&data).ok()?;
        let endian = header.endian().ok()?;
        let sections = header.sections(endian, &data).ok()?;
        let section = sections.iter().find(|it| it.sh_type(endian) == SHT_DYNAMIC)?;
        let (entries, link) = section.dynamic(endian, &data).ok()??;
        let strings = sections.strings(endian, &data, link).ok()?;
        let needed = entries.iter().filter(|entry| entry.tag32(endian) == Some(DT_NEEDED));
        needed.filter_map(|entry| strings.get(entry.val32(endian)?).ok()).find_map(|library| {
            let is_any = |names: &[&str]| names.iter().any(|it| library.starts_with(it.as_bytes()));
            let open_mpi =
                is_any(&["libmpi.so.40", "libmpi_mpifh", "libmpi_usempi"]).then_some(Self::OpenMpi);
            open_mpi.or(is_any(&["libmpich", "libmpi.so.12", "libmpifort"]).then_some(Self::Hydra))
        })
    }
}

/// The `mpirun` of the program's own MPI, which works whatever Slurm's `MpiDefault` is. Failing
/// that, `srun` in an allocation, and any `mpirun` elsewhere.
pub fn launcher_for(program: &OsStr) -> Option<OsString> {
    let wanted = Flavour::of_program(program);
    let names = ["mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich"].map(OsStr::new);
    let mut installed = names.into_iter().filter(|name| find_program(name).is_some());
    let fitting =
        installed.clone().find(|name| wanted.is_some_and(|it| it == Flavour::of_launcher(name)));
    let srun = || Some(OsStr::new("srun")).filter(|it| this_job().and(find_program(it)).is_some());
    fitting.or_else(srun).or_else(|| installed.next()).map(Into::into)
}
