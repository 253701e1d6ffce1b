//! `perfrig sh5util` beside Slurm's own, on generated jobs of 100 MB and 1 GB.

use std::path::Path;

use crate::timing::{Cost, Target, median, print, run};

/// 15 times faster.
const EXTRACT: Target = Target::Ratio(0.0666);
const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests");

pub fn beside_sh5util() {
    // sh5util needs minutes for the larger job, so it runs only once there.
    for (nodes, peer_rounds) in [(64, 3), (640, 1)] {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let directory = directory.path();
        std::os::unix::fs::symlink(TESTS, directory.join("tests")).unwrap();
        run(&format!("/usr/bin/python3 tests/rigs/make-slurm-job . 1 {nodes} 16 1000"), directory);
        compare(nodes, peer_rounds, directory);
    }
}

/// The median CPU time, and the highest peak of memory. Each run starts without its output.
fn cost(program: &str, flags: &str, output: &str, rounds: usize, directory: &Path) -> (f64, f64) {
    let words = format!(
        "env SLURM_CONF=tests/data/slurm/slurm.conf {program} -p . -j 1 {flags} -o {output}"
    );
    let once = |_| {
        let _ = std::fs::remove_file(directory.join(output));
        run(&words, directory)
    };
    let costs: Vec<Cost> = (0..rounds).map(once).collect();
    let seconds = costs.iter().map(|cost| cost.own_cpu_percent() / 100.0 * cost.wall_seconds);
    (median(seconds.collect()), costs.iter().map(|cost| cost.peak_megabytes).fold(0.0, f64::max))
}

fn compare(nodes: u32, peer_rounds: usize, directory: &Path) {
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_perfrig"), directory.join("sh5util")).unwrap();
    let ours = |flags: &str, output: &str| cost("./sh5util", flags, output, 5, directory);
    let show = |what: &str, ours: (f64, f64), peers: (f64, f64), target| {
        print(&format!("{nodes} nodes, {what}: CPU"), "s", ours.0, peers.0, target);
        print(
            &format!("{nodes} nodes, {what}: memory"),
            "MB",
            ours.1,
            peers.1,
            Target::Value(64.0),
        );
    };
    let theirs = cost("sh5util", "-S", "job_1.h5", 3, directory);
    show("merge, sh5util", ours("-S", "ours.h5"), theirs, Target::Ratio(0.5));
    std::fs::remove_file(directory.join("ours.h5")).unwrap();

    // Both read the file that sh5util merged.
    let extract = |level: &str| {
        let flags = format!("-E -s Tasks -l Node:{level}");
        let theirs = cost("sh5util", &flags, "theirs.csv", peer_rounds, directory);
        let ours = ours(&flags, "ours.csv");
        run("cmp ours.csv theirs.csv", directory);
        show(&format!("{level}, sh5util"), ours, theirs, EXTRACT);
        ours
    };
    extract("Totals");
    let series = extract("TimeSeries");
    show(
        "item, our TimeSeries",
        ours("-I -s Tasks -d RSS", "ours.csv"),
        series,
        Target::Ratio(1.0),
    );
}
