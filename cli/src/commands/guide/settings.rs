//! Which run, and its command line.

use std::path::PathBuf;

use perfrig_batch::{Size, Subject};
use perfrig_host::Plugins;
use perfrig_sdk::{Description, OsText};

use super::ask::{self, Answer, heading, say};
use super::program::Program;
use super::{filter, step};
use crate::builtins::DEFAULT_STRATEGY;

/// The strategy that makes no sense without an earlier measurement.
const FINETUNED: &str = "finetuned";

/// A command line of `perfrig run`, which has an `-o`.
pub struct Run {
    pub flags: Vec<String>,
    pub command: Vec<String>,
}

fn count(question: &str, suggestion: u32) -> Answer<u32> {
    ask::value(question, &suggestion.to_string(), |text| {
        text.parse().ok().filter(|count| *count > 0).ok_or("give a whole number from 1")
    })
}

fn choose_strategy(plugins: &Plugins, is_measured: bool) -> Answer<&Description> {
    let mut strategies: Vec<_> = plugins.strategies().collect();
    if !is_measured {
        say("A finetuned run is offered after a measurement of the instrumented program here.");
        strategies.retain(|plugin| plugin.name != FINETUNED);
    }
    strategies.sort_by_key(|plugin| (plugin.name != FINETUNED, plugin.name != DEFAULT_STRATEGY));
    let choices = strategies
        .into_iter()
        .map(|plugin| (format!("{:9}  {}", plugin.name, plugin.help), plugin));
    ask::choose("Run", choices.collect())
}

impl Run {
    /// `size` is that of the last run.
    pub fn ask(program: &Program, plugins: &Plugins, size: &mut Size) -> Answer<Self> {
        heading("Which run");
        let measurements =
            perfrig_report::with_counted_calls(&program.subject().program, &program.results);
        let strategy = choose_strategy(plugins, !measurements.is_empty())?;
        let option = |name: &str| strategy.options.iter().find(|option| option.name == name);
        let mut flags: Vec<String> = Vec::new();
        if strategy.name != DEFAULT_STRATEGY {
            flags.extend(["--strategy".into(), strategy.name.clone()]);
        }

        heading("Settings");
        let launch = program.subject().launch;
        let given = launch.processes();
        let processes = count("Processes", given.unwrap_or(size.processes))?;
        let threads = count("Threads for each", size.threads.unwrap_or(1))?;
        *size = Size { processes, threads: Some(threads) };
        if processes != given.unwrap_or(1) {
            flags.extend(["-n".into(), processes.to_string()]);
        }
        // The answer replaces the launcher's count.
        let command: Vec<OsText> = match given {
            Some(_) => launch.command().iter().map(Into::into).collect(),
            None => program.command(),
        };
        let name = Subject::of(&command).default_output(&strategy.name, processes, Some(threads));
        let directory = ask::new_name("Directory for the results", &name)?;
        flags.extend(["-t".into(), threads.to_string(), "-o".into(), directory]);
        if let Some(recipe) = option("recipe") {
            say(&recipe.help);
            flags.extend(["--recipe".into(), ask::value("Recipe", "scaling", str::parse)?]);
        }
        let is_instrumented = program.subject().instrumentation != Default::default();
        if option("from").is_some() && (is_instrumented || strategy.name == FINETUNED) {
            flags.extend(filter::ask(program, &measurements)?);
        }
        heading("The command");
        Self { flags, command: program.words.clone() }.edit()
    }

    /// Until it is one that `run` takes.
    pub fn edit(&self) -> Answer<Self> {
        let start = format!("perfrig {}", step::line_of(&self.words(&[])));
        ask::line("Edit it, or press Enter", &start, |line| {
            let words = step::words_of(line)?;
            let shape = "keep the form: perfrig run ... -o DIR ... -- PROGRAM";
            let end = words.iter().position(|word| word == "--").ok_or(shape)?;
            let flags =
                words[..end].strip_prefix(&["perfrig".to_owned(), "run".into()]).ok_or(shape)?;
            let run = Self { flags: flags.into(), command: words[end + 1..].into() };
            run.output().ok_or(shape)?;
            // It may be bound for the queue, and this machine may have no MPI.
            let mut check = step::unshown(&run.words(&["--dry-run", "--quiet", "--launcher=srun"]));
            let checked = check.output().map_err(|error| error.to_string())?;
            let complaint = String::from_utf8_lossy(&checked.stderr).trim().to_owned();
            if checked.status.success() { Ok(run) } else { Err(complaint) }
        })
    }

    fn output(&self) -> Option<&String> {
        self.flags
            .windows(2)
            .rfind(|pair| pair[0] == "-o" || pair[0] == "--output")
            .map(|pair| &pair[1])
    }

    pub fn directory(&self) -> PathBuf {
        self.output().map(Into::into).unwrap_or_default()
    }

    /// What follows `perfrig`.
    pub fn words<'a>(&'a self, more_flags: &[&'a str]) -> Vec<&'a str> {
        let [flags, command] =
            [&self.flags, &self.command].map(|words| words.iter().map(String::as_str));
        let flags = flags.chain(more_flags.iter().copied());
        ["run"].into_iter().chain(flags).chain(["--"]).chain(command).collect()
    }
}
