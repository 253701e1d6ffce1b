#![forbid(unsafe_code)]

use perfrig_sdk::{Next, OptionKind, OptionSpec, Pass, Plugin, Progress, Result, Strategy};

#[derive(Default)]
struct Repeat;

impl Strategy for Repeat {
    fn next(&mut self, progress: &Progress) -> Result<Next> {
        let number = progress.passes.len() + 1;
        if number <= progress.options.get("times")? {
            let mut pass = progress.base.clone();
            if progress.options.get("afresh")? {
                pass = Pass::default();
                (pass.interval, pass.groups) = (0.5, vec!["GENERIC".into()]);
                pass.sources = vec!["task".into(), "network".into()];
            }
            pass.environment.insert("REPETITION".into(), number.to_string().into());
            return Ok(Next::run(pass));
        }
        let times = progress.passes.iter().map(|pass| pass.wall_seconds);
        let fastest = (1..).zip(times).min_by(|a, b| a.1.total_cmp(&b.1));
        Ok(Next::stop().main_pass(fastest.map_or(1, |(number, _)| number)))
    }
}

fn plugin() -> Plugin {
    let times = OptionSpec::new("times", OptionKind::Integer, "How often to run the program");
    Plugin::new("repeat", "1.0.0", "Several runs, of which the fastest is shown")
        .option(times.default_value(3))
        .option(OptionSpec::new("afresh", OptionKind::Flag, "Ignore the base pass"))
        .strategy::<Repeat>()
}

perfrig_sdk::export_plugin!(plugin);
