//! Programs with one planted cause each, and their healthy twins, measured by an ordinary user.
//!
//! Other tests run beside these. So any run may also be found to lack CPUs, and the time that it
//! lacks them is left out where shares are compared.

mod account;
mod causes;
mod files;
mod hangs;
mod hot_loops;
mod loops;
mod machine_code;
mod memory;
mod messages;
mod ranks;
mod traces;

use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;

use crate::calls::WithMpi;
use crate::support::*;

/// A sandbox with the programs' sources, in which this script has built some.
fn built(script: &str) -> Option<Sandbox> {
    may_count().then(|| {
        let sandbox = Sandbox::new();
        sandbox.sh(&format!(r#"cp "$0"/tests/programs/planted/* . && {script}"#));
        sandbox
    })
}

fn with_causes() -> Option<Sandbox> {
    built("cc -O1 -g -pthread -o causes causes.c")
}

/// Runs a script as an ordinary user. `$RUN` measures a command into `out`.
pub fn as_user(sandbox: &Sandbox, script: &str) -> Command {
    let perfrig = sandbox.perfrig_unprivileged("");
    let mut command = sandbox.shell(&format!("rm -rf out stuck; {script}"));
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    let run = format!("{} run -o out", perfrig.get_program().display());
    // A rank that yields on a busy machine may get too little of a CPU to be sampled.
    command.env("OMPI_MCA_mpi_yield_when_idle", "0");
    command.env("RUN", run).env("TMPDIR", sandbox.path("")).with_mpi();
    command
}

pub struct Measured {
    pub report: Value,
    pub ran: Ran,
}

#[track_caller]
pub fn measure(sandbox: &Sandbox, script: &str) -> Measured {
    let ran = as_user(sandbox, script).expect(0);
    let measured = Measured { report: sandbox.report("out"), ran };
    let all = measured.report["time_spent"].as_array().unwrap().iter();
    let (sum, wall) = (all.map(|part| number(&part["seconds"])).sum(), measured.wall());
    assert_near(sum, wall, 0.02 * wall);
    measured
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// As in `(causes.c:40)`, for the line that is marked with this function's name.
pub fn line_of(sandbox: &Sandbox, file: &str, function: &str) -> String {
    let is_marked = |line: &str| line.trim_end_matches(" */").ends_with(&format!("at: {function}"));
    format!("({file}:{})", sandbox.read(file).lines().position(is_marked).unwrap() + 1)
}

pub fn place(sandbox: &Sandbox, file: &str, function: &str) -> String {
    format!("{function} {}", line_of(sandbox, file, function))
}

impl Measured {
    pub fn wall(&self) -> f64 {
        value(&self.report["program"]["wall_time"])
    }

    pub fn seconds(&self, kind: &str) -> f64 {
        let mut all = self.report["time_spent"].as_array().unwrap().iter();
        number(&all.find(|part| part["kind"] == kind).unwrap()["seconds"])
    }

    /// The checks that found something, but for those of a lack of CPUs.
    pub fn faults(&self) -> Vec<&str> {
        let findings = self.report["findings"].as_array().unwrap().iter();
        let checks = findings.map(|finding| finding["check"].as_str().unwrap());
        checks.filter(|check| !["contention", "crowded"].contains(check)).collect()
    }

    /// This check's finding is the first and the program's only one, and has all these words.
    #[track_caller]
    pub fn assert_cause(&self, check: &str, parts: &[&str]) {
        let (first, summary) = (&self.report["findings"][0], &self.ran.stderr);
        assert!(first["check"] == check && self.faults() == [check], "not {check}:\n{summary}");
        let words = ["title", "evidence", "advice"].map(|key| first[key].as_str().unwrap());
        parts.iter().for_each(|part| assert_has(&words.join("\n"), part));
        // Growth may cost no time.
        let least = if check == "memory_growth" { 0.0 } else { 0.1 };
        assert!((least..=1.0).contains(&number(&first["share"])), "{summary}");
    }

    #[track_caller]
    pub fn assert_healthy(&self) {
        assert!(self.faults().is_empty(), "{}", self.ran.stderr);
    }
}

/// Without a second CPU, nothing is lost by running one thread at a time.
pub fn has_two_cpus() -> bool {
    needs("CPUs for two threads", perfrig_machine::cpus::allowed(0).unwrap().len() >= 2)
}
