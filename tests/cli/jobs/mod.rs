//! Job scripts, the job list and the guide, with a stand-in for Slurm. The second tier has them on
//! a real one.

mod guide;
mod list;
mod own;
mod privacy;
mod scripts;
pub mod terminal;

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

struct Site(Sandbox);

impl std::ops::Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Site {
    fn new() -> Self {
        Self::in_sandbox(Sandbox::new())
    }

    fn in_sandbox(sandbox: Sandbox) -> Self {
        let links = r#"mkdir -p bin slurm/ids slurm/jobs; echo here > slurm/cluster
            for name in sbatch squeue scancel scontrol sacct; do ln -s "$0" bin/$name; done"#;
        sandbox.shell(links).arg(checkout().join("tests/rigs/slurm-stand-in")).expect(0);
        Self(sandbox)
    }

    fn with_slurm(&self, mut command: Command) -> Command {
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command.env("PATH", path);
        command
    }

    fn perfrig(&self, words: &str) -> Command {
        self.with_slurm(self.0.perfrig(words))
    }

    fn shell(&self, script: &str) -> Command {
        self.with_slurm(self.0.shell(script))
    }

    /// Replaces a part of the job's line in the queue.
    fn change(&self, id: u32, from: &str, to: &str) {
        let file = format!("slurm/jobs/{id}");
        assert_has(&self.read(&file), from);
        self.put("slurm/line", self.read(&file).trim().replace(from, to));
        fs::rename(self.path("slurm/line"), self.path(&file)).unwrap();
    }

    /// The job's script, as Slurm would start it.
    fn job(&self, id: u32) -> Command {
        self.shell(&format!("sed -i s/PENDING/RUNNING/ slurm/jobs/{id}")).expect(0);
        let mut job = self.shell(&format!("exec bash $(sed -n '1s/.*bash//p' slurm/ids/{id}/script) slurm/ids/{id}/script 2> slurm-{id}.out"));
        job.env("SLURM_JOB_ID", id.to_string());
        job
    }

    fn forget(&self, id: u32) {
        fs::remove_file(self.path(&format!("slurm/jobs/{id}"))).unwrap();
    }

    fn jobs(&self) -> Value {
        self.perfrig("jobs --format json").expect(0).json()
    }

    fn states(&self) -> String {
        states_of(&self.jobs())
    }
}

pub fn states_of(jobs: &Value) -> String {
    let states = jobs.as_array().unwrap().iter().map(|job| job["state"].as_str().unwrap());
    states.collect::<Vec<_>>().join(" ")
}
