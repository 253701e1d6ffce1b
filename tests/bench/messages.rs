//! What counting adds to each message and to each parallel region.

use std::path::Path;
use std::process::Command;

use crate::timing::{Target, median, print, run};

const ROUNDS: usize = 15;

/// The number that a command prints.
fn printed(words: &str, directory: &Path) -> f64 {
    let _ = std::fs::remove_dir_all(directory.join("out"));
    let mut command = Command::new("env");
    command.args([
        "OMPI_ALLOW_RUN_AS_ROOT=1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
        "OMP_NUM_THREADS=2",
    ]);
    let output = command.args(words.split(' ')).current_dir(directory).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().parse().unwrap_or_else(|_| panic!("{output:?}"))
}

pub fn cost() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (directory, perfrig) = (directory.path(), env!("CARGO_BIN_EXE_perfrig"));
    let workloads = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/workloads");
    run(&format!("mpicc.openmpi -O2 {workloads}/pingpong.c -o pingpong"), directory);
    run(&format!("gcc -O2 -fopenmp {workloads}/regions.c -o regions"), directory);
    for (what, plain) in [
        ("a message, by Send and Recv", "mpirun.openmpi -n 2 ./pingpong"),
        ("a message, by Isend, Irecv and Wait", "mpirun.openmpi -n 2 ./pingpong wait"),
        ("an empty parallel region", "./regions"),
    ] {
        let commands = [format!("{perfrig} run -q -o out -- {plain}"), plain.into()];
        let round = |_| commands.each_ref().map(|command| printed(command, directory));
        let rounds = Vec::from_iter((0..ROUNDS).map(round));
        // A virtual machine's cores move, and the latency with them, so each round has its own difference.
        let plain = median(rounds.iter().map(|[_, plain]| *plain).collect());
        let added = median(rounds.iter().map(|[ours, plain]| ours - plain).collect());
        print(&format!("{what}, plain run"), "ns", plain + added, plain, Target::None);
    }
}
