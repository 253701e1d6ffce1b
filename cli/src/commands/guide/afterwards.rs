//! What to do with a measurement.

use std::path::Path;

use perfrig_experiment::privacy::Limit;
use perfrig_experiment::{Experiment, INPUTS_DIRECTORY, REPORT_FILE, REPRODUCE_FILE};
use perfrig_machine::find_program;
use perfrig_profile::PROFILE_FILE;

use super::ask::{self, Answer, Stop, heading, say};
use super::step::{self, line_of};

pub enum Then {
    SameProgram,
    OtherProgram,
}

enum Next {
    Perfrig(&'static [&'static str]),
    Open(&'static str, &'static str),
    Save,
    Go(Then),
    Leave,
}

fn ways_on() -> Vec<(&'static str, Next)> {
    vec![
        ("Measure the same program again", Next::Go(Then::SameProgram)),
        ("Measure another program", Next::Go(Then::OtherProgram)),
        ("Leave", Next::Leave),
    ]
}

pub fn without_results() -> Answer<Then> {
    heading("Afterwards");
    match ask::choose("Next", ways_on())? {
        Next::Go(then) => Ok(then),
        _ => Err(Stop::Left),
    }
}

/// An experiment's name in a list, with a mark if its run did not end well.
pub fn marked(experiment: &str) -> String {
    match Experiment::read(experiment.as_ref()).ok().and_then(|read| read.flaw()) {
        Some(flaw) => format!("{experiment}  (it {flaw})"),
        None => experiment.into(),
    }
}

pub fn ask(results: &Path) -> Answer<Then> {
    heading("Afterwards");
    say(&format!("The results: {}", marked(&results.to_string_lossy())));
    let file = |name: &str| results.join(name).to_string_lossy().into_owned();
    let is_installed = |program: &str| find_program(program.as_ref()).is_some();
    let has_display =
        ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    loop {
        let mut choices = vec![("View the report", Next::Perfrig(&["report"]))];
        if results.join(REPORT_FILE).exists() && has_display && is_installed("xdg-open") {
            choices.push(("Open the report in a browser", Next::Open("xdg-open", REPORT_FILE)));
        }
        if results.join(PROFILE_FILE).exists() {
            choices.push(("View the call tree", Next::Perfrig(&["profile", "show"])));
            if is_installed("cube") {
                choices.push(("Open the profile in Cube", Next::Open("cube", PROFILE_FILE)));
            }
        }
        choices.push(("Save the script that repeats it", Next::Save));
        choices.extend(ways_on());
        match ask::choose("Next", choices)? {
            Next::Perfrig(words) => {
                _ = step::perfrig(&[words, &[&results.to_string_lossy()]].concat())
            }
            Next::Open(viewer, name) => _ = step::shell(&line_of(&[viewer, &file(name)])),
            Next::Save => save(&file(REPRODUCE_FILE), &file(INPUTS_DIRECTORY))?,
            Next::Go(then) => return Ok(then),
            Next::Leave => return Err(Stop::Left),
        }
    }
}

fn save(script: &str, inputs: &str) -> Answer<()> {
    // cp keeps a file's own mode, but knows nothing of a closed directory around it.
    let closing = |name: &str| {
        let place = Path::new(name).parent().unwrap_or(".".as_ref());
        let is_private = Limit::of([script], place).shuts_out_readers(place);
        if is_private { "umask 077 && " } else { "" }
    };
    if Path::new(inputs).exists() {
        say("It needs its inputs beside it, so they go with it into a new directory.");
        let name = ask::new_name("Directory", "reproduce")?;
        let copy = line_of(&["cp", "-R", script, inputs, &name]);
        step::shell(&format!("{}{} && {copy}", closing(&name), line_of(&["mkdir", &name])));
    } else {
        let name = ask::new_name("File", REPRODUCE_FILE)?;
        step::shell(&format!("{}{}", closing(&name), line_of(&["cp", script, &name])));
    }
    Ok(())
}
