//! The strategy for a first look: one pass, as the user's settings ask.

use perfrig_sdk::{Next, Plugin, Progress, Result, Strategy};

#[derive(Default)]
struct Initial;

impl Strategy for Initial {
    fn next(&mut self, progress: &Progress) -> Result<Next> {
        Ok(if progress.passes.is_empty() { Next::run(progress.base.clone()) } else { Next::stop() })
    }
}

fn plugin() -> Plugin {
    Plugin::new("initial", env!("CARGO_PKG_VERSION"), "A first look: one run with every source")
        .strategy::<Initial>()
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::StrategyRig;
    use perfrig_sdk::{Pass, PassSummary};

    #[test]
    fn the_program_runs_once_as_asked() {
        let mut base = Pass::default();
        base.interval = 0.25;
        let mut rig = StrategyRig::open(super::plugin, base.clone(), &[]).unwrap();
        assert_eq!(rig.ask().unwrap().pass, Some(base));
        rig.record(PassSummary::default());
        assert_eq!(rig.ask().unwrap().pass, None);
    }
}
