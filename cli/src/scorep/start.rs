//! What a program that was built through a `scorep` link asks of perfrig when it is run directly.
//! `hooks/start.c` is its side.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perfrig_batch::scorep::{FILTER, Variables};
use perfrig_host::{Plugins, Warnings};
use perfrig_journal::Peer;
use perfrig_machine::process::{Stat, number_field};
use perfrig_profile::Filter;

use crate::commands::run;
use crate::output::{self, Failure, Format, usage};

/// Not for users.
pub const COMMAND: &str = "internal-start";

/// `arguments` are `ask` or `run`, and the program's own, from its name on.
pub fn run(arguments: &[OsString], warnings: &Warnings) -> Result<u8, Failure> {
    match arguments {
        [step, name, ..] if step == "ask" => {
            let answer = u8::from(should_measure(name));
            output::result(Format::Text, &answer, &answer).map(|()| 0)
        }
        [step, command @ ..] if step == "run" && !command.is_empty() => {
            // As with Score-P, a job does not run for hours with another filter than was meant.
            let filter = Variables::of(&[]).filter.map(Filter::read).transpose();
            filter.map_err(|why| Failure::new(1, format!("{FILTER}: {why}")))?;
            run::stand_in(command, &Plugins::discover(&Plugins::search_path(), warnings), warnings)
        }
        _ => Err(usage("this command is for programs that were built through a link named scorep")),
    }
}

fn executable(pid: u32) -> PathBuf {
    format!("/proc/{pid}/exe").into()
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// The program is this process's parent, and calls itself `name`.
fn should_measure(name: &OsString) -> bool {
    let (program, variables) = (std::os::unix::process::parent_id(), Variables::of(&[]));
    let parent = |pid: &u32| Some(Stat::of(*pid)?.parent).filter(|parent| *parent != 0);
    let is_perfrig =
        |pid: u32| std::fs::read_link(executable(pid)).is_ok_and(|file| file.ends_with("perfrig"));
    // `perfrig counters`, for one, has started it to measure it in another way.
    if !(variables.profiles || variables.traces)
        || std::iter::successors(Some(program), parent).any(is_perfrig)
    {
        return false;
    }
    let status = std::fs::read_to_string(format!("/proc/{program}/status")).unwrap_or_default();
    let file = perfrig_machine::find_program(name);
    let obstacle = if number_field(&status, "TracerPid") > Some(0) {
        "a debugger has started it"
    } else if !file.is_some_and(|file| is_same_file(&file, &executable(program))) {
        "it was started through another tool or under another name"
    } else {
        return true;
    };
    if Peer::of_this_process().is_none_or(|peer| peer.rank == 0) {
        output::warning(&format!(
            "{} runs unmeasured, since {obstacle}; put 'perfrig run --' before the command",
            name.display()
        ));
    }
    false
}
