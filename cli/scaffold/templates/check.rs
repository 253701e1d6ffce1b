//! A check reads what was measured, and returns findings. This one looks for a rank that spends
//! much of its time in the kernel; change it to look for your own cause.

use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_sdk::{OptionKind, OptionSpec, Options, Plugin};

struct KernelTime;

impl Check for KernelTime {
    fn judge(evidence: &Evidence, options: &Options) -> Judgement {
        let tasks = evidence.tasks();
        let times = tasks.filter_map(|task| Some((task.system_seconds?, &task.name)));
        let worst = times.max_by(|a, b| a.0.total_cmp(&b.0));
        let (seconds, name) = worst.ok_or("no time in the kernel was measured")?;
        let share = seconds / evidence.wall_seconds;
        // The report shows the value beside the limit, whichever side it is on.
        let limit = Limit::share("time in the kernel", options.get::<f64>("percent")? / 100.0);
        if !limit.is_reached_by(share) {
            return Ok(vec![]);
        }
        let text = format!("For {seconds:.2} s, {name} was in the kernel.");
        let finding = Finding::new(share.min(1.0), "Much time goes to the kernel", text)
            .advice("Make fewer system calls; 'strace -cf' counts them.")
            .command(&evidence.commands.profile);
        Ok(vec![finding])
    }
}

fn plugin() -> Plugin {
    let percent = OptionSpec::new("percent", OptionKind::Number, "How much is too much");
    let label = "Time in the kernel, against a limit";
    Plugin::new("@name@", env!("CARGO_PKG_VERSION"), label)
        .option(percent.default_value(30))
        .check::<KernelTime>()
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::{self, Finding};

    #[test]
    fn only_a_rank_with_the_fault_is_named() {
        let mut evidence = testkit::healthy_run();
        let judge = |evidence: &_| testkit::judge(super::plugin, evidence, &[]).unwrap();
        assert_eq!(judge(&evidence), Ok(vec![]));

        evidence.nodes[0].tasks[2].system_seconds = Some(60.0);
        let findings = judge(&evidence).unwrap();
        assert!(findings[0].evidence.contains("rank 2"), "{findings:?}");
    }

    #[test]
    fn it_conforms() {
        let findings = testkit::check(super::plugin, &[]);
        assert!(!findings.iter().any(Finding::is_failure), "{findings:#?}");
    }
}
