//! What a launcher starts in place of a rank.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Display;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use perfrig_batch::RankInJob;
use perfrig_machine::find_program;
use perfrig_sdk::{Exit, OsText, Pass};

use super::Orders;
use crate::pass::{Runner, Seat, this_node};
use crate::process::{Signals, check_limits, end_by_signal};
use crate::record::{Event, Recorder};
use crate::store::{Directory, this_process};
use crate::{Error, Plugins, Warnings};

pub fn run_rank(orders: &Path, command: &[OsString], warnings: &Warnings) -> Result<u8, Error> {
    let mut command: Vec<OsText> = command.iter().map(Into::into).collect();
    // Launchers also look in the current directory.
    let here = Path::new(".").join(command[0].as_path());
    if find_program(command[0].as_os_str()).is_none() && find_program(here.as_ref()).is_some() {
        command[0] = here.into();
    }
    match measure(orders, &command) {
        Ok(exit) => Ok(end_as(exit)),
        Err(error @ (Error::CannotStart { .. } | Error::Interrupted(_))) => Err(error),
        Err(error) => Err(run_unmeasured(&command, None, &error, warnings)),
    }
}

/// Gives the status to exit with, or ends this process by the signal that ended the program. A
/// launcher then behaves as it would without perfrig.
pub fn end_as(exit: Exit) -> u8 {
    match exit {
        Exit::Code(code) => code,
        Exit::Signal(signal) => end_by_signal(signal),
    }
}

/// Returns only if the program cannot take this process's place.
pub fn run_unmeasured(
    command: &[OsText],
    threads: Option<u32>,
    why: &dyn Display,
    warnings: &Warnings,
) -> Error {
    warnings.warn(&format!("the program on {} runs unmeasured: {why}", this_node().name));
    let program = command[0].as_os_str();
    let mut plain = Command::new(program);
    plain.envs(threads.map(|count| ("OMP_NUM_THREADS", count.to_string())));
    let source = plain.args(command[1..].iter().map(OsText::as_os_str)).exec();
    Error::CannotStart { program: program.to_string_lossy().into(), source }
}

fn measure(path: &Path, command: &[OsText]) -> Result<Exit, Error> {
    check_limits()?;
    let unreadable = |source| Error::Unshared { path: path.into(), source };
    let text = fs::read(path).map_err(unreadable)?;
    let Orders { number, mut plan, settings, helper, plugin_files } =
        serde_json::from_slice(&text).map_err(|it| unreadable(it.into()))?;
    let place = RankInJob::from_environment().ok_or(Error::NoRank)?;
    let rank = place.rank;
    plan.processes = place.size.unwrap_or(plan.processes.max(place.fewest()));

    // Each is shown once, by the perfrig that reads the journals.
    let quiet = Warnings::new(|_| {});
    let files: Vec<PathBuf> = plugin_files.iter().map(|it| it.as_path().into()).collect();
    let plugins = Plugins::discover(&files, &quiet);
    let signals = Signals::catch().map_err(Error::system("catch signals"))?;
    let directory = Directory::existing(path.ancestors().nth(2).unwrap_or(path));
    let journal = directory.journal(number, rank);
    File::create_new(&journal).map_err(|source| Error::Unshared { path: journal, source })?;
    let mut runner = Runner {
        plugins: &plugins,
        command,
        settings: &settings,
        helper: &helper,
        signals: &signals,
        broken: BTreeSet::new(),
        sets_processes: false,
    };
    take_seat(&mut runner, &directory, (number, &plan), (rank, &quiet))
}

/// Carries out one rank's share of a pass, into its empty journal. `earlier` warnings go there too.
pub fn take_seat(
    runner: &mut Runner,
    directory: &Directory,
    (number, plan): (usize, &Pass),
    (rank, earlier): (u32, &Warnings),
) -> Result<Exit, Error> {
    let journal = directory.journal(number, rank);
    let recorder = Recorder::open(journal.clone(), Warnings::new(|_| {}));
    let recorder = Arc::new(recorder.map_err(|source| Error::Unshared { path: journal, source })?);
    this_process().into_iter().for_each(|process| recorder.event(Event::Writer(process)));
    let _ = recorder.flush();
    earlier.all().iter().for_each(|warning| recorder.warn(warning));

    let leads_node = File::create_new(directory.node_claim(number, &this_node().name)).is_ok();
    let files = directory.plugin_files(number).join(format!("rank-{rank}"));
    let exit = runner.run((number, plan), Seat { rank, leads_node }, &recorder, &files);
    recorder.close();
    recorder.hand_over();
    exit
}
