//! The MPI that a Python program is going to load. The interpreter is asked, but none of the
//! program's code runs, and MPI is not initialised.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::imports::{Imports, read_text};
use super::mpi::Mpi;
use crate::output::output;

/// With `-c`, the working directory comes first, and its modules could hide Python's own.
const SAFE_PATH: &str = "import sys; sys.path = [folder for folder in sys.path if folder]";
const PRINT_PATH: &str = r#"
import os
standard = os.path.dirname(os.__file__)
for folder in sys.path:
    if folder not in (standard, os.path.join(standard, "lib-dynload")):
        print("\n" + "path=" + folder)
"#;
/// From version 4.1, mpi4py chooses among several MPIs when it is imported.
const PRINT_LIBRARIES: &str = r#"
sys.path += sys.argv[1:]
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(open("/proc/self/maps").read())
"#;

#[derive(Debug, PartialEq)]
enum Program<'a> {
    File(&'a str),
    Module(&'a str),
    Code(&'a str),
}

/// The flags that change `sys.path`, the program, and the program's arguments.
fn parse<'a>(arguments: &'a [&'a str]) -> Option<(Vec<String>, Program<'a>, &'a [&'a str])> {
    let (mut flags, mut words) = (Vec::new(), arguments.iter());
    loop {
        let word = *words.next()?;
        let Some(letters) = word.strip_prefix('-') else {
            return Some((flags, Program::File(word), words.as_slice()));
        };
        if letters.starts_with('-') {
            words.by_ref().take(usize::from(word == "--check-hash-based-pycs")).for_each(drop);
            continue;
        }
        let (plain, valued) =
            letters.split_at(letters.find(['c', 'm', 'W', 'X']).unwrap_or(letters.len()));
        flags.extend(plain.matches(['I', 'E', 's', 'S']).map(|letter| format!("-{letter}")));
        let Some((letter, joined)) = valued.split_at_checked(1) else { continue };
        let value = if joined.is_empty() { words.next()? } else { joined };
        match letter {
            "c" => return Some((flags, Program::Code(value), words.as_slice())),
            "m" => return Some((flags, Program::Module(value), words.as_slice())),
            _ => {}
        }
    }
}

/// Gives the text of the program's own code too. `variables` are set for it.
pub fn inspect(
    python: &Path,
    arguments: &[OsString],
    variables: &[(OsString, OsString)],
) -> Option<(Option<Mpi>, String)> {
    let arguments = Vec::from_iter(arguments.iter().map(|word| word.to_str().unwrap_or_default()));
    let (flags, program, rest) = parse(&arguments)?;
    let (code, file) = match program {
        Program::File(file) => (String::new(), Some(file)),
        // As in `-m cProfile job.py`.
        Program::Module(name) => (
            format!("import {name}.__main__"),
            rest.iter().copied().find(|word| word.ends_with(".py")),
        ),
        Program::Code(code) => (code.into(), None),
    };
    let file = file.and_then(|file| Path::new(file).canonicalize().ok());
    let file = file.map(|file| if file.is_dir() { file.join("__main__.py") } else { file });
    // Reading a pipe would use it up.
    let file = file.filter(|file| file.is_file());
    let mut first = Vec::from_iter(file.as_deref().and_then(Path::parent).map(PathBuf::from));
    first.extend((!code.is_empty()).then(|| ".".into()));
    let ask = |question: &str| {
        let mut command = Command::new(python);
        command.args(&flags).args(["-B", "-c", &format!("{SAFE_PATH}{question}")]).args(&first);
        command.envs(variables.iter().cloned()).env("MPI4PY_RC_INITIALIZE", "0");
        output(&mut command).ok().map(|output| output.stdout)
    };
    let path = ask(PRINT_PATH)?;
    let path = path.lines().filter_map(|line| line.strip_prefix("path=")).map(PathBuf::from);
    let mut imports = Imports::along(first.iter().cloned().chain(path).collect());
    imports.follow(&code, None);
    file.inspect(|file| imports.follow(&read_text(file), Some(file)));
    let of_mpi4py = || {
        ask(PRINT_LIBRARIES)?.lines().find_map(|mapping| {
            let library = &mapping[mapping.find('/')?..];
            Mpi::named(library.rsplit('/').next()?, Some(library))
        })
    };
    let mpi = if imports.has_mpi4py { of_mpi4py() } else { Mpi::linked_to(&imports.extensions) };
    Some((mpi, imports.own_code))
}

#[cfg(test)]
mod tests {
    use super::Program::*;
    use super::*;

    #[test]
    fn the_program_is_found_behind_the_interpreters_options() {
        for (line, expected) in [
            ("job.py -m x", Some(("", File("job.py"), 2))),
            ("-uI -X dev -Werror job.py", Some(("-I", File("job.py"), 0))),
            ("--check-hash-based-pycs never -- job.py", Some(("", File("job.py"), 0))),
            ("-sum mpi4py job.py", Some(("-s", Module("mpi4py"), 1))),
            ("-cpass -I", Some(("", Code("pass"), 1))),
            ("-u -m", None),
        ] {
            let words = Vec::from_iter(line.split(' '));
            let found =
                parse(&words).map(|(flags, what, rest)| (flags.join(" "), what, rest.len()));
            assert_eq!(found, expected.map(|(flags, what, rest)| (flags.into(), what, rest)));
        }
    }
}
