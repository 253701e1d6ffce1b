//! Asks its way through a measurement. Each step runs the very command line that it shows.

mod afterwards;
mod ask;
mod filter;
mod interrupt;
mod live;
mod program;
mod queue;
mod settings;
mod step;

use std::io::{IsTerminal, stderr, stdin, stdout};
use std::path::PathBuf;

use perfrig_batch::Size;
use perfrig_host::{Plugins, Warnings};
use perfrig_machine::find_program;

use self::afterwards::Then;
use self::ask::{Answer, Stop, heading, say};
use self::program::Program;
use self::settings::Run;
use crate::output::{Failure, usage};

pub fn run(plugins: &Plugins, warnings: &Warnings) -> Result<u8, Failure> {
    if !(stdin().is_terminal() && stdout().is_terminal() && stderr().is_terminal()) {
        return Err(usage(
            "guide needs a terminal; without one use 'perfrig run -- PROGRAM', and see 'perfrig run --help'",
        ));
    }
    interrupt::survive();
    say("This guide shows each step as the command that does the same. Ctrl-C leaves it.");
    match converse(plugins, warnings) {
        Ok(()) | Err(Stop::Left) => Ok(0),
        Err(Stop::Interrupted) => Ok(130),
        Err(Stop::Failed(failure)) => Err(failure),
    }
}

fn converse(plugins: &Plugins, warnings: &Warnings) -> Answer<()> {
    let mut same = match queue::earlier_jobs(warnings)? {
        Some(results) => follow_up(&results, None)?,
        None => None,
    };
    let threads = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    let mut size = Size { processes: 1, threads };
    loop {
        let program = same.take().map_or_else(Program::ask, Ok)?;
        let run = Run::ask(&program, plugins, &mut size)?;
        same = match carry_out(run, warnings)? {
            Some(results) => follow_up(&results, Some(program))?,
            None => match afterwards::without_results()? {
                Then::SameProgram => Some(program),
                Then::OtherProgram => None,
            },
        };
    }
}

/// Gives the program, if it is to be measured again.
fn follow_up(results: &std::path::Path, program: Option<Program>) -> Answer<Option<Program>> {
    Ok(match afterwards::ask(results)? {
        Then::SameProgram => program.or_else(|| Program::of_experiment(results)).map(|mut same| {
            same.results.push(results.into());
            same
        }),
        Then::OtherProgram => None,
    })
}

/// Gives the experiment, if there is one now.
fn carry_out(mut run: Run, warnings: &Warnings) -> Answer<Option<PathBuf>> {
    enum Place {
        Here,
        Generated,
        Own,
        Change,
    }
    heading("Where to run");
    loop {
        let mut places = vec![("Here, now", Place::Here)];
        if find_program("sbatch".as_ref()).is_some() {
            places.push(("In the queue, with a generated job script", Place::Generated));
            places.push(("In the queue, with a job script of mine", Place::Own));
        }
        places.push(("Change the command first", Place::Change));
        let script = match ask::choose("Where", places)? {
            Place::Here => return live::measure(&run),
            Place::Generated => queue::generate(&run)?,
            Place::Own => queue::adjust(&run)?,
            Place::Change => {
                run = run.edit()?;
                None
            }
        };
        if let Some(script) = script {
            return queue::review_and_submit(&script, warnings);
        }
    }
}
