//! The groups, and lists of metrics as users write them.

use perfrig_sdk::{Derived, Error, Event, Group, Result};

pub const DURATION: &str = "gpu__time_duration.sum";
/// In `perfrig run -g`, this tells a GPU's group from the processor's.
const PREFIX: &str = "GPU_";
/// As `c/library.h` has it.
const MOST_METRICS: usize = 64;

const GROUPS: [(&str, &str); 7] = [
    ("DATA", "Load and store instructions"),
    ("FLOPS_DP", "Double-precision operations"),
    ("FLOPS_HP", "Half-precision operations"),
    ("FLOPS_SP", "Single-precision operations"),
    ("MEM", "Memory traffic and bandwidth"),
    ("ROOFLINE_DP", "Double-precision rate and intensity; replays kernels"),
    ("ROOFLINE_SP", "Single-precision rate and intensity; replays kernels"),
];

const NO_TENSOR: &str = "the tensor cores' operations are not counted";

pub fn listed() -> Vec<Group> {
    GROUPS.iter().map(|(name, help)| Group::new(name, help, [])).collect()
}

pub fn for_run() -> impl Iterator<Item = Group> {
    GROUPS.iter().map(|(name, help)| Group::new(&format!("{PREFIX}{name}"), help, []))
}

pub fn replay_caveat(passes: u64) -> Option<String> {
    (passes > 1).then(|| {
        format!(
            "each kernel is replayed: it runs {passes} times, with its memory saved and restored"
        )
    })
}

fn arithmetic(precision: char) -> Vec<String> {
    let name = |kind| format!("smsp__sass_thread_inst_executed_op_{precision}{kind}_pred_on.sum");
    ["add", "mul", "fma"].map(name).into()
}

/// The name that some Blackwell chips have for a metric.
pub fn other_spelling(metric: &str) -> Option<String> {
    metric.strip_prefix("dram__bytes_").map(|rest| format!("dram__bytes_op_{rest}"))
}

fn assemble(name: &str, help: &str, metrics: Vec<(String, Option<&str>)>) -> Group {
    let has_time = metrics.iter().any(|(metric, _)| *metric == DURATION);
    let event = |(at, (name, counter)): (usize, (String, Option<&str>))| {
        let mut event = Event::new(&name, "", "");
        event.counter = counter.map_or_else(|| format!("GPU{at}"), str::to_ascii_uppercase);
        let suffix = name.split_once('.').map_or("", |(_, suffix)| suffix);
        event.gauge = !["sum", "avg", "min", "max"].contains(&suffix);
        let weight = if has_time { ", weighted by their time" } else { "" };
        event.caveat = event.gauge.then(|| format!("a mean over the launches{weight}"));
        event
    };
    let mut launches = Event::new("launches", "", "Kernel launches that were counted");
    launches.counter = "CALLS".into();
    Group::new(name, help, [launches].into_iter().chain(metrics.into_iter().enumerate().map(event)))
}

fn shipped(name: &str, help: &str) -> Group {
    let precision = name.rsplit('_').next().unwrap_or_default();
    let letter = match precision {
        "DP" => 'd',
        "SP" => 'f',
        _ => 'h',
    };
    let memory =
        ["dram__bytes_read.sum", "dram__bytes_write.sum", DURATION].map(String::from).to_vec();
    let flop = "(GPU0+GPU1+2*GPU2)";
    let (metrics, formulas, explanation) = match name {
        "DATA" => {
            let kinds = ["global_ld", "global_st", "shared_ld", "shared_st"];
            let metrics = kinds.map(|kind| format!("smsp__inst_executed_op_{kind}.sum"));
            let formulas = "Kernel time [s] = 1.0E-09*GPU4\n\
                            Global load to store ratio = GPU0/GPU1\n\
                            Shared load to store ratio = GPU2/GPU3";
            let explanation = "An instruction counts once for each warp, not for each thread.";
            ([&metrics[..], &[DURATION.into()]].concat(), formulas.into(), explanation)
        }
        "MEM" => {
            let formulas = "Kernel time [s] = 1.0E-09*GPU2\n\
                            Memory read bandwidth [MBytes/s] = 1.0E+03*GPU0/GPU2\n\
                            Memory read data volume [GBytes] = 1.0E-09*GPU0\n\
                            Memory write bandwidth [MBytes/s] = 1.0E+03*GPU1/GPU2\n\
                            Memory write data volume [GBytes] = 1.0E-09*GPU1\n\
                            Memory bandwidth [MBytes/s] = 1.0E+03*(GPU0+GPU1)/GPU2\n\
                            Memory data volume [GBytes] = 1.0E-09*(GPU0+GPU1)";
            let explanation = "Traffic between the L2 cache and the GPU's memory while kernels \
                               run. Rates are over the kernels' time.";
            (memory, formulas.into(), explanation)
        }
        "FLOPS_HP" => {
            let formulas = format!(
                "HP if scalar [MFLOP] = 1.0E-06*{flop}\nHP if packed [MFLOP] = 2.0E-06*{flop}"
            );
            let explanation = "An instruction works on one half or on a half2, and the counters \
                               do not tell which. The truth lies between the two metrics.";
            (arithmetic(letter), formulas, explanation)
        }
        "FLOPS_DP" | "FLOPS_SP" => {
            let formulas = format!(
                "{precision} [MFLOP] = 1.0E-06*{flop}\nFMA share [%] = 100*GPU2/(GPU0+GPU1+GPU2)"
            );
            let explanation = "Counting instructions slows a kernel down, so its time needs a \
                               pass of its own. The ROOFLINE groups make that pass and give rates.";
            (arithmetic(letter), formulas, explanation)
        }
        _ => {
            let formulas = format!(
                "Kernel time [s] = 1.0E-09*GPU5\n\
                 {precision} [MFLOP] = 1.0E-06*{flop}\n\
                 {precision} [MFLOP/s] = 1.0E+03*{flop}/GPU5\n\
                 Memory bandwidth [MBytes/s] = 1.0E+03*(GPU3+GPU4)/GPU5\n\
                 Operational intensity [FLOP/Byte] = {flop}/(GPU3+GPU4)"
            );
            ([arithmetic(letter), memory].concat(), formulas, "Rates are over the kernels' time.")
        }
    };
    let mut group =
        assemble(name, help, metrics.into_iter().map(|metric| (metric, None)).collect());
    let formulas = formulas.lines().filter_map(|line| line.split_once(" = "));
    group.metrics = formulas.map(|(name, formula)| Derived::new(name, formula)).collect();
    group.explanation = explanation.into();
    group.caveats.extend(name.ends_with('P').then(|| NO_TENSOR.into()));
    group
}

