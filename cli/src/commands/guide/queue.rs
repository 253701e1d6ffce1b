//! The jobs from earlier, and a new one.

use std::path::{Path, PathBuf};

use perfrig_batch::jobs::script::{parse_name, parse_time};
use perfrig_batch::jobs::{Job, JobDefaults, shown_path, table};
use perfrig_host::Warnings;
use perfrig_settings::Defaults;

use super::afterwards::marked;
use super::ask::{self, Answer, Stop, heading, say};
use super::settings::Run;
use super::step;
use crate::commands::jobs;
use crate::output;

/// Gives the experiment that the user wants to look at, if any.
pub fn earlier_jobs(warnings: &Warnings) -> Answer<Option<PathBuf>> {
    #[derive(Clone, Copy)]
    enum Next {
        Measure,
        Results,
        Do(&'static str),
        Leave,
    }
    heading("Your jobs");
    loop {
        step::show("perfrig jobs");
        let all =
            jobs::list().and_then(|list| Ok(list.jobs(&[], &|text| drop(warnings.warn(text)))?));
        let all = all.inspect_err(|failure| output::warning(&failure.message)).unwrap_or_default();
        if all.is_empty() {
            say("None.");
            return Ok(None);
        }
        output::to_stderr(&table(&all));
        let suits = |next: Next, job: &Job| match next {
            Next::Results => !job.experiments.is_empty(),
            Next::Do("wait" | "cancel") => !job.state.is_over(),
            _ => true,
        };
        let mut choices = vec![
            ("Start a new measurement", Next::Measure),
            ("Go on with a job's results", Next::Results),
            ("Wait for a job", Next::Do("wait")),
            ("Cancel a job", Next::Do("cancel")),
            ("Forget a job", Next::Do("forget")),
            ("Leave", Next::Leave),
        ];
        choices.retain(|(_, next)| all.iter().any(|job| suits(*next, job)));
        let next = ask::choose("Next", choices)?;
        let which = || {
            let label = |job: &Job| format!("{} {}", job.id, shown_path(job.directory.as_path()));
            let fitting =
                all.iter().rev().filter(|job| suits(next, job)).map(|job| (label(job), Some(job)));
            ask::choose("Job", fitting.chain([("None of them".into(), None)]).collect())
        };
        match next {
            Next::Measure => return Ok(None),
            Next::Leave => return Err(Stop::Left),
            Next::Results => {
                if let Some(job) = which()? {
                    return experiment_of(job);
                }
            }
            Next::Do(action) => {
                _ = which()?.map(|job| step::perfrig(&["jobs", action, &job.id.to_string()]))
            }
        }
    }
}

fn experiment_of(job: &Job) -> Answer<Option<PathBuf>> {
    let mut names: Vec<_> = job.experiments.iter().map(|path| shown_path(path.as_path())).collect();
    if names.len() > 1 {
        return ask::choose(
            "Experiment",
            names.iter().map(|name| (marked(name), Some(name.into()))).collect(),
        );
    }
    Ok(names.pop().map(Into::into))
}

fn script_name(run: &Run) -> Answer<String> {
    let name = format!("{}.sh", run.directory().components().as_path().display());
    ask::new_name("Save the job script as", &name)
}

/// Gives the script, unless perfrig has said why there is none.
pub fn generate(run: &Run) -> Answer<Option<String>> {
    type Parse = fn(&str) -> Result<String, &'static str>;
    heading("The job");
    say("An empty answer leaves the choice to Slurm.");
    let site = JobDefaults::load(&Defaults::files()).map_err(output::usage)?.resources;
    let nodes: Parse = |text| match text.parse::<u32>() {
        Ok(1..) => Ok(text.into()),
        _ => Err("give a whole number from 1"),
    };
    let mut flags: Vec<String> = Vec::new();
    for (flag, question, usual, parse) in [
        ("--nodes", "Nodes", None, nodes),
        ("--time", "Time limit, such as 30min or 2h", site.time, parse_time),
        ("--partition", "Partition", site.partition, parse_name),
        ("--account", "Account", site.account, parse_name),
    ] {
        let optional = |text: &str| (!text.is_empty()).then(|| parse(text)).transpose();
        let value = ask::value(question, &usual.unwrap_or_default(), optional)?;
        flags.extend(value.into_iter().flat_map(|value| [flag.into(), value]));
    }
    if !site.modules.is_empty() {
        say(&format!("Every job loads {}.", site.modules.join(", ")));
    }
    let modules = ask::value("Modules to load", "", |text| {
        text.split_whitespace().map(parse_name).collect::<Result<Vec<_>, _>>()
    })?;
    flags.extend(modules.into_iter().flat_map(|name| ["--module".into(), name]));
    let script = script_name(run)?;
    let flags: Vec<&str> = flags.iter().map(String::as_str).chain(["--script", &script]).collect();
    let is_written =
        step::perfrig(&run.words(&flags)) && step::shell(&step::line_of(&["cat", &script]));
    Ok(is_written.then_some(script))
}

/// As [`generate`], from a script of the user's.
pub fn adjust(run: &Run) -> Answer<Option<String>> {
    heading("The job");
    let Some(own) = ask::existing_name("Your job script")? else { return Ok(None) };
    say("It stays as it is; perfrig adjusts a copy.");
    let script = script_name(run)?;
    let mut words = run.words(&["--own-script", &own, "--script", &script]);
    // The suggested single thread is no reason to overrule the script.
    if let Some(at) = run.flags.windows(2).position(|pair| pair == ["-t", "1"]) {
        words.drain(at + 1..at + 3);
    }
    Ok(step::perfrig(&words).then_some(script))
}

/// Gives the experiment, if the user waits for it.
pub fn review_and_submit(script: &str, warnings: &Warnings) -> Answer<Option<PathBuf>> {
    let id = loop {
        let choices =
            vec![("Submit it", Some(true)), ("Edit it", Some(false)), ("Keep it for later", None)];
        match ask::choose(script, choices)? {
            None => return Ok(None),
            Some(false) => step::edit(script),
            Some(true) => {
                let id = step::result(step::shown(&["jobs", "submit", script]));
                if let Some(id) = id.and_then(|text| text.trim().parse::<u64>().ok()) {
                    break id;
                }
            }
        }
    };
    loop {
        let choices =
            vec![("Wait for it", true), ("Leave; the guide will list it next time", false)];
        if !ask::choose(&format!("Job {id}"), choices)? {
            return Err(Stop::Left);
        }
        step::perfrig(&["jobs", "wait", &id.to_string()]);
        let job = jobs::list()?.jobs(&[id], &|text| drop(warnings.warn(text)))?.remove(0);
        if job.state.is_over() {
            let log = format!("slurm-{id}.out");
            if Path::new(&log).exists() {
                say(&format!("The job's output is in {log}."));
            }
            return experiment_of(&job);
        }
    }
}
