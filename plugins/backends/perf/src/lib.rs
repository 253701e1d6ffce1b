//! Counters through perf_event, with one plugin for each kind of processor.
//! The CPU files say what each model has.

use perfrig_counters::{Family, PerfBackend, Serves};
use perfrig_sdk::{Plugin, export_plugin};

const VERSION: &str = env!("CARGO_PKG_VERSION");

struct Arm;
struct Power;
struct X86;

impl Serves for Arm {
    const FAMILY: Family = Family::Arm;
}

impl Serves for Power {
    const FAMILY: Family = Family::Power;
}

impl Serves for X86 {
    const FAMILY: Family = Family::X86;
}

fn arm() -> Plugin {
    PerfBackend::<Arm>::plugin("arm", VERSION, "ARM counters, through perf_event")
}

fn power() -> Plugin {
    let help = "POWER core and nest counters, through perf_event";
    PerfBackend::<Power>::plugin("power", VERSION, help)
}

fn x86() -> Plugin {
    let help = "x86 core, uncore and energy counters, through perf_event";
    PerfBackend::<X86>::plugin("x86-perf", VERSION, help)
}

export_plugin!(arm, "arm");
export_plugin!(power, "power");
export_plugin!(x86, "x86");
