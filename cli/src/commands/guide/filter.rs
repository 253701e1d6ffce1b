//! Choosing, writing or generating a filter, and looking it over.

use std::path::Path;

use perfrig_experiment::FILTER_FILE;
use perfrig_experiment::draft::write_new;
use perfrig_experiment::privacy::Limit;
use perfrig_machine::entries;
use perfrig_profile::{Filter, PROFILE_FILE, Profile, filter_template};

use super::ask::{self, Answer, heading, say};
use super::program::Program;
use super::step;
use crate::output;

const SCORE_OPTIONS: &str = "bufferpercent=1,timepervisit=1,visits=0,type=usr";

/// Gives the name of a filter that can be read.
pub fn ask(program: &Program, measurements: &[String]) -> Answer<String> {
    enum Way {
        Generate,
        Existing,
        Write,
    }
    heading("The filter");
    say("It names the functions that are too small and frequent to be worth measuring.");
    loop {
        let mut ways =
            vec![("Choose an existing one", Way::Existing), ("Write one, with hints", Way::Write)];
        if !measurements.is_empty() {
            ways.insert(0, ("Generate one from a measurement", Way::Generate));
        }
        let mut measurement = measurements.first();
        let file = match ask::choose("Filter", ways)? {
            Way::Existing => existing()?,
            Way::Write => write(program, measurement)?,
            Way::Generate => {
                let chosen =
                    ask::choose("From", measurements.iter().map(|name| (name, name)).collect())?;
                measurement = Some(chosen);
                generate(program, chosen)?
            }
        };
        if let Some(file) = file
            && inspect(&file, measurement)?
        {
            return Ok(file);
        }
    }
}

fn existing() -> Answer<Option<String>> {
    let is_filter = |name: &String| name.ends_with(".filter") || name.ends_with(".filt");
    let names = entries(".").into_iter().map(|(name, _)| name).filter(is_filter);
    let mut choices: Vec<_> = names.map(|name| (name.clone(), Some(name))).collect();
    choices.push(("Another file".into(), None));
    let listed = if choices.len() > 1 { ask::choose("File", choices)? } else { None };
    if listed.is_some() { Ok(listed) } else { ask::existing_name("Filter file") }
}

/// `measurement` is the experiment that `text` was made from.
fn save(program: &Program, text: &str, measurement: Option<&str>) -> Answer<Option<String>> {
    let name = |number| match number {
        1 => format!("{}.filter", program.name()),
        _ => format!("{}_{number}.filter", program.name()),
    };
    let unused = (1..).map(name).find(|file| std::fs::symlink_metadata(file).is_err());
    let file = ask::new_name("Save it as", &unused.unwrap_or_default())?;
    let origins = measurement.into_iter().flat_map(|directory| {
        [PROFILE_FILE, FILTER_FILE].map(|name| Path::new(directory).join(name))
    });
    let limit = Limit::of(origins, Path::new(&file).parent().unwrap_or(".".as_ref()));
    let written = write_new(file.as_ref(), text, limit.apply(0o666));
    Ok(written.inspect_err(|why| output::error(&why.to_string())).ok().map(|()| file))
}

fn write(program: &Program, measurement: Option<&String>) -> Answer<Option<String>> {
    let profile = measurement.and_then(|directory| Profile::open(directory).ok());
    let hints = filter_template(profile.as_ref()).or_else(|_| filter_template(None))?;
    Ok(save(program, &hints, measurement.map(String::as_str))?.inspect(|file| step::edit(file)))
}

fn generate(program: &Program, measurement: &str) -> Answer<Option<String>> {
    let rules = vec![
        ("For an overhead that I can afford", ("--overhead", "Overhead", "2%")),
        ("By scorep-score's rule", ("--score-options", "Options", SCORE_OPTIONS)),
    ];
    let (flag, question, start) = ask::choose("How", rules)?;
    let value = ask::line(question, start, str::parse::<String>)?;
    let flags = ["run", "--strategy", "finetuned", "--from", measurement, flag, &value];
    let rest = ["--dry-run", "--format", "json", "--"].into_iter();
    let words: Vec<&str> =
        flags.into_iter().chain(rest).chain(program.words.iter().map(String::as_str)).collect();
    let passes = step::result(step::shown(&words));
    let passes: serde_json::Value = passes.and_then(|json| json.parse().ok()).unwrap_or_default();
    passes[0]["filter"].as_str().map_or(Ok(None), |text| save(program, text, Some(measurement)))
}

/// Gives whether it is to be used.
fn inspect(file: &str, measurement: Option<&String>) -> Answer<bool> {
    enum Next<'a> {
        Use(bool),
        Show,
        Check(&'a str),
        Edit,
    }
    loop {
        let mut choices = vec![("Show it", Next::Show), ("Edit it", Next::Edit)];
        match Filter::read(file) {
            Ok(_) => {
                choices.insert(0, ("Use it", Next::Use(true)));
                choices
                    .extend(measurement.map(|name| ("Check what it excludes", Next::Check(name))));
            }
            Err(why) => output::error(&why.to_string()),
        }
        choices.push(("Take another", Next::Use(false)));
        match ask::choose(file, choices)? {
            Next::Use(is_used) => return Ok(is_used),
            Next::Show => _ = step::shell(&step::line_of(&["cat", file])),
            Next::Check(against) => _ = step::perfrig(&["filter", "check", file, against]),
            Next::Edit => step::edit(file),
        }
    }
}
