//! Sets a pass up for Score-P's tracing. Score-P aborts the program if its memory is too small.

use perfrig_profile::{Estimate, TracedRun};
use perfrig_sdk::{Pass, Progress};
use perfrig_settings::parse_size;

use super::size::{about, megabytes};
use crate::tuning::{Tuning, variable};

const MEMORY: &str = "SCOREP_TOTAL_MEMORY";
/// What `SCOREP_METRIC_RUSAGE=all` stands for.
const ALL_OF_RUSAGE: usize = 16;

/// Gives a note or a warning on the trace's size.
pub fn prepare(
    pass: &mut Pass,
    progress: &Progress,
    tuning: Option<&Tuning>,
) -> Result<String, String> {
    pass.environment.insert("SCOREP_ENABLE_TRACING".into(), "true".into());
    let run = traced_run(progress);
    let expected = tuning
        .and_then(|tuning| run.estimate(&tuning.earlier.as_ref()?.profile, &tuning.filter).ok());
    let least = Estimate { total_memory_bytes: run.least_memory_bytes(), ..Estimate::default() };
    let needed = expected.unwrap_or(least);

    let suffices =
        |size: &String| parse_size(size).is_some_and(|bytes| bytes >= needed.total_memory_bytes);
    let users = variable(MEMORY, progress).and_then(|size| size.into_string().ok());
    let memory = users.filter(suffices).unwrap_or_else(|| {
        let setting = needed.total_memory_setting();
        pass.environment.insert(MEMORY.into(), setting.clone().into());
        setting
    });
    let Some((expected, tuning)) = expected.zip(tuning) else {
        return Err("with no earlier profile, the size of Score-P's trace is not known".into());
    };
    let size = format!(
        "Score-P's trace will take {} {}, with {MEMORY}={memory}",
        about(&expected, tuning),
        megabytes(expected.trace_bytes)
    );
    match expected.fits_in_memory() {
        true => Ok(size),
        false => {
            Err(format!("{size}, which is too little, so it will pause to write; filter more"))
        }
    }
}

fn traced_run(progress: &Progress) -> TracedRun {
    let text = |name: &str| variable(name, progress)?.into_string().ok();
    let entries = |list: &str, source: &str| -> Vec<String> {
        let separators = text(&format!("SCOREP_METRIC_{source}_SEP")).unwrap_or(",".into());
        let list = text(&format!("SCOREP_METRIC_{list}")).unwrap_or_default();
        let entries = list.split(|letter| separators.contains(letter));
        entries.filter(|entry| !entry.is_empty()).map(Into::into).collect()
    };
    let (mut counters, mut other_locations) = (0, 0);
    for source in ["PAPI", "PERF", "RUSAGE"] {
        let count = |list: &str| match &entries(list, source)[..] {
            [only] if only.eq_ignore_ascii_case("all") => ALL_OF_RUSAGE,
            named => named.len(),
        };
        let of_process = count(&format!("{source}_PER_PROCESS"));
        counters += count(source) + of_process;
        other_locations += u64::from(of_process > 0);
    }
    for plugin in entries("PLUGINS", "PLUGINS") {
        counters += entries(&plugin.to_ascii_uppercase(), "PLUGINS").len().max(1);
        other_locations += 1;
    }
    // Nested teams multiply, as in `4,2`.
    let levels = |list: String| {
        let mut sizes = list.split(',').map(|size| size.trim().parse::<u32>().ok());
        sizes.try_fold(1u32, |all, size| all.checked_mul(size?))
    };
    // `env` in the command may add nested levels to `-t`, so the larger is safe.
    let threads = progress.base.threads.max(text("OMP_NUM_THREADS").and_then(levels));
    // A launcher that is given no number chooses its own.
    let first = progress.command.first().and_then(|word| word.as_path().file_name());
    let is_known = progress.base.processes > 1 || first == progress.program.as_path().file_name();
    TracedRun {
        processes: is_known.then_some(progress.base.processes.into()),
        threads: threads.map(Into::into),
        cpus: std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u64),
        counters: counters as u32,
        other_locations,
    }
}
