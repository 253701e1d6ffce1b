//! Writes `reproduce.sh`.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};

use perfrig_experiment::{INPUTS_DIRECTORY, Settings};
use perfrig_report::format::shell_word;
use perfrig_sdk::OsText;

/// Variables that change which program runs, how fast, or what is counted. The whole environment
/// would give away secrets, and bring one job's allocation into the next.
const VARIABLES: [&str; 7] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "GLIBC_TUNABLES",
    "PERFRIG_PLUGIN_PATH",
    "PERFRIG_GROUP_PATH",
    "PERFRIG_CPU_PATH",
];
const PREFIXES: [&str; 7] = ["OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "BLIS_", "MALLOC_"];

fn is_kept(name: &str) -> bool {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    plain && (VARIABLES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
}

pub struct Script {
    pub perfrig: std::path::PathBuf,
    pub command: Vec<OsText>,
    pub strategy: String,
    pub without: Vec<String>,
}

impl Script {
    /// Every setting is spelled out, so that settings files cannot change the repetition.
    pub fn text(&self, settings: &Settings, inputs: &BTreeSet<String>) -> Vec<u8> {
        let mut script = b"#!/bin/sh\n\
        # Repeats the measurement, into a new directory. Arguments go to 'perfrig run', as in\n\
        # ./reproduce.sh -o DIR. Set PERFRIG to use another perfrig.\n\
        set -e\n"
            .to_vec();
        let mut line = |before: &str, word: &OsStr, after: &str| {
            script.extend([before.as_bytes(), &shell_word(word), after.as_bytes()].concat());
        };
        if !inputs.is_empty() {
            // The script may be a pass's copy, two levels further down.
            line(
                "inputs=$(CDPATH='' cd -- \"$(dirname -- \"$0\")\" && pwd)/",
                INPUTS_DIRECTORY.as_ref(),
                "\n",
            );
            line("[ -d \"$inputs\" ] || inputs=${inputs%/*/*/*}/", INPUTS_DIRECTORY.as_ref(), "\n");
        }
        line("cd ", std::env::current_dir().unwrap_or(".".into()).as_os_str(), "\n");
        let mut variables: Vec<_> = std::env::vars_os().collect();
        variables.sort();
        for (name, value) in variables {
            if let Some(name) = name.to_str().filter(|name| is_kept(name)) {
                line(&format!("export {name}="), &value, "\n");
            }
        }
        line("perfrig=", self.perfrig.as_os_str(), "\n[ -x \"$perfrig\" ] || perfrig=perfrig\n");

        let mut flags: Vec<(&str, OsString)> = vec![
            ("interval", settings.base.interval.to_string().into()),
            ("without", self.without.join(",").into()),
            ("backend", settings.backend.clone().unwrap_or_default().into()),
            ("sysroot", settings.sysroot.as_os_str().into()),
        ];
        let launcher: Vec<_> = settings.launcher.iter().map(|word| word.as_os_str()).collect();
        flags.push(("launcher", launcher.join(OsStr::new(" "))));
        flags.extend(settings.path_limit.map(|limit| ("path-limit", limit.to_string().into())));
        // `-n 1` would overrule a launcher that chose the number.
        let processes = Some(settings.base.processes).filter(|count| *count > 1);
        flags.extend(processes.map(|count| ("processes", count.to_string().into())));
        flags.extend(settings.base.groups.iter().map(|group| ("group", group.into())));
        flags.extend(settings.base.exclude.iter().map(|name| ("exclude", name.into())));
        flags.extend(settings.base.threads.map(|threads| ("threads", threads.to_string().into())));
        for (plugin, options) in &settings.options {
            let assignment = |(option, value)| ("set", format!("{plugin}.{option}={value}").into());
            flags.extend(options.iter().map(assignment));
        }
        line("exec \"${PERFRIG:-$perfrig}\" run --strategy ", self.strategy.as_ref(), " \\\n");
        for (flag, value) in flags {
            line(&format!("    --{flag} "), &value, " \\\n");
        }
        for option in inputs {
            line(
                &format!("    --set {}.{option}=\"$inputs\"/", self.strategy),
                option.as_ref(),
                " \\\n",
            );
        }
        if !settings.base.throttle {
            line("    ", "--no-throttle".as_ref(), " \\\n");
        }
        for (position, word) in self.command.iter().enumerate() {
            line(if position == 0 { "    \"$@\" -- " } else { " " }, word.as_os_str(), "");
        }
        script.push(b'\n');
        script
    }
}
