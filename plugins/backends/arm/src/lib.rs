//! ARM counters, through perf_event. The CPU files say what each model has.

use perfrig_counters::{Family, PerfBackend, Serves};
use perfrig_sdk::Plugin;

struct Arm;

impl Serves for Arm {
    const FAMILY: Family = Family::Arm;
}

fn plugin() -> Plugin {
    let help = "ARM counters, through perf_event";
    PerfBackend::<Arm>::plugin("arm", env!("CARGO_PKG_VERSION"), help)
}

perfrig_sdk::export_plugin!(plugin);
