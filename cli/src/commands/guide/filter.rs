//! Choosing, writing or generating a filter, and looking it over.

use std::path::Path;

use perfrig_experiment::FILTER_FILE;
use perfrig_experiment::draft::write_new;
use perfrig_experiment::privacy::Limit;
use perfrig_machine::entries;
use perfrig_profile::{Filter, PROFILE_FILE, Profile, filter_template};

use super::afterwards::marked;
use super::ask::{self, Answer, heading, say};
use super::program::Program;
use super::step;
use crate::output;

const SCORE_OPTIONS: &str = "bufferpercent=1,timepervisit=1,visits=0,type=usr";

fn is_empty(text: &str) -> bool {
    Filter::parse(text).is_ok_and(|filter| filter.pattern_count() == 0)
}

/// Gives the flags of `run`: a filter that can be read, or what shows that none is needed.
pub fn ask(program: &Program, measurements: &[String]) -> Answer<Vec<String>> {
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
                let chosen = ask::choose(
                    "From",
                    measurements.iter().map(|name| (marked(name), name)).collect(),
                )?;
                measurement = Some(chosen);
                match generate(program, chosen)? {
                    Some((flags, text)) if is_empty(&text) => {
                        say(
                            "By that rule no function needs to be left out, so there is no filter to save.",
                        );
                        let ways = vec![("Go on without one", true), ("Choose again", false)];
                        if ask::choose("Filter", ways)? {
                            return Ok(flags);
                        }
                        None
                    }
                    Some((_, text)) => save(program, &text, Some(chosen))?,
                    None => None,
                }
            }
        };
        if let Some(file) = file
            && inspect(&file, measurement)?
        {
            return Ok(vec!["--filter".into(), file]);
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
    let Some(file) = save(program, &hints, measurement.map(String::as_str))? else {
        return Ok(None);
    };
    step::edit(&file);
    let is_untouched = std::fs::read_to_string(&file).is_ok_and(|text| text == hints);
    if is_untouched && is_empty(&hints) && std::fs::remove_file(&file).is_ok() {
        say(&format!("Nothing was added to {file}, so it is not kept."));
        return Ok(None);
    }
    Ok(Some(file))
}

/// Gives the flags that generate it, and its text.
fn generate(program: &Program, measurement: &str) -> Answer<Option<(Vec<String>, String)>> {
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
    let text = passes[0]["filter"].as_str().unwrap_or_default();
    let flags = Vec::from(["--from", measurement, flag, &value].map(String::from));
    Ok(passes.is_array().then(|| (flags, text.into())))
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
            Ok(filter) if filter.pattern_count() == 0 => {
                say(&format!("{file} has no rule, and so would exclude nothing."))
            }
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
