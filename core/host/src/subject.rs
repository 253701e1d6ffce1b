//! The program that a command is about.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use perfrig_batch::Launch;
use perfrig_experiment::privacy::mask_command;
use perfrig_machine::find_program;
use perfrig_sdk::{Instrumentation, OsText};

/// Programs that only run the file among their arguments.
const CARRIERS: &str =
    "sh bash dash zsh ksh csh tcsh python perl env nice time timeout stdbuf numactl taskset";

pub struct Subject {
    pub launch: Launch,
    /// Its absolute path, or its name if it cannot be found.
    pub program: OsText,
    /// The program's word without its directory, fit for names that others see.
    pub name: String,
    pub instrumentation: Instrumentation,
}

fn is_carrier(program: &OsStr) -> bool {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let name =
        name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    CARRIERS.split(' ').any(|carrier| carrier == name)
}

impl Subject {
    pub fn of(command: &[OsText]) -> Self {
        let launch =
            Launch::parse(&command.iter().map(|word| word.as_os_str().into()).collect::<Vec<_>>());
        let file = |word: &OsString| {
            find_program(word).or_else(|| Some(PathBuf::from(word)).filter(|path| path.is_file()))
        };
        let carried = launch
            .command()
            .iter()
            .filter(|word| !is_carrier(word))
            .filter(|_| is_carrier(launch.program()));
        let found = carried
            .chain(launch.command().first())
            .find_map(file)
            .and_then(|path| path.canonicalize().ok());
        let instrumentation =
            found.as_deref().map(perfrig_symbols::instrumentation).unwrap_or_default();
        // A launcher's option that perfrig does not know may pass its value off as the program.
        let shown: Vec<OsText> = mask_command(command.iter().map(OsText::as_os_str));
        let word = command.iter().position(|word| word.as_os_str() == launch.program());
        let name = word.and_then(|at| shown[at].as_path().file_name()).unwrap_or_default();
        Self {
            name: name.to_string_lossy().into(),
            program: found.map_or_else(|| launch.program().into(), Into::into),
            instrumentation,
            launch,
        }
    }
}
