//! The built-in checks, one file for each cause. `docs/report.md` says when each is found.

/// Publishes a file's check as a plugin.
macro_rules! export_check {
    ($check:ty, $name:literal, $label:literal) => {
        pub fn plugin() -> perfrig_sdk::Plugin {
            perfrig_sdk::Plugin::new($name, env!("CARGO_PKG_VERSION"), $label).check::<$check>()
        }

        perfrig_sdk::export_plugin!(plugin, $name);

        #[test]
        fn it_conforms_and_finds_nothing_in_a_healthy_run() {
            use perfrig_sdk::testkit::{Finding, check, healthy_run, judge};
            assert_eq!(check(plugin, &[]).into_iter().find(Finding::is_failure), None);
            assert_eq!(judge(plugin, &healthy_run(), &[]).unwrap().unwrap_or_default(), []);
        }
    };
}

mod allocating;
mod blas_threads;
mod child;
mod contention;
mod critical;
mod crowded;
mod feeding;
mod file_calls;
mod fullness;
mod gil;
mod gpu_copies;
mod gpu_use;
mod gpu_waits;
mod group;
mod hang;
mod hot_code;
mod hot_line;
mod idle_cores;
mod idle_gpu;
mod imbalance;
mod imports;
mod interpreted;
mod io;
mod late_sender;
mod locks;
mod lone_io;
mod memory_growth;
mod memory_limit;
mod memory_request;
mod metadata;
mod mpi;
mod outlier;
mod overhead;
mod owners;
mod page_faults;
mod pipe;
#[cfg(test)]
mod planted;
mod python;
mod ranks;
mod reopening;
mod scalar;
mod scalar_loop;
mod schedule;
mod serial;
mod shared_gpu;
mod sleep;
mod small_regions;
mod standings;
mod starved_gpu;
mod syncs;
mod teams;
mod times;
mod tiny_io;
mod tiny_kernels;
mod tiny_messages;
mod traffic;
mod turns;
mod uneven_ranks;
mod unexplained;
mod unoptimised;
mod words;
