//! How large the trace is going to be.

use perfrig_profile::trace::BYTES_PER_VISIT;
use perfrig_profile::{Estimate, estimate};
use perfrig_sdk::Pass;

use crate::tuning::Tuning;

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", (bytes as f64 / f64::from(1 << 20)).max(0.1))
}

/// What stands before an estimate.
pub fn about(expected: &Estimate, tuning: &Tuning) -> &'static str {
    if expected.at_least || tuning.may_keep_unknown_functions() { "at least" } else { "about" }
}

/// A note or a warning on the size.
pub fn describe(pass: &Pass, tuning: Option<&Tuning>) -> Result<String, String> {
    let expected = tuning
        .and_then(|tuning| estimate(&tuning.earlier.as_ref()?.profile, Some(&tuning.filter)).ok());
    let limit = pass.trace_bytes.unwrap_or_default();
    let Some((expected, tuning)) = expected.zip(tuning) else {
        return Ok(match tuning {
            Some(_) => format!(
                "with no earlier profile to estimate it from, the timeline takes at most {}",
                megabytes(limit)
            ),
            None => {
                "the program is not instrumented, so the timeline shows MPI, OpenMP, GPU work and time series, but no functions".into()
            }
        });
    };
    let (visits, about) = (expected.visits, about(&expected, tuning));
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
