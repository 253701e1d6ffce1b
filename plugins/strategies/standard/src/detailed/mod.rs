//! The strategy for a close look: a filtered pass with a timeline and a finer interval, and then
//! one for each counter group, so that no events have to share a counter.

mod scorep;
mod size;

use perfrig_profile::trace::SMALLEST_LIMIT;
use perfrig_sdk::{Error, Instrumentation, Next, OptionKind, OptionSpec, Plugin};
use perfrig_sdk::{Progress, Result, Strategy};
use perfrig_settings::parse_size;

use crate::tuning::{Earlier, Tuning, with_options};

const FINE_INTERVAL: f64 = 0.1;
/// Arithmetic, memory, caches and branches, as far as the machine can count them.
const USUAL_GROUPS: [&str; 5] = ["CLOCK", "FLOPS_DP", "MEM", "L3", "BRANCH"];
const WITHOUT_HARDWARE: &str = "SOFTWARE";
/// The base pass has this unless the user has named groups.
const OVERVIEW_GROUP: &str = "GENERIC";

#[derive(Default)]
struct Detailed;

impl Strategy for Detailed {
    fn next(&mut self, progress: &Progress) -> Result<Next> {
        if !progress.passes.is_empty() {
            return Ok(Next::stop());
        }
        let limit = trace_limit(progress)?;
        // A program without call paths has nothing to filter. A script may run one that has.
        let has_call_paths = progress.instrumentation != Instrumentation::None;
        let needs_filter =
            has_call_paths || Tuning::is_asked_for(progress) || Earlier::best(progress)?.is_some();
        let tuning = needs_filter.then(|| Tuning::choose(progress)).transpose()?;

        let plain =
            tuning.as_ref().map_or_else(|| progress.base.clone(), |tuning| tuning.pass(progress));
        let mut traced = plain.clone();
        traced.groups.retain(|group| group == OVERVIEW_GROUP);
        (traced.label, traced.trace_bytes) = ("timeline".into(), Some(limit));
        if tuning.is_none() {
            traced.stack_rate = traced.stack_rate.or(Some(crate::initial::DEFAULT_RATE));
        }
        if !progress.chosen.interval {
            traced.interval = FINE_INTERVAL;
        }
        let size = match progress.instrumentation {
            Instrumentation::ScoreP => scorep::prepare(&mut traced, progress, tuning.as_ref()),
            _ => size::describe(&traced, tuning.as_ref()),
        };
        let counting = |group: String| {
            let mut pass = plain.clone();
            (pass.label, pass.groups) = (group.clone(), vec![group]);
            pass.counts_call_paths =
                tuning.is_some() && progress.instrumentation != Instrumentation::ScoreP;
            pass
        };
        let passes = [traced].into_iter().chain(groups(progress).into_iter().map(counting));
        let mut next = tuning.iter().fold(Next::plan(passes), |next, tuning| tuning.explain(next));
        match size {
            Ok(note) => next.remarks.note(note),
            Err(warning) => next.remarks.warn(warning),
        }
        Ok(next)
    }
}

fn groups(progress: &Progress) -> Vec<String> {
    let countable = |names: &[&str]| {
        let names = names.iter().map(|name| name.to_string());
        names.filter(|name| progress.groups.contains(name)).collect()
    };
    let usual: Vec<String> = countable(&USUAL_GROUPS);
    match &progress.base.groups[..] {
        named if progress.chosen.groups => named.into(),
        [only] if only == OVERVIEW_GROUP && usual.is_empty() => countable(&[WITHOUT_HARDWARE]),
        [only] if only == OVERVIEW_GROUP => usual,
        named => named.into(),
    }
}

fn trace_limit(progress: &Progress) -> Result<u64> {
    let text: String = progress.options.get("trace-size")?;
    parse_size(&text).filter(|bytes| *bytes >= SMALLEST_LIMIT).ok_or_else(|| {
        Error::invalid(format!(
            "--trace-size cannot be '{text}'; give a size from 256kB, such as 50MB"
        ))
    })
}

fn plugin() -> Plugin {
    let help = "As finetuned, with a timeline, a finer interval and counters";
    let size =
        OptionSpec::new("trace-size", OptionKind::Text, "The most that trace.json.gz may take");
    with_options(Plugin::new("detailed", env!("CARGO_PKG_VERSION"), help))
        .option(size.default_value("50MB"))
        .chooses_groups()
        .strategy::<Detailed>()
}

perfrig_sdk::export_plugin!(plugin, "detailed");
