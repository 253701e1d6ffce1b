//! What `counters`, `topology` and a marker cost, each beside its peer.

use std::process::Command;

use crate::timing::{Target, median, print, run};

pub fn start_up() {
    let directory = tempfile::tempdir().unwrap();
    let milliseconds = |words: &str| run(words, directory.path()).wall_seconds * 1e3;
    for (ours, peer, rounds, limit) in [
        ("counters -g SOFTWARE true", "perf stat true", 200, 0.5),
        ("topology", "likwid-topology", 30, 0.2),
    ] {
        let round = |_| (milliseconds(&format!("perfrig {ours}")), milliseconds(peer));
        let (own, peers) = (0..rounds).map(round).unzip();
        print(&format!("{ours}, {peer}"), "ms", median(own), median(peers), Target::Ratio(limit));
    }
}

pub fn markers() {
    let directory = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/programs/marked.c");
    std::fs::copy(source, directory.path().join("marked.c")).unwrap();
    run("perfrig counters --write-headers .", directory.path());
    run("cc -O2 -I. -DLIKWID_PERFMON -pthread -o marked marked.c -ldl", directory.path());
    let mut measure = Command::new(env!("CARGO_BIN_EXE_perfrig"));
    measure.args("counters -m -g SOFTWARE -o out.txt ./marked cost".split(' '));
    let output = measure.current_dir(directory.path()).output().unwrap();
    let results = std::fs::read_to_string(directory.path().join("out.txt")).unwrap();
    assert!(output.status.success() && results.contains("Region cost"), "{output:?}");
    let pair = |line: &str| {
        let numbers: Vec<f64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        (numbers[0], numbers[1])
    };
    let (ours, bare) = String::from_utf8_lossy(&output.stdout).lines().map(pair).unzip();
    print(
        "marker start and stop, two group reads",
        "ns",
        median(ours),
        median(bare),
        Target::Ratio(1.3),
    );
}
