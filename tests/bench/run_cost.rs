//! What `perfrig run` costs, beside `perf stat`.

use crate::timing::{Cost, Target, median, print, run};

const ROUNDS: usize = 200;
const SERIES_ALONE: &str = "perfrig run --stack-rate 0";

pub fn start_up() {
    // Syncing costs nothing on a tmpfs.
    for (place, parent, target) in [
        ("tmpfs", "/dev/shm", Target::Ratio(1.0)),
        ("disk", env!("CARGO_TARGET_TMPDIR"), Target::None),
    ] {
        let directory = tempfile::tempdir_in(parent).unwrap();
        let milliseconds = |words: &str| run(words, directory.path()).wall_seconds * 1e3;
        let round = |number| {
            (
                milliseconds(&format!("perfrig run -o {number} -- true")),
                milliseconds("perf stat true"),
            )
        };
        let (ours, perfs) = (0..ROUNDS).map(round).unzip();
        print(
            &format!("run -- true on {place}, perf stat"),
            "ms",
            median(ours),
            median(perfs),
            target,
        );
    }
}

/// Start-up and the writing of the results are included. Stack samples have lines of their own.
pub fn sampling() {
    let directory = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/programs/probe.c");
    std::fs::copy(source, directory.path().join("probe.c")).unwrap();
    run("cc -O1 -pthread -o probe probe.c", directory.path());
    let measure = |milliseconds: u32, seconds: u32| {
        let ours = format!("{SERIES_ALONE} --interval {milliseconds}ms -- ./probe burn {seconds}");
        let perf = format!("perf stat -I {milliseconds} ./probe burn {seconds}");
        [ours, perf].map(|words| run(&words, directory.path()))
    };
    let (slow, fast, short) = (measure(1000, 60), measure(10, 60), measure(10, 15));
    for (interval, costs, limit) in [("1 s", &slow, 0.1), ("10 ms", &fast, 3.0)] {
        let [ours, perfs] = costs.each_ref().map(Cost::own_cpu_percent);
        let what = format!("own CPU at {interval} over 60 s, perf stat -I");
        print(&what, "%", ours, perfs, Target::Value(limit));
    }
    let idlers = "for i in $(seq 32); do sleep 15 & done; ./probe burn 15; wait";
    std::fs::write(directory.path().join("many"), idlers).unwrap();
    std::fs::write(directory.path().join("forks"), "./probe children 2000").unwrap();
    for (script, what) in [("many", "33 processes"), ("forks", "constant forks")] {
        let [ours, perfs] = [&format!("{SERIES_ALONE} --interval 10ms --"), "perf stat -I 10"]
            .map(|tool| run(&format!("{tool} sh {script}"), directory.path()).own_cpu_percent());
        print(&format!("own CPU at 10 ms, {what}, perf stat -I"), "%", ours, perfs, Target::None);
    }
    let (ours, perfs) = (fast[0].peak_megabytes, fast[1].peak_megabytes);
    print("peak memory at 10 ms, perf stat -I", "MB", ours, perfs, Target::Value(30.0));
    let what = "peak memory over 60 s, our own over 15 s";
    print(what, "MB", ours, short[0].peak_megabytes, Target::Ratio(1.05));

    let [ours, perfs] = ["perfrig run --", "perf record -e cpu-clock -F 293 --call-graph dwarf"]
        .map(|tool| run(&format!("{tool} ./probe burn 60"), directory.path()));
    let what = "own CPU with stack samples, perf record";
    print(what, "%", ours.own_cpu_percent(), perfs.own_cpu_percent(), Target::None);
    print("the same, memory", "MB", ours.peak_megabytes, perfs.peak_megabytes, Target::Value(30.0));
}