/// LIKWID writes `sm__inst_executed.sum` as `SM_INST_EXECUTED_SUM`.
fn cupti_name(word: &str) -> String {
    let word = word.to_ascii_lowercase();
    let parts = word.split_once('_').and_then(|(unit, rest)| Some((unit, rest.rsplit_once('_')?)));
    match parts.filter(|_| !word.contains("__") && !word.contains('.')) {
        Some((unit, (name, suffix))) => format!("{unit}__{name}.{suffix}"),
        None => word,
    }
}

/// A group's name, or `METRIC[:COUNTER],...`. Nothing is checked against a chip yet.
pub fn parse(request: &str) -> Result<Group> {
    let upper = request.trim().to_ascii_uppercase();
    let name = upper.strip_prefix(PREFIX).unwrap_or(&upper);
    if let Some((name, help)) = GROUPS.iter().find(|(group, _)| *group == name) {
        return Ok(shipped(name, help));
    }
    let mut metrics: Vec<(String, Option<&str>)> = Vec::new();
    for word in request.split(',').map(str::trim) {
        let (given, counter) =
            word.split_once(':').map_or((word, None), |(metric, counter)| (metric, Some(counter)));
        let metric = cupti_name(given);
        let is_plain = |text: &str| {
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte))
        };
        if !metric.contains("__") || metric.len() > 200 || !is_plain(&word.replacen(':', "", 1)) {
            let (shown, names): (String, _) =
                (word.chars().take(60).collect(), GROUPS.map(|(name, _)| name));
            return Err(Error::invalid(format!(
                "'{shown}' is no group or metric; take one of {}, or metrics from -e",
                names.join(", ")
            )));
        }
        if metrics.len() == MOST_METRICS {
            return Err(Error::invalid(format!("name at most {MOST_METRICS} metrics at once")));
        }
        metrics.push((metric, counter.filter(|name| !name.is_empty())));
    }
    let group = assemble("Custom", "", metrics);
    for (at, event) in group.events.iter().enumerate() {
        let Event { name, counter, .. } = event;
        if group.events[..at].iter().any(|other| other.counter == *counter || other.name == *name) {
            return Err(Error::invalid(format!("{name}:{counter} repeats a name; give each once")));
        }
    }
    Ok(group)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn metrics_are_taken_in_either_spelling() {
        let group = parse("SM_INST_EXECUTED_SUM:gpu7, dram__bytes.sum.per_second").unwrap();
        let events: Vec<_> =
            group.events.iter().map(|event| (&*event.name, &*event.counter, event.gauge)).collect();
        let expected = [
            ("sm__inst_executed.sum", "GPU7", false),
            ("dram__bytes.sum.per_second", "GPU1", true),
        ];
        assert_eq!(events[1..], expected);
        assert!(parse("a__b.sum,a__b.sum").unwrap_err().is_invalid());
    }

    proptest! {
        /// They reach the injected library as one line with commas.
        #[test]
        fn accepted_names_have_no_separator(request in "([a-c_.:, \n]|__|é){0,14}") {
            for event in parse(&request).iter().flat_map(|group| &group.events) {
                prop_assert!(!event.name.is_empty() && !event.name.contains([',', '\n', ' ', ':']));
            }
        }
    }
}
