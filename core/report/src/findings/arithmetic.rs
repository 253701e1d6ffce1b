//! Scalar against vector arithmetic, on CPUs whose events tell them apart.

use perfrig_sdk::Scope;

use super::{Evidence, Finding, Judgement};
use crate::format::{number, percent};
use crate::summary::Counters;

const LEAST_VECTOR_SHARE: f64 = 0.2;
/// With fewer in a second of CPU time, arithmetic is not what the program does.
const LEAST_SCALAR_RATE: f64 = 1e8;

/// `None` unless the group has such events, and counted them for the whole run.
fn sum(counters: &Counters, word: &str) -> Option<f64> {
    let events =
        counters.events.iter().filter(|it| it.scope == Scope::Task && it.name.contains(word));
    let values = events.map(|it| (!it.figure.is_partial()).then_some(it.figure.value));
    values.reduce(|sum, value| Some(sum? + value?))?
}

pub fn scalar(evidence: &Evidence) -> Judgement {
    let groups =
        evidence.counters.iter().filter(|it| it.0.is_whole).filter_map(|(counters, cpu)| {
            Some((&counters.group, sum(counters, "_SCALAR_")?, sum(counters, "_PACKED_")?, (*cpu)?))
        });
    let (group, scalar, vector, cpu_seconds) = groups
        .max_by(|a, b| (a.1 + a.2).total_cmp(&(b.1 + b.2)))
        .ok_or("it needs -g FLOPS_DP or FLOPS_SP, on a CPU that counts scalar operations apart")?;
    let share = vector / (scalar + vector);
    if scalar < LEAST_SCALAR_RATE * cpu_seconds || share >= LEAST_VECTOR_SHARE {
        return Ok(None);
    }
    let text = format!(
        "Of the arithmetic that {group} counts, {} is on vectors. \
         The scalar count is {} million for each second of CPU time.",
        percent(share),
        number(scalar / cpu_seconds / 1e6),
    );
    Finding::new(0.3, "Arithmetic is scalar rather than vector", text).next(
        "Build with -O3 -march=native, and have the compiler say why the heaviest loops stay \
         scalar (-fopt-info-vec-missed, -Rpass-missed=loop-vectorize).",
        evidence.commands.profile(),
    )
}
