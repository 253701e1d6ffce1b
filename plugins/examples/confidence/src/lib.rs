//! A strategy that repeats the program until its mean wall time is known well enough.

use perfrig_sdk::{Error, Exit, Next, OptionKind, OptionSpec, Plugin, Progress, Result, Strategy};

const FEWEST_RUNS: usize = 3;

/// Student's t for a two-sided 95% interval, from 2 degrees of freedom. Beyond the table its last
/// entry serves, which errs on the wide side.
const STUDENT: [f64; 19] = [
    4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160, 2.145,
    2.131, 2.120, 2.110, 2.101, 2.093, 2.086,
];

/// The mean, and how far its confidence interval reaches to either side.
fn interval(times: &[f64]) -> (f64, f64) {
    let runs = times.len() as f64;
    let mean = times.iter().sum::<f64>() / runs;
    let variance = times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / (runs - 1.0);
    let student = STUDENT[(times.len() - FEWEST_RUNS).min(STUDENT.len() - 1)];
    (mean, student * (variance / runs).sqrt())
}

#[derive(Default)]
struct Confidence;

impl Strategy for Confidence {
    fn next(&mut self, progress: &Progress) -> Result<Next> {
        let percent: f64 = progress.options.get("within")?;
        let most_runs: i64 = progress.options.get("most-runs")?;
        if percent <= 0.0 || most_runs < FEWEST_RUNS as i64 {
            return Err(Error::invalid("give --within more than 0, and --most-runs at least 3"));
        }
        let mut stop = Next::stop();
        if progress.passes.iter().any(|pass| pass.exit != Some(Exit::Code(0))) {
            stop.remarks.warn("the program failed, so there is no confidence interval");
            return Ok(stop);
        }
        let times: Vec<f64> = progress.passes.iter().map(|pass| pass.wall_seconds).collect();
        if times.len() < FEWEST_RUNS {
            return Ok(Next::run(progress.base.clone()));
        }
        if progress.dry_run {
            return Ok(stop);
        }

        let ((mean, reach), runs) = (interval(&times), times.len());
        if reach > mean * percent / 100.0 {
            if (runs as i64) < most_runs {
                return Ok(Next::run(progress.base.clone()));
            }
            stop.remarks.warn(format!("{runs} runs did not give the mean to within {percent}%"));
        }
        let result = format!("{mean:.4} s ± {reach:.4} s (95% confidence, {runs} runs)");
        stop.remarks.note(format!("The mean wall time is {result}."));
        let distance = |run: &usize| (times[*run] - mean).abs();
        let typical = (0..runs).min_by(|a, b| distance(a).total_cmp(&distance(b)));
        Ok(stop.main_pass(typical.unwrap_or(0) + 1))
    }
}

fn plugin() -> Plugin {
    let within = OptionSpec::new("within", OptionKind::Number, "The wanted precision, in percent");
    let most_runs = OptionSpec::new("most-runs", OptionKind::Integer, "When to give up");
    Plugin::new("confidence", "1.0.0", "Repeats until the confidence interval is narrow")
        .option(within.default_value(2))
        .option(most_runs.default_value(30))
        .strategy::<Confidence>()
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::StrategyRig;
    use perfrig_sdk::{Exit, Pass, PassSummary};

    #[test]
    fn it_stops_when_the_interval_is_narrow() {
        let mut rig =
            StrategyRig::open(super::plugin, Pass::default(), &[("within", "15")]).unwrap();
        for seconds in [9.0, 11.0, 10.1, 9.9] {
            assert!(rig.ask().unwrap().pass.is_some());
            let mut summary = PassSummary::default();
            (summary.exit, summary.wall_seconds) = (Some(Exit::Code(0)), seconds);
            rig.record(summary);
        }
        let last = rig.ask().unwrap();
        assert_eq!(last.pass, None);
        // The standard deviation is 0.8206, and 3.182 × 0.8206 / √4 is 1.3055.
        assert!(last.remarks.notes[0].contains("10.0000 s ± 1.3055 s"), "{:?}", last.remarks);
    }
}
