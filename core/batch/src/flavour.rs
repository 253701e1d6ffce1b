//! Which kind a launcher is.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use perfrig_machine::find_program;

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
    pub fn suits(self, wanted: Self) -> bool {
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
}
