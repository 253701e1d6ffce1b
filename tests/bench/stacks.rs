//! What stack samples cost a plain build, and how well they agree with `perf record`.

use std::collections::BTreeMap;
use std::path::Path;

use perfrig_profile::{Layout, Profile, View, ViewOptions};

use crate::call_paths::{WORKLOADS, in_turns, is_installed, perf_samples, short, with_sources};
use crate::timing::{Target, median, print, run};

/// Twice this is still about within the 10 s that have the full rate.
const LEAST_SECONDS: f64 = 4.0;
/// Single runs differ by more than the cost that is looked for.
const ROUNDS: usize = 21;
const LEAST_PERCENT_SHOWN: f64 = 5.0;

pub fn whole_runs() {
    for workload in
        WORKLOADS.iter().filter(|workload| is_installed(workload.build.split(' ').next().unwrap()))
    {
        let (name, directory) = (workload.name, with_sources());
        let directory = directory.path();
        run(&format!("{} -o plain", workload.build), directory);
        let command = |before: &str, length: u32| {
            format!("env OMP_NUM_THREADS=1 {before}./plain {}{length}", workload.arguments)
        };
        let mut length = 1000;
        while run(&command("", length), directory).wall_seconds < LEAST_SECONDS {
            length += length / 2;
        }
        let perfrig = env!("CARGO_BIN_EXE_perfrig");
        let commands = ["", &format!("{perfrig} run -- ")].map(|prefix| command(prefix, length));
        let [plain, sampled] = in_turns(commands, ROUNDS, directory);
        let ratio = median(sampled.iter().zip(&plain).map(|(ours, plain)| ours / plain).collect());
        let plain = median(plain);
        print(
            &format!("{name}: sampled, plain run"),
            "s",
            ratio * plain,
            plain,
            Target::Ratio(1.02),
        );
        if is_installed("perf") {
            // Both watch one run, since shares differ from run to run.
            let both = format!("{perfrig} run -o both -- perf record -e cpu-clock -o perf.data ");
            run(&command(&both, 2 * length), directory);
            compare_shares(name, directory);
        }
    }
}

/// Both as shares of the time in the program's own functions.
fn compare_shares(workload: &str, directory: &Path) {
    let profile = Profile::open(directory.join("both")).unwrap();
    let view = View::new(&profile, &ViewOptions { layout: Layout::Flat, ..Default::default() });
    let view = serde_json::to_value(view.unwrap()).unwrap();
    let mut ours = BTreeMap::<String, f64>::new();
    for line in view["lines"].as_array().unwrap() {
        let text = |key: &str| line[key].as_str().unwrap();
        if text("file").ends_with("/plain") {
            let name = text("name").trim_start_matches("!$omp parallel @");
            *ours.entry(short(name).into()).or_default() += line["exclusive"].as_f64().unwrap();
        }
    }
    let theirs = perf_samples(directory);
    for function in theirs.keys() {
        let share = |all: &BTreeMap<String, f64>| {
            let is_copy = |name: &&String| name.split('.').next() == function.split('.').next();
            100.0
                * all
                    .iter()
                    .filter(|function| is_copy(&function.0))
                    .map(|function| function.1)
                    .sum::<f64>()
                / all.values().sum::<f64>()
        };
        if share(&ours).max(share(&theirs)) >= LEAST_PERCENT_SHOWN {
            let what = format!("{workload}: {function}, perf record");
            print(&what, "%", share(&ours), share(&theirs), Target::Within(3.0));
        }
    }
}
