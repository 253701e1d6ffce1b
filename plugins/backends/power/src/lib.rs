//! POWER core and nest counters, through perf_event. The CPU files say what each model has.

use perfrig_counters::{Family, PerfBackend, Serves};
use perfrig_sdk::Plugin;

struct Power;

impl Serves for Power {
    const FAMILY: Family = Family::Power;
}

fn plugin() -> Plugin {
    let help = "POWER core and nest counters, through perf_event";
    PerfBackend::<Power>::plugin("power", env!("CARGO_PKG_VERSION"), help)
}

perfrig_sdk::export_plugin!(plugin);
