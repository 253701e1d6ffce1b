//! Writes `reproduce.sh`.

mod input;
mod variables;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use perfrig_experiment::{INPUT_FILE, INPUTS_DIRECTORY, Input, ProcessId, Settings};
use perfrig_sdk::OsText;
use perfrig_settings::format::shell_word;

const HEAD: &str = r#"#!/bin/sh
# Repeats the measurement, into a new directory. Arguments go to 'perfrig run', as in
# ./reproduce.sh -o DIR. Set PERFRIG to use another perfrig, and PERFRIG_INPUT to read
# another file as standard input.
set -e
perfrig_say() { printf 'reproduce.sh: %s\n' "$1" >&2; }
"#;

const ATTACHED_HEAD: &str = r#"#!/bin/sh
# Measures the same running process again, into a new directory. Arguments go to
# 'perfrig run', as in ./reproduce.sh -o DIR. Set PERFRIG to use another perfrig.
set -e
"#;

#[derive(Default)]
pub struct Script {
    pub perfrig: std::path::PathBuf,
    pub command: Vec<OsText>,
    pub strategy: String,
    /// The values of `-g`.
    pub groups: Vec<String>,
    pub is_alone: bool,
}

impl Script {
    /// What the user chose, by flag or setting. The rest stays the strategy's choice.
    fn flags(&self, settings: &Settings) -> Vec<(&'static str, OsString)> {
        let Settings { base, chosen, window, .. } = settings;
        let launcher: Vec<_> = settings.launcher.iter().map(|word| word.as_os_str()).collect();
        // Those of a running program are its own choice.
        let threads = base.threads.filter(|_| window.process.is_none());
        let texts = [
            ("interval", chosen.interval.then(|| base.interval.to_string().into())),
            ("without", Some(chosen.without.join(",").into())),
            ("backend", settings.backend.clone().map(Into::into)),
            ("sysroot", Some(settings.sysroot.as_os_str().into())),
            ("launcher", Some(launcher.join(OsStr::new(" ")))),
            ("path-limit", settings.path_limit.map(|limit| limit.to_string().into())),
            ("processes", chosen.processes.then(|| base.processes.to_string().into())),
            ("threads", threads.map(|threads| threads.to_string().into())),
            ("pid", window.process.map(|process| process.pid.to_string().into())),
            ("delay", window.delay_seconds.map(|seconds| seconds.to_string().into())),
            ("for", window.for_seconds.map(|seconds| seconds.to_string().into())),
        ];
        let given = texts.into_iter().filter_map(|(flag, value)| Some((flag, value?)));
        let mut flags: Vec<(_, OsString)> = given.filter(|(_, value)| !value.is_empty()).collect();
        flags.extend(self.groups.iter().map(|group| ("group", group.into())));
        flags.extend(base.exclude.iter().map(|name| ("exclude", name.into())));
        for (plugin, options) in &settings.options {
            let assignment = |(option, value)| ("set", format!("{plugin}.{option}={value}").into());
            flags.extend(options.iter().map(assignment));
        }
        let values = settings.options.values().flat_map(|options| options.iter());
        let used: Vec<&OsStr> = values.map(|(_, value)| value.as_ref()).chain(launcher).collect();
        let private = settings.private.iter().filter(|word| used.contains(&word.as_ref()));
        flags.extend(private.map(|word| ("private-value", word.into())));
        flags
    }

    /// `input` is the run's standard input. `inputs` name the files in the experiment's `inputs`.
    pub fn text(
        &self,
        settings: &Settings,
        input: Option<&Input>,
        inputs: &BTreeSet<String>,
    ) -> Vec<u8> {
        let line = |before: &str, word: &OsStr, after: &str| {
            [before.as_bytes(), &shell_word(word), after.as_bytes()].concat()
        };
        let mut script = match settings.window.process {
            Some(process) => vec![ATTACHED_HEAD.into(), still_runs(process).into()],
            None => vec![HEAD.into(), surroundings(input, inputs)],
        };
        script.push(line("cd ", std::env::current_dir().unwrap_or(".".into()).as_os_str(), "\n"));
        let fallback = "\n[ -x \"$perfrig\" ] || perfrig=perfrig\n";
        script.push(line("perfrig=", self.perfrig.as_os_str(), fallback));
        let start = "exec \"${PERFRIG:-$perfrig}\" run --no-config --strategy ";
        script.push(line(start, self.strategy.as_ref(), " \\\n"));
        for (flag, value) in self.flags(settings) {
            let joint = if value.as_encoded_bytes().starts_with(b"-") { '=' } else { ' ' };
            script.push(line(&format!("    --{flag}{joint}"), &value, " \\\n"));
        }
        for option in inputs.iter().filter(|name| *name != INPUT_FILE) {
            let flag = format!("    --set {}.{option}=\"$perfrig_inputs\"/", self.strategy);
            script.push(line(&flag, option.as_ref(), " \\\n"));
        }
        let switches = [
            ("--no-throttle", !settings.base.throttle),
            ("--no-source", settings.no_source),
            ("--alone", self.is_alone),
        ];
        for (switch, _) in switches.into_iter().filter(|(_, is_given)| *is_given) {
            script.push(line("    ", switch.as_ref(), " \\\n"));
        }
        script.push("    \"$@\"".into());
        let command = self.command.iter().filter(|_| settings.window.process.is_none());
        for (position, word) in command.enumerate() {
            let before = if position == 0 { " -- " } else { " " };
            script.push(line(before, word.as_os_str(), ""));
        }
        script.push("\n".into());
        script.concat()
    }
}

/// Starting the program instead could overwrite the files of the job that it belongs to.
fn still_runs(ProcessId { pid, start_ticks }: ProcessId) -> String {
    format!(
        r#"# Another process may have got its id, but not its start time too.
if [ "$(sed -n '$s/.*) //p' /proc/{pid}/stat 2>&- | cut -d ' ' -f 20)" != {start_ticks} ]; then
    echo "reproduce.sh: process {pid} no longer runs on this node; name another with 'perfrig run --pid'" >&2
    exit 2
fi
"#
    )
}

/// The lines that must come before the change of directory, and the environment.
fn surroundings(input: Option<&Input>, inputs: &BTreeSet<String>) -> Vec<u8> {
    // The script may be a pass's copy, two levels further down.
    let place = format!(
        "perfrig_inputs=$(CDPATH='' cd -- \"$(dirname -- \"$0\")\" && pwd)/{INPUTS_DIRECTORY}\n\
         [ -d \"$perfrig_inputs\" ] || perfrig_inputs=${{perfrig_inputs%/*/*/*}}/{INPUTS_DIRECTORY}\n"
    );
    let place = if inputs.is_empty() { String::new() } else { place };
    let input = input::lines(input, inputs.contains(INPUT_FILE));
    [place.into_bytes(), input, variables::lines(), b"\n".into()].concat()
}
