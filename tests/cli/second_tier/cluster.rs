//! A real Slurm on 127.0.0.1, in a sandbox.

use std::net::TcpListener;
use std::process::Command;

use crate::support::*;

pub struct Cluster(pub Sandbox);

impl Cluster {
    /// `settings` are the variables that the rig reads.
    pub fn start(settings: &[(&str, &str)]) -> Option<Self> {
        let daemons = ["/usr/sbin/slurmctld", "/usr/sbin/slurmd", "/usr/sbin/munged"];
        if !needs("root", is_root()) || !daemons.into_iter().chain(["sh5util", "h5diff"]).all(have)
        {
            return None;
        }
        let is_free =
            |port: &u16| (0..10).all(|at| TcpListener::bind(("127.0.0.1", port + at)).is_ok());
        let first = 20000 + (std::process::id() % 900) as u16 * 10;
        let port = (first..30000).step_by(10).find(is_free).unwrap();
        let cluster = Self(Sandbox::new());
        cluster.rig("start").envs(settings.iter().copied()).env("PORT", port.to_string()).expect(0);
        Some(cluster)
    }

    fn rig(&self, command: &str) -> Command {
        let mut rig = self.0.command(checkout().join("tests/rigs/slurm-loopback"));
        rig.args([command, "slurm"]);
        rig
    }

    pub fn shell(&self, script: &str, status: i32) -> Ran {
        self.0.shell(&format!("set -e; . slurm/env; {script}")).expect(status)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.rig("stop").status();
    }
}
