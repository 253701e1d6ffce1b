//! NVIDIA GPUs. As a source it samples them through NVML and times kernels through CUPTI; as a
//! backend it reads their hardware counters. NVIDIA's libraries are found at run time.

mod backend;
mod cupti;
mod groups;
mod nvml;
mod source;

use perfrig_sdk::{OptionKind, OptionSpec, Plugin};

fn plugin() -> Plugin {
    let when = OptionKind::Choice(["auto", "on", "off"].map(String::from).into());
    let kernels = "Time each kernel and copy; auto does in a pass with a timeline";
    Plugin::new("nvidia", env!("CARGO_PKG_VERSION"), "NVIDIA GPUs: energy, use, kernels, counters")
        .option(OptionSpec::new("kernels", when, kernels).default_value("auto"))
        .option(OptionSpec::new("cupti", OptionKind::Path, "CUPTI's library, or its directory"))
        .source::<source::Gpus>([source::tasks_table(), nvml::table("GPU0", true)])
        .backend::<backend::Counters>(groups::for_run())
        .counts_devices()
}

perfrig_sdk::export_plugin!(plugin);
