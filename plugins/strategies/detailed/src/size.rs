//! How large the trace is going to be.

use perfrig_profile::{Estimate, estimate};
use perfrig_sdk::{Instrumentation, Pass};
use perfrig_trace::BYTES_PER_VISIT;
use perfrig_tuning::Tuning;

fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", (bytes as f64 / f64::from(1 << 20)).max(0.1))
}

/// Sets the pass up for Score-P's tracing if need be, and gives a note or a warning on the size.
pub fn prepare(
    pass: &mut Pass,
    instrumentation: Instrumentation,
    tuning: Option<&Tuning>,
) -> Result<String, String> {
    let expected =
        tuning.and_then(|it| estimate(&it.earlier.as_ref()?.profile, Some(&it.filter)).ok());
    let about = if expected.is_some_and(|it| it.at_least) { "at least" } else { "about" };
    if instrumentation == Instrumentation::ScoreP {
        return prepare_scorep(pass, expected, about);
    }
    let limit = pass.trace_bytes.unwrap_or_default();
    let Some(Estimate { visits, .. }) = expected else {
        return Ok(match tuning {
            Some(_) => format!(
                "with no earlier profile to estimate it from, the timeline takes at most {}",
                megabytes(limit)
            ),
            None => {
                "the program is not instrumented, so the timeline shows only time series and GPU work".into()
            }
        });
    };
    match visits.saturating_mul(BYTES_PER_VISIT) {
        bytes if bytes <= limit => Ok(format!(
            "the timeline will have {about} {visits} visits, and take {about} {}",
            megabytes(bytes)
        )),
        bytes => Err(format!(
            "the timeline would take {about} {}, so it will end early, at {}; raise --trace-size, or filter more",
            megabytes(bytes),
            megabytes(limit)
        )),
    }
}

fn prepare_scorep(
    pass: &mut Pass,
    expected: Option<Estimate>,
    about: &str,
) -> Result<String, String> {
    pass.environment.insert("SCOREP_ENABLE_TRACING".into(), "true".into());
    let Some(expected) = expected else {
        return Err("with no earlier profile, the size of Score-P's trace is not known".into());
    };
    let memory = expected.total_memory_setting();
    pass.environment.insert("SCOREP_TOTAL_MEMORY".into(), memory.clone().into());
    let size = format!(
        "Score-P's trace will take {about} {}, with SCOREP_TOTAL_MEMORY={memory}",
        megabytes(expected.trace_bytes)
    );
    match expected.fits_in_memory() {
        true => Ok(size),
        false => {
            Err(format!("{size}, which is too little, so it will pause to write; filter more"))
        }
    }
}
