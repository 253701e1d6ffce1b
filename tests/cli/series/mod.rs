//! `perfrig series` and `perfrig sh5util`. `docs/from-sh5util.md` lists sh5util's faults.

mod commands;
mod extract_faults;
mod for_sh5util;
mod merge_faults;
mod recorded;
mod safety;
mod summary;
mod unknown;

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

/// A sandbox with a copy of some of `tests/data/slurm`.
fn with(names: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let data = checkout().join("tests/data/slurm");
    let names = names.split(' ').map(|name| data.join(name));
    sandbox.command("cp").arg("-r").args(names).arg(".").expect(0);
    sandbox
}

fn expected(name: &str) -> String {
    fs::read_to_string(checkout().join("tests/data/slurm/expected").join(name)).unwrap()
}

/// The cells under a heading.
fn column<'a>(csv: &'a str, name: &str) -> Vec<&'a str> {
    let mut lines = csv.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let at = lines.next().unwrap().iter().position(|heading| *heading == name);
    let at = at.unwrap_or_else(|| panic!("no column {name} in:\n{csv}"));
    lines.map(|cells| cells[at]).collect()
}

/// The node-step files of job 2 that are left in `real`.
fn inputs_left(sandbox: &Sandbox) -> usize {
    sandbox.list("real/root").iter().filter(|name| name.starts_with("2_")).count()
}

/// Checks that these inputs together hold every row of job 2.
#[track_caller]
fn assert_all_of_job_2(sandbox: &Sandbox, inputs: &str) {
    for series in ["Tasks", "Energy"] {
        let ran = sandbox.run(&format!("series extract -j 2 -s {series} {inputs}"));
        assert_eq!(ran.stdout, expected(&format!("2_{series}_series.csv")));
    }
}

/// Step by step, since sh5util leaves an attribute out of the last.
#[track_caller]
pub fn assert_same_nodes(sandbox: &Sandbox, theirs: &str, ours: &str) {
    let steps = |file| sandbox.command("h5ls").arg(format!("{file}/Steps")).expect(0).stdout;
    let names = steps(theirs);
    assert!(!names.is_empty() && names == steps(ours));
    for step in names.lines().filter_map(|line| line.split(' ').next()) {
        let nodes = format!("/Steps/{step}/Nodes");
        assert_eq!(
            sandbox.command("h5diff").args(["-c", theirs, ours, &nodes]).expect(0).stdout,
            ""
        );
    }
}

/// A Python that has h5py.
fn python(sandbox: &Sandbox) -> Option<Command> {
    let has_h5py = |python: &&str| {
        let mut find = sandbox.command(python);
        find.args(["-c", "import importlib.util as u; assert u.find_spec('h5py')"]);
        find.output().is_ok_and(|output| output.status.success())
    };
    let Some(python) = ["/usr/bin/python3", "python3"].into_iter().find(has_h5py) else {
        skip("package python3-h5py");
        return None;
    };
    Some(sandbox.command(python))
}

/// One of the rigs that need h5py.
fn rig(sandbox: &Sandbox, name: &str) -> Option<Command> {
    let mut command = python(sandbox)?;
    command.arg(checkout().join("tests/rigs").join(name));
    Some(command)
}

/// A sandbox with files as `tests/rigs/write-profiles` describes them.
fn made(files: Value) -> Option<Sandbox> {
    let sandbox = Sandbox::new();
    rig(&sandbox, "write-profiles")?.arg(files.to_string()).expect(0);
    Some(sandbox)
}

/// Runs `script` with a file system of 512 KiB at `disk`. `fill N` leaves N KiB of it free.
fn on_small_disk(sandbox: &Sandbox, script: &str) -> Option<Ran> {
    let fill = "fill() { cat /dev/zero >> disk/filler 2>&- || truncate -s -${1}K disk/filler; }";
    sandbox.on_disk_of("512k", &format!("set -e; {fill}\n{script}"), 0)
}

/// Changes one byte of the `number`th chunk in the file.
fn damage_chunk(sandbox: &Sandbox, file: &str, number: usize) {
    let mut bytes = fs::read(sandbox.path(file)).unwrap();
    let is_chunk =
        |head: &[u8]| head[..3] == [0x78, 1, 1] && head[3] == !head[5] && head[4] == !head[6];
    let at = (0..bytes.len() - 7).filter(|at| is_chunk(&bytes[*at..])).nth(number).unwrap();
    bytes[at + 30] ^= 0x10;
    fs::write(sandbox.path(file), bytes).unwrap();
}
