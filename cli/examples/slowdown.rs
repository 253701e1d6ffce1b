//! Measures a command, and compares it with an earlier experiment: slowdown DIR COMMAND...

use std::process::ExitCode;

use perfrig::{Error, Experiment, Perfrig};

fn compare(perfrig: &mut Perfrig) -> Result<(), Error> {
    let mut arguments = std::env::args_os().skip(1);
    let before = Experiment::open(arguments.next().unwrap_or_default())?;
    let now = perfrig.measure(["--interval", "100ms"], arguments)?;
    now.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));

    let (old, new) = (before.main_pass(), now.main_pass());
    println!("wall time: {:.2} s, was {:.2} s", new.wall_seconds, old.wall_seconds);
    // What was not measured has no entry.
    if let Some(seconds) = new.values.get("Tasks.CPUTime") {
        println!("CPU time: {seconds:.2} s");
    }
    for region in new.regions.iter().take(3) {
        println!("{}: {} visits", region.name, region.visits);
    }
    println!("results: {}", now.directory().display());
    Ok(())
}

fn main() -> ExitCode {
    perfrig::enter(|perfrig| match compare(perfrig) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    })
}
