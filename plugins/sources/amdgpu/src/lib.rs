//! AMD GPUs, from the files of the amdgpu driver. No part of ROCm is needed.

mod energy;
mod meter;
mod processes;
mod source;
mod topology;
mod visible;

use perfrig_sdk::Plugin;

fn plugin() -> Plugin {
    Plugin::new("amdgpu", env!("CARGO_PKG_VERSION"), "AMD GPUs: use, memory, power, temperature")
        .source::<source::Gpus>([source::tasks_table(), meter::table("GPU0")])
}

perfrig_sdk::export_plugin!(plugin);
