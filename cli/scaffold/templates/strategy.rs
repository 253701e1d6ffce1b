//! A strategy decides how, and how often, the program runs. This one runs it several times and
//! shows the fastest run; change it to ask your own question.

use perfrig_sdk::{Exit, Next, OptionKind, OptionSpec, Plugin, Progress, Result, Strategy};

#[derive(Default)]
struct Fastest;

impl Strategy for Fastest {
    fn next(&mut self, progress: &Progress) -> Result<Next> {
        let passes = &progress.passes;
        if passes.iter().any(|pass| pass.exit != Some(Exit::Code(0))) {
            return Ok(Next::stop());
        }
        if passes.len() < progress.options.get("times")? {
            // The base pass has the user's settings. Change only what the strategy is about.
            let mut pass = progress.base.clone();
            pass.label = format!("run {}", passes.len() + 1);
            return Ok(Next::run(pass));
        }
        let times = passes.iter().map(|pass| pass.wall_seconds);
        let fastest = (1..).zip(times).min_by(|a, b| a.1.total_cmp(&b.1));
        Ok(Next::stop().main_pass(fastest.map_or(1, |(number, _)| number)))
    }
}

fn plugin() -> Plugin {
    let times = OptionSpec::new("times", OptionKind::Integer, "How often the program runs");
    let help = "Several runs, of which the fastest is shown";
    Plugin::new("@name@", env!("CARGO_PKG_VERSION"), help)
        .option(times.default_value(3))
        .strategy::<Fastest>()
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::{self, Finding, StrategyRig};
    use perfrig_sdk::{Exit, Pass, PassSummary};

    #[test]
    fn the_fastest_run_is_shown() {
        let mut rig = StrategyRig::open(super::plugin, Pass::default(), &[]).unwrap();
        for seconds in [3.0, 1.0, 2.0] {
            let mut summary = PassSummary::default();
            summary.pass = rig.ask().unwrap().pass.unwrap();
            (summary.exit, summary.wall_seconds) = (Some(Exit::Code(0)), seconds);
            rig.record(summary);
        }
        let last = rig.ask().unwrap();
        assert_eq!((last.pass, last.main_pass), (None, Some(2)));
    }

    #[test]
    fn it_conforms() {
        let findings = testkit::check(super::plugin, &[]);
        assert!(!findings.iter().any(Finding::is_failure), "{findings:#?}");
    }
}
