//! x86 core, uncore and energy counters, through perf_event. The CPU files say what each model has.

use perfrig_counters::{Family, PerfBackend, Serves};
use perfrig_sdk::Plugin;

struct X86;

impl Serves for X86 {
    const FAMILY: Family = Family::X86;
}

fn plugin() -> Plugin {
    let help = "x86 core, uncore and energy counters, through perf_event";
    PerfBackend::<X86>::plugin("x86-perf", env!("CARGO_PKG_VERSION"), help)
}

perfrig_sdk::export_plugin!(plugin);
