//! The perfrig commands that a report suggests. They work in any directory, since a page is read
//! anywhere.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use perfrig_experiment::{Experiment, Input, REPRODUCE_FILE};
use perfrig_sdk::check::Commands;

use crate::format::{printable, shell_word};

const LONGEST_COMMAND: usize = 200;

/// For people: control characters are shown, not kept.
pub fn words<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> String {
    let words: Vec<_> = words.into_iter().map(shell_word).collect();
    printable(&String::from_utf8_lossy(&words.join(&b' ')))
}

pub fn paths<'a>(paths: impl IntoIterator<Item = &'a Path>) -> String {
    let no_flag = |path: &Path| match path.as_os_str().as_encoded_bytes().first() {
        Some(b'-') => Path::new(".").join(path),
        _ => path.into(),
    };
    let paths: Vec<_> = paths.into_iter().map(no_flag).collect();
    let text = words(paths.iter().map(|path| path.as_os_str()));
    if paths.len() > 1 && text.len() > LONGEST_COMMAND { "FILES...".into() } else { text }
}

fn absolute_paths(files: &[&Path]) -> String {
    let absolute = |path: &&Path| std::path::absolute(path).unwrap_or(path.into());
    paths(Vec::from_iter(files.iter().map(absolute)).iter().map(PathBuf::as_path))
}

/// The program's own words may be relative to where it was started.
fn change_of_directory(experiment: &Experiment) -> String {
    match experiment.working_directory.as_os_str() {
        place if place.is_empty() => String::new(),
        place => format!("cd {} && ", words([place])),
    }
}

/// Words of commands, each with a shorter form that means the same in the current directory.
#[derive(Default)]
pub struct Shortcuts(Vec<(String, String)>);

impl Shortcuts {
    pub fn of_files(files: &[&Path]) -> Self {
        Self(vec![(absolute_paths(files) + " ", paths(files.iter().copied()) + " ")])
    }

    /// There are none elsewhere than where it was started, since some commands go there.
    pub fn of_experiment(experiment: &Experiment, directory: &Path) -> Self {
        let start = experiment.working_directory.as_path().canonicalize().ok();
        if start.is_none() || start != Path::new(".").canonicalize().ok() {
            return Self::default();
        }
        let each = [directory, &directory.join(REPRODUCE_FILE)].map(|it| Self::of_files(&[it]).0);
        Self([vec![(change_of_directory(experiment), String::new())], each.concat()].concat())
    }

    pub fn applied(&self, command: &str) -> String {
        // The blanks keep a path from matching a part of another word.
        let shorter = |text: String, (long, short): &(String, String)| {
            text.replacen(&format!(" {long}"), &format!(" {short}"), 1)
        };
        self.0.iter().fold(format!(" {command} "), shorter).trim_matches(' ').into()
    }
}

pub fn of_files(files: &[&Path], has_profile: bool) -> Commands {
    let mut commands = Commands::default();
    commands.input = absolute_paths(files);
    (commands.run_start, commands.run_end) = ("perfrig run".into(), "-- PROGRAM ARGS...".into());
    commands.profile =
        if has_profile { commands.on_input("profile show") } else { commands.run("") };
    (commands.again, commands.filter) = (commands.run(""), commands.on_input("score -g"));
    commands
}

pub fn of_experiment(experiment: &Experiment, directory: &Path, has_profile: bool) -> Commands {
    let plan = experiment.main().map_or(&experiment.settings.base, |pass| &pass.plan);
    let processes = (plan.processes > 1).then(|| format!("-n {} ", plan.processes));
    let threads = plan.threads.map(|count| format!("-t {count} "));
    let command = words(experiment.command.iter().map(|word| word.as_os_str()));
    let is_whole = command.len() <= LONGEST_COMMAND && !experiment.masked.command;
    let command = if is_whole { &command } else { "PROGRAM ARGS..." };
    let input = experiment.standard_input.as_ref();
    let redirection =
        input.and_then(Input::redirection).map(|file| format!(" <{}", words([file.as_os_str()])));
    let lacks_input = redirection.is_none() && matches!(input, Some(Input::File { .. }));
    let launcher: Vec<_> =
        experiment.settings.launcher.iter().map(|word| word.as_os_str()).collect();
    let launcher = Some(launcher.join(OsStr::new(" ")))
        .filter(|line| !line.is_empty() && processes.is_some() && !experiment.masked.command)
        .map(|line| format!("--launcher {} ", words([line.as_os_str()])));
    let flags: String = [processes, threads, launcher].into_iter().flatten().collect();

    let mut commands = of_files(&[directory], has_profile);
    commands.run_start.insert_str(0, &change_of_directory(experiment));
    commands.run_end = format!("{flags}-- {command}{}", redirection.unwrap_or_default());
    commands.again = commands.run("");
    if !has_profile {
        let settings = &experiment.settings;
        let is_default = experiment.strategy == "initial"
            && settings.options.is_empty()
            && settings.chosen.without.is_empty();
        commands.profile = match experiment.main().and_then(|pass| pass.account.as_ref()) {
            // It has hardly run, so its use of the CPU and its I/O over time are what there is to see.
            Some(_) => commands.on_input("series summary"),
            None if is_default => "perfrig doctor".into(),
            None => commands.run(""),
        };
    }
    let (script, from) = (directory.join(REPRODUCE_FILE), commands.input.clone());
    if script.exists() {
        commands.again = absolute_paths(&[&script]);
        // Only the script has what these lack. That of another strategy would bring its own filter
        // or recipe.
        let is_whole_run = experiment.settings.window.is_whole_run();
        if (experiment.masked.command || lacks_input)
            && experiment.strategy == "initial"
            && is_whole_run
        {
            (commands.run_start, commands.run_end) = (commands.again.clone(), String::new());
        }
    }
    commands.filter = commands.run(&format!("--strategy finetuned --from {from}"));
    commands
}
