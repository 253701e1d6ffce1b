//! What a finding on a hot loop promises, beside what its advice gains.

use std::path::Path;
use std::process::Command;

use crate::timing::{Target, median, print};

const NATIVE: &str = if cfg!(target_arch = "x86_64") { "-march=native" } else { "-mcpu=native" };
const KERNELS: &str = "-rdynamic kernels.c repeat.c -lm -ldl";
const SCALAR: &str = "-O2 -fno-tree-vectorize";

/// Each has a compiler, its files, the program's arguments, and the flags before and after the advice.
const CASES: [(&str, &str, &str, &str, &str); 14] = [
    ("gcc", KERNELS, "relax 2048", "-O0", "-O2"),
    ("clang", KERNELS, "dot 2048", "-O0", "-O2"),
    ("g++", "smooth.cpp", "", "-O0", "-O2"),
    ("gfortran", "heat.f90", "", "-O0", "-O2"),
    ("gcc", KERNELS, "relax 2048", SCALAR, "-O3 NATIVE"),
    ("gcc", KERNELS, "stream 500000", SCALAR, "-O3 NATIVE"),
    ("gcc", KERNELS, "dot 2048", "-O3 NATIVE", "-O3 NATIVE -fopenmp-simd -DMENDED"),
    ("clang", KERNELS, "dot 2048", "-O2", "-O3 NATIVE -fopenmp-simd -DMENDED"),
    ("gcc", KERNELS, "lengths 2048", "-O2", "-O3 NATIVE -fno-math-errno"),
    ("g++", "smooth.cpp", "", SCALAR, "-O3 NATIVE"),
    ("gfortran", "heat.f90", "", SCALAR, "-O3 NATIVE"),
    ("gcc", KERNELS, "hash 2048", "-O2", "-O2 -DMENDED"),
    ("gcc", KERNELS, "power 2048", "-O2", "-O2 -DMENDED"),
    ("gcc", KERNELS, "columns 1048576", "-O2", "-O2 -DMENDED"),
];

fn output(script: &str, directory: &Path) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).current_dir(directory).env("PERFRIG", env!("CARGO_BIN_EXE_perfrig"));
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn promises() {
    let directory = tempfile::tempdir().unwrap();
    let sh = |script: &str| output(script, directory.path());
    sh(&format!("cp '{}'/../tests/programs/planted/* .", env!("CARGO_MANIFEST_DIR")));
    for (compiler, files, arguments, before, after) in CASES {
        for (flags, name) in [(before, "slow"), (after, "mended")] {
            sh(&format!("{compiler} -g {} -o {name} {files}", flags.replace("NATIVE", NATIVE)));
        }
        let measure = format!("rm -rf out; \"$PERFRIG\" run -q -o out ./slow {arguments} >log");
        let report = sh(&format!("{measure} && \"$PERFRIG\" report out --format json"));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        let finding = &report["findings"][0];
        // Each program prints the CPU time of one pass.
        let pass = |name| sh(&format!("./{name} {arguments}")).trim().parse::<f64>().unwrap();
        let gained = median((0..3).map(|_| 1.0 - pass("mended") / pass("slow")).collect());
        let (check, promised) = (finding["check"].as_str(), finding["share"].as_f64());
        let case = if arguments.is_empty() { files } else { arguments };
        let what = format!("{}: {compiler} {case}", check.unwrap_or("no finding"));
        let promised = 100.0 * promised.unwrap_or(f64::NAN);
        print(&what, "% saved", promised, 100.0 * gained, Target::Within(40.0));
    }
}
