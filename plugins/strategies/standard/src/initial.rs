//! The strategy for a first look: one pass, as the user's settings ask.

use perfrig_sdk::{
    Error, Instrumentation, Next, OptionKind, OptionSpec, Plugin, Progress, Result, Strategy,
};

use crate::tuning::users_filter;

/// A prime, so that samples do not keep step with a program's timers.
/// In a virtual machine each takes some 30 µs from the program, so this costs about 1%.
pub const DEFAULT_RATE: u32 = 293;
const HIGHEST_RATE: u32 = 10_000;

#[derive(Default)]
struct Initial;

impl Strategy for Initial {
    fn next(&mut self, progress: &Progress) -> Result<Next> {
        if !progress.passes.is_empty() {
            return Ok(Next::stop());
        }
        let rate: i64 = progress.options.get("stack-rate")?;
        let rate =
            u32::try_from(rate).ok().filter(|rate| *rate <= HIGHEST_RATE).ok_or_else(|| {
                Error::invalid(format!(
                    "--stack-rate cannot be {rate}; give 1 to {HIGHEST_RATE}, or 0 for no samples"
                ))
            })?;
        let mut pass = progress.base.clone();
        pass.stack_rate = match (progress.instrumentation, rate) {
            // An instrumented program has a lower rate of its own, and Score-P its own profile.
            (Instrumentation::Perfrig, DEFAULT_RATE) | (Instrumentation::ScoreP, _) => None,
            (Instrumentation::None, 0) if pass.filter.is_none() => None,
            _ => Some(rate),
        };
        // Score-P reads it by itself.
        let is_ours = progress.instrumentation != Instrumentation::ScoreP && pass.filter.is_none();
        let Some((file, filter)) = is_ours.then(|| users_filter(progress)).transpose()?.flatten()
        else {
            return Ok(Next::run(pass));
        };
        // As in a finetuned run, the user has chosen what to count.
        (pass.filter, pass.throttle) = (Some(filter.portable_text().into()), false);
        Ok(Next::run(pass).made_from("filter", &file))
    }
}

fn plugin() -> Plugin {
    let help = "Stack samples a second, or 0 for none. An instrumented program gets a third of the default";
    Plugin::new("initial", env!("CARGO_PKG_VERSION"), "A first look: one run with every source")
        .option(
            OptionSpec::new("stack-rate", OptionKind::Integer, help).default_value(DEFAULT_RATE),
        )
        .strategy::<Initial>()
}

perfrig_sdk::export_plugin!(plugin, "initial");

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::StrategyRig;
    use perfrig_sdk::{Pass, PassSummary};

    #[test]
    fn the_program_runs_once_as_asked() {
        let mut base = Pass::default();
        base.interval = 0.25;
        let mut rig = StrategyRig::open(super::plugin, base.clone(), &[]).unwrap();
        base.stack_rate = Some(293);
        assert_eq!(rig.ask().unwrap().pass, Some(base));
        rig.record(PassSummary::default());
        assert_eq!(rig.ask().unwrap().pass, None);
    }
}
