//! The strategy for exact counts at little overhead: one pass with a filter, and no throttling.

use perfrig_sdk::{Next, Plugin, Progress, Result, Strategy};

use crate::tuning::{Tuning, with_options};

#[derive(Default)]
struct Finetuned;

impl Strategy for Finetuned {
    fn next(&mut self, progress: &Progress) -> Result<Next> {
        if !progress.passes.is_empty() {
            return Ok(Next::stop());
        }
        let tuning = Tuning::choose(progress)?;
        Ok(tuning.explain(Next::run(tuning.pass(progress))))
    }
}

fn plugin() -> Plugin {
    let help = "Exact counts at little overhead: one run with a filter";
    with_options(Plugin::new("finetuned", env!("CARGO_PKG_VERSION"), help)).strategy::<Finetuned>()
}

perfrig_sdk::export_plugin!(plugin, "finetuned");
