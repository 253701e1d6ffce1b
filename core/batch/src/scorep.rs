//! What Score-P's variables ask of a run, and Scalasca's name for its directory.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::PathBuf;

use perfrig_sdk::OsText;
use perfrig_symbols::Binary;

use crate::environment::variable;
use crate::subject::{Subject, outer_threads};
use crate::variables::assigned;

pub const DIRECTORY: &str = "SCOREP_EXPERIMENT_DIRECTORY";
pub const FILTER: &str = "SCOREP_FILTERING_FILE";
pub const PROFILING: &str = "SCOREP_ENABLE_PROFILING";
pub const TRACING: &str = "SCOREP_ENABLE_TRACING";
const OVERWRITE: &str = "SCOREP_OVERWRITE_EXPERIMENT_DIRECTORY";

/// These are about building, or come from an installation's module.
const NOT_FOR_RUNS: [&str; 5] = ["WRAPPER", "ROOT", "DIR", "HOME", "VERSION"];
/// By the start of a variable's name: what to do instead.
const REMEDIES: [(&str, &str); 5] = [
    ("TOTAL_MEMORY", "perfrig takes the memory that it needs"),
    ("METRIC_", "'perfrig run --strategy detailed -g GROUP' counts events for each call path"),
    ("ENABLE_UNWINDING", "perfrig samples the stacks in any case"),
    ("SAMPLING_", "'perfrig run --stack-rate' sets the rate of samples"),
    ("CUDA_", "perfrig lists GPU kernels beside the call tree"),
];

pub struct Variables {
    pub directory: Option<PathBuf>,
    pub filter: Option<PathBuf>,
    pub profiles: bool,
    pub traces: bool,
    /// Whether an earlier experiment in `directory` is to be renamed.
    pub overwrites: bool,
    /// A line for each variable that has no effect.
    pub ignored: Vec<String>,
}

impl Variables {
    /// Those of this process, and those that the command sets, as with `env` or `mpirun -x`.
    pub fn of(command: &[OsText]) -> Self {
        let words = || command.iter().map(OsText::as_os_str);
        let value = |name: &str| {
            let value =
                assigned(words(), name).map(OsString::from).or_else(|| std::env::var_os(name));
            value.filter(|value| !value.is_empty())
        };
        let mut ignored = Vec::new();
        let mut switch = |name: &str, default: bool| {
            let Some(text) = value(name) else { return default };
            parse_switch(&text).unwrap_or_else(|| {
                ignored.push(format!(
                    "{name} is ignored, since it is '{}'; write true or false",
                    text.display()
                ));
                default
            })
        };
        let (profiles, traces, overwrites) =
            (switch(PROFILING, true), switch(TRACING, false), switch(OVERWRITE, true));

        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let in_command = words().filter_map(OsStr::to_str).flat_map(|word| word.split([',', '=']));
        let names = inherited
            .chain(in_command.map(Into::into))
            .filter(|name| is_unknown(name) && value(name).is_some());
        ignored.extend(BTreeSet::from_iter(names).iter().map(|name| without_effect(name)));
        let [directory, filter] = [DIRECTORY, FILTER].map(|name| value(name).map(PathBuf::from));
        Self { directory, filter, profiles, traces, overwrites, ignored }
    }
}

pub fn parse_switch(text: &OsStr) -> Option<bool> {
    match text.to_str()?.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        digits => digits.parse::<u64>().ok().map(|number| number != 0),
    }
}

fn is_unknown(name: &str) -> bool {
    let is_for_runs = |rest: &str| !NOT_FOR_RUNS.contains(&rest.split('_').next().unwrap_or(rest));
    name.strip_prefix("SCOREP_").is_some_and(is_for_runs)
        && ![DIRECTORY, FILTER, PROFILING, TRACING, OVERWRITE].contains(&name)
}

fn without_effect(name: &str) -> String {
    let remedy = REMEDIES.iter().find(|(start, _)| name["SCOREP_".len()..].starts_with(start));
    let remedy = remedy.map(|(_, remedy)| format!("; {remedy}")).unwrap_or_default();
    format!("{name} has no effect, since the program is not built with Score-P itself{remedy}")
}

/// As in `scorep_app_4x2_sum`. `O` stands for a number that was not given.
pub fn archive_name(subject: &Subject, traces: bool) -> String {
    let program = subject.name.split('.').next().unwrap_or_default();
    let shown = |count: Option<u32>| count.map_or("O".into(), |count| count.to_string());
    let processes = shown(subject.launch.processes().or(subject.launch.allocated_processes()));
    let threads = shown(variable("OMP_NUM_THREADS").as_deref().and_then(outer_threads));
    let libraries = File::open(subject.program.as_path())
        .ok()
        .and_then(|file| Binary::section(&file, ".dynstr"));
    let is_openmp = |name: &[u8]| {
        ["libgomp", "libomp", "libiomp"].iter().any(|start| name.starts_with(start.as_bytes()))
    };
    let has_openmp = libraries.is_some_and(|names| names.split(|byte| *byte == 0).any(is_openmp));
    let threads = if has_openmp { format!("x{threads}") } else { String::new() };
    format!("scorep_{program}_{processes}{threads}_{}", if traces { "trace" } else { "sum" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn of(line: &str) -> Variables {
        Variables::of(&Vec::from_iter(line.split(' ').map(OsText::from)))
    }

    #[test]
    fn the_commands_own_variables_count() {
        let variables = of("mpirun -x SCOREP_ENABLE_TRACING=Yes -x SCOREP_TIMER=tsc env \
             SCOREP_EXPERIMENT_DIRECTORY=d SCOREP_WRAPPER=off SCOREP_ENABLE_PROFILING=maybe ./app SCOREP_X=1");
        assert!(variables.traces && variables.profiles);
        assert_eq!(variables.directory, Some("d".into()));
        let names =
            Vec::from_iter(variables.ignored.iter().filter_map(|line| line.split(' ').next()));
        assert_eq!(names, [PROFILING, "SCOREP_TIMER"]);
    }

    proptest! {
        #[test]
        fn each_unknown_variable_gets_one_line(name in "SCOREP_X[A-Z_é]{0,6}", value in "[a-z=,é]{1,6}") {
            let ignored = of(&format!("env {name}={value} {name}=1 ./app")).ignored;
            prop_assert_eq!(ignored.iter().filter(|line| line.starts_with(&name)).count(), 1);
        }
    }
}
