//! The perfrig commands that a report suggests.

use std::ffi::OsStr;
use std::path::Path;

use perfrig_experiment::{Experiment, Input, REPRODUCE_FILE};

use crate::format::{printable, shell_word};

const LONGEST_COMMAND: usize = 200;

#[derive(Default)]
pub struct Commands {
    /// What the report is of, as words for a shell.
    input: String,
    /// The flags and the program of a run like this one.
    repeat: Option<String>,
    /// The script that repeats it with every setting, from any directory.
    script: Option<String>,
    /// Whether `repeat` lacks something that only the script has, and other flags may go to that.
    prefers_script: bool,
    pub has_profile: bool,
}

/// For people: control characters are shown, not kept.
pub fn words<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> String {
    let words: Vec<_> = words.into_iter().map(shell_word).collect();
    printable(&String::from_utf8_lossy(&words.join(&b' ')))
}

impl Commands {
    pub fn of_files<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Self {
        let no_flag = |path: &Path| match path.as_os_str().as_encoded_bytes().first() {
            Some(b'-') => Path::new(".").join(path),
            _ => path.into(),
        };
        let paths: Vec<_> = paths.into_iter().map(no_flag).collect();
        let input = words(paths.iter().map(|it| it.as_os_str()));
        let is_long = paths.len() > 1 && input.len() > LONGEST_COMMAND;
        Self { input: if is_long { "FILES...".into() } else { input }, ..Self::default() }
    }

    pub fn of_experiment(experiment: &Experiment, directory: &Path) -> Self {
        let plan = experiment.main().map_or(&experiment.settings.base, |pass| &pass.plan);
        let processes = (plan.processes > 1).then(|| format!("-n {} ", plan.processes));
        let threads = plan.threads.map(|count| format!("-t {count} "));
        let command = words(experiment.command.iter().map(|word| word.as_os_str()));
        let is_whole = command.len() <= LONGEST_COMMAND && !experiment.masked.command;
        let command = if is_whole { &command } else { "PROGRAM ARGS..." };
        let input = experiment.standard_input.as_ref();
        let redirection = input
            .and_then(Input::redirection)
            .map(|file| format!(" <{}", words([file.as_os_str()])));
        let lacks_input = redirection.is_none() && matches!(input, Some(Input::File { .. }));
        let launcher: Vec<_> =
            experiment.settings.launcher.iter().map(|it| it.as_os_str()).collect();
        let launcher = Some(launcher.join(OsStr::new(" ")))
            .filter(|it| !it.is_empty() && processes.is_some() && !experiment.masked.command)
            .map(|it| format!("--launcher {} ", words([it.as_os_str()])));
        let flags: String = [processes, threads, launcher].into_iter().flatten().collect();
        let script = Some(directory.join(REPRODUCE_FILE)).filter(|it| it.exists());
        Self {
            repeat: Some(format!("{flags}-- {command}{}", redirection.unwrap_or_default())),
            // The script of another strategy would bring its own filter or recipe.
            prefers_script: (experiment.masked.command || lacks_input)
                && experiment.strategy == "initial",
            script: script.map(|it| Self::of_files([it.as_path()]).input),
            ..Self::of_files([directory])
        }
    }

    pub fn on_input(&self, command: &str) -> String {
        format!("perfrig {command} {}", self.input)
    }

    pub fn on_series(&self, command: &str) -> String {
        self.on_input(&format!("series {command}"))
    }

    pub fn plot(&self, column: &str) -> String {
        self.on_series(&format!("plot -s Tasks -d {column}"))
    }

    pub fn run(&self, flags: &str) -> String {
        if let Some(script) = self.script.as_ref().filter(|_| self.prefers_script) {
            return format!("{script} {flags}").trim_end().into();
        }
        let rest = self.repeat.as_deref().unwrap_or("-- PROGRAM ARGS...");
        format!("perfrig run {}", format!("{flags} {rest}").trim_start())
    }

    pub fn again(&self) -> String {
        self.script.clone().unwrap_or_else(|| self.run(""))
    }

    /// Shows the profile, or what it takes to get one.
    pub fn profile(&self) -> String {
        if self.has_profile { self.on_input("profile show") } else { "perfrig doctor".into() }
    }

    /// Leads to a measurement with less overhead.
    pub fn filter(&self) -> String {
        match self.repeat {
            // The script changes its directory.
            Some(_)
                if self.prefers_script && !self.input.trim_start_matches('\'').starts_with('/') =>
            {
                self.run(&format!("--strategy finetuned --from \"$PWD\"/{}", self.input))
            }
            Some(_) => self.run(&format!("--strategy finetuned --from {}", self.input)),
            None => self.on_input("score -g"),
        }
    }
}
