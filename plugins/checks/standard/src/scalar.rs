//! Scalar against vector arithmetic, on CPUs whose events tell them apart.

use perfrig_sdk::check::{Check, Counters, Evidence, Finding, Judgement, Limit};
use perfrig_sdk::{Options, Scope};
use perfrig_settings::format::{number, percent};

use crate::group::heaviest;
use crate::hot_code;
use crate::times::Times;

export_check!(Scalar, "scalar", "Scalar arithmetic");

const ON_VECTORS: Limit = Limit::share("arithmetic on vectors", 0.2).or_less();
/// With fewer in a second of CPU time, arithmetic is not what the program does.
const SCALAR_RATE: Limit = Limit::new("scalar operations a second", 1e8, "");

/// `None` unless the group has such events, and counted them for the whole run.
fn sum(counters: &Counters, word: &str) -> Option<f64> {
    let own = counters.events.iter().filter(|event| event.scope == Scope::Task);
    let values = own.filter(|event| event.name.contains(word)).map(|event| event.value);
    values.reduce(|sum, value| Some(sum? + value?))?
}

/// The entries of the heaviest code that a check of hot loops may have named already.
fn main_cause(evidence: &Evidence) -> Vec<usize> {
    let Ok((times, code)) = hot_code::read(evidence) else { return Vec::new() };
    let loops = code.loops.iter().filter(|it| it.could_use_vectors() || it.bottleneck.is_some());
    let units = code.unoptimised.iter().map(|it| (it.seconds, &it.place));
    let all = loops.map(|it| (it.seconds, &it.place)).chain(units);
    let place = Vec::from_iter(heaviest(all, |it| it.0).map(|it| it.1));
    hot_code::entries(&times, &place).positions().collect()
}

/// Going by the heaviest loop, if one is known.
fn how_to_build(evidence: &Evidence) -> Option<String> {
    match hot_code::read(evidence).ok().and_then(|(_, code)| Some((code, code.loops.first()?))) {
        Some((code, hot)) => hot_code::how_to_build(&hot.build, code, &[]),
        None => Some("with -O3 -march=native".into()),
    }
}

struct Scalar;

impl Check for Scalar {
    const ORDER: u32 = 100;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let groups = evidence.counters.iter().filter(|group| group.is_whole).filter_map(|group| {
            let (scalar, vector) = (sum(group, "_SCALAR_")?, sum(group, "_PACKED_")?);
            Some((scalar + vector, scalar, &group.group, group.cpu_seconds?))
        });
        let (all, scalar, group, cpu_seconds) = groups.max_by(|a, b| a.0.total_cmp(&b.0)).ok_or(
            "it needs -g FLOPS_DP or FLOPS_SP, on a CPU that counts scalar operations apart",
        )?;
        let share = (all - scalar) / all;
        if !ON_VECTORS.is_reached_by(share) || !SCALAR_RATE.is_reached_by(scalar / cpu_seconds) {
            return Ok(vec![]);
        }
        let text = format!(
            "Of the arithmetic that {group} counts, {} is on vectors. \
             The scalar count is {} million for each second of CPU time.",
            percent(share),
            number(scalar / cpu_seconds / 1e6),
        );
        let advice = match Times::new(evidence).is_ok_and(|times| times.is_python()) {
            true => {
                "Do the arithmetic with NumPy on whole, contiguous arrays, or with Numba.".into()
            }
            false => format!(
                "{} the compiler say why the heaviest loops stay scalar (-fopt-info-vec-missed, \
                 -Rpass-missed=loop-vectorize).",
                how_to_build(evidence)
                    .map_or("Have".into(), |how| format!("Build {how}, and have"))
            ),
        };
        let finding = Finding::new(0.3, "Arithmetic is scalar rather than vector", text);
        let finding = finding.advice(advice).explains(main_cause(evidence)).without_gain();
        Ok(vec![finding.command(&evidence.commands.profile)])
    }
}
