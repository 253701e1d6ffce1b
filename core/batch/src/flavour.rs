//! Which kind a launcher is, and which kind a program needs.

use std::borrow::Cow;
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
    /// MPICH's, which MVAPICH uses too.
    Hydra,
    /// It has Hydra's name, but binds ranks in its own way.
    Intel,
    /// HPE's `mpiexec`.
    Pals,
    Slurm,
    Flux,
    /// That of ALPS, or the one of PALS that takes the same options.
    Aprun,
    Jsrun,
    Ibrun,
    Other,
}

fn file_name(program: &OsStr) -> Cow<'_, str> {
    Path::new(program).file_name().unwrap_or_default().to_string_lossy()
}

/// Going by its name, with or without a directory. `flux-job` is what `flux run` turns into.
pub fn is_launcher(program: &OsStr) -> bool {
    const FAMILIES: [&str; 8] =
        ["mpirun", "mpiexec", "orterun", "prterun", "srun", "aprun", "jsrun", "ibrun"];
    let name = file_name(program);
    let family = name.split(['.', '-']).next().unwrap_or_default();
    let is_script = name.ends_with(".sh") || name.ends_with(".py");
    (FAMILIES.contains(&family) || name == "flux-job") && !is_script
}

/// How many of a command's first words name a launcher. `None` if it starts with none.
pub fn launcher_words(command: &[impl AsRef<OsStr>]) -> Option<usize> {
    let (name, rest) = command.split_first()?;
    if file_name(name.as_ref()) != "flux" {
        return is_launcher(name.as_ref()).then_some(1);
    }
    // Its own options take no values. Old versions have `flux mini run`.
    let is_before = |word: &OsStr| word.as_encoded_bytes().starts_with(b"-") || word == "mini";
    let subcommand = rest.iter().position(|word| !is_before(word.as_ref()))?;
    (rest[subcommand].as_ref() == "run").then_some(subcommand + 2)
}

impl Flavour {
    pub fn of_launcher(launcher: &OsStr) -> Self {
        let file =
            find_program(launcher).and_then(|path| path.canonicalize().ok()).unwrap_or_default();
        let by_name = |program: &OsStr| match &*file_name(program) {
            "orterun" | "prterun" | "prte" => Some(Self::OpenMpi),
            "srun" => Some(Self::Slurm),
            "flux" => Some(Self::Flux),
            "aprun" => Some(Self::Aprun),
            "jsrun" => Some(Self::Jsrun),
            "ibrun" => Some(Self::Ibrun),
            _ => None,
        };
        let named = by_name(launcher).or_else(|| by_name(file.as_os_str()));
        named.or_else(|| Self::from_version(launcher)).unwrap_or(Self::Other)
    }

    /// Whether it starts ranks only in an allocation, and so not on this machine's terms.
    pub fn needs_allocation(self) -> bool {
        !matches!(self, Self::OpenMpi | Self::Hydra | Self::Intel | Self::Other)
    }

    /// Whether it starts programs that are linked to the MPI of `wanted`.
    fn suits(self, wanted: Self) -> bool {
        self == wanted || wanted == Self::Hydra && matches!(self, Self::Intel | Self::Pals)
    }

    fn from_version(launcher: &OsStr) -> Option<Self> {
        let output = Command::new(launcher).arg("--version").stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let signs = [
            ("Open MPI", Self::OpenMpi),
            ("OpenRTE", Self::OpenMpi),
            ("Intel(R) MPI", Self::Intel),
            ("HYDRA", Self::Hydra),
            ("mpiexec version ", Self::Pals),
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
        let section = sections.iter().find(|section| section.sh_type(endian) == SHT_DYNAMIC)?;
        let (entries, link) = section.dynamic(endian, &data).ok()??;
        let strings = sections.strings(endian, &data, link).ok()?;
        let needed = entries.iter().filter(|entry| entry.tag32(endian) == Some(DT_NEEDED));
        needed.filter_map(|entry| strings.get(entry.val32(endian)?).ok()).find_map(|library| {
            let is_any =
                |names: &[&str]| names.iter().any(|name| library.starts_with(name.as_bytes()));
            let open_mpi =
                is_any(&["libmpi.so.40", "libmpi_mpifh", "libmpi_usempi"]).then_some(Self::OpenMpi);
            open_mpi.or(is_any(&["libmpich", "libmpi.so.12", "libmpifort"]).then_some(Self::Hydra))
        })
    }
}

/// The `mpirun` of the program's own MPI, which works whatever Slurm's `MpiDefault` is. Failing
/// that, Flux's or Slurm's launcher in an allocation, and else any that is installed.
pub fn launcher_for(program: &OsStr) -> Option<OsString> {
    let installed = |names: &'static [&str]| {
        names.iter().map(OsStr::new).filter(|name| find_program(name).is_some())
    };
    let mut mpiruns = installed(&["mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich"]);
    let fitting = Flavour::of_program(program)
        .and_then(|wanted| mpiruns.clone().find(|name| Flavour::of_launcher(name).suits(wanted)));
    let flux = || std::env::var_os("FLUX_URI").and_then(|_| installed(&["flux"]).next());
    let srun = || this_job().and_then(|_| installed(&["srun"]).next());
    let any = || mpiruns.next().or_else(|| installed(&["aprun", "jsrun", "ibrun"]).next());
    fitting.or_else(flux).or_else(srun).or_else(any).map(Into::into)
}
