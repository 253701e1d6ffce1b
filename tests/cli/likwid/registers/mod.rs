//! The `msr` backend, against the daemon's server on simulated registers.
#![cfg(target_arch = "x86_64")]

mod counting;
mod markers;
mod refusals;
mod serving;
#[path = "../../../rigs/simulated_registers.rs"]
mod simulated_registers;

use std::io::{BufRead, BufReader, PipeWriter, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use perfrig_access::{Admission, Chip, Model, Policy, Server, SharedAccess, Vendor, listen};
use serde_json::Value;

use self::simulated_registers::Simulation;
use crate::likwid::simulated::machine;
use crate::support::*;

const SOCKET: &str = "root/run/perfrig/access.sock";

/// What a test may change before the daemon starts.
struct Site {
    policy: Policy,
    admission: Admission,
    poll_every: Duration,
}

struct Node {
    sandbox: Sandbox,
    machine: Simulation,
    log: Arc<Mutex<String>>,
    daemon: Option<(PipeWriter, JoinHandle<()>)>,
}

impl Node {
    fn new(chip: Chip) -> Self {
        Self::with(chip, |_| {})
    }

    fn with(chip: Chip, change: impl FnOnce(&mut Site)) -> Self {
        let vendor = if chip.vendor == Vendor::Intel { "GenuineIntel" } else { "AuthenticAMD" };
        let sandbox = machine(vendor, chip.family.into(), chip.model.into(), 7);
        sandbox.put("root/dev/cpu/0/msr", "");
        sandbox.put("root/run/perfrig/other", "");
        let listener = listen(&sandbox.path(SOCKET)).unwrap();
        sandbox.command("chmod").args(["666", SOCKET]).expect(0);
        let mut node =
            Self { sandbox, machine: Simulation::new(chip), log: Arc::default(), daemon: None };
        node.confine("0-7");

        let group = rustix::process::getegid().as_raw();
        let mut site = Site {
            policy: Policy {
                shared: SharedAccess::Whole,
                energy_interval: Duration::ZERO,
                allows_force: true,
            },
            admission: Admission {
                group,
                group_name: "hpc".into(),
                most_clients: 9,
                most_for_one_user: 9,
            },
            poll_every: Duration::from_secs(5),
        };
        change(&mut site);
        let (log, root) = (node.log.clone(), node.sandbox.path("root"));
        let log = move |line: &str| *log.lock().unwrap() += &format!("{line}\n");
        let mut server =
            Server::new(Model::of(chip), node.machine.clone(), &root, site.policy, log);
        server.poll_every = site.poll_every;
        let (stopped, stop) = std::io::pipe().unwrap();
        let serve =
            move || server.serve(listener.as_fd(), &site.admission, stopped.as_fd()).unwrap();
        node.daemon = Some((stop, std::thread::spawn(serve)));
        node
    }

    /// Gives the cgroup of the test, and so of its children, these CPUs.
    fn confine(&self, cpus: &str) {
        for line in std::fs::read_to_string("/proc/self/cgroup").unwrap().lines() {
            let path = line.splitn(3, ':').last().unwrap();
            for (mount, file) in
                [("", "cpuset.cpus.effective"), ("/cpuset", "cpuset.effective_cpus")]
            {
                self.sandbox.put(&format!("root/sys/fs/cgroup{mount}{path}/cgroup.procs"), "");
                self.sandbox.put(&format!("root/sys/fs/cgroup{mount}{path}/{file}"), cpus);
            }
        }
    }

    fn stop_daemon(&mut self) {
        if let Some((mut stop, thread)) = self.daemon.take() {
            stop.write_all(b"stop").unwrap();
            thread.join().unwrap();
        }
    }

    fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    fn perfrig(&self, words: &str) -> Command {
        let mut command = self.sandbox.perfrig(words);
        command.env("PERFRIG_SYSROOT", "root");
        command
    }

    #[track_caller]
    fn refuses(&self, words: &str, message: &str) {
        assert_has(&self.perfrig(words).expect(2).stderr, message);
    }

    /// Has perfrig measure a program that waits while the test makes the registers count.
    fn hold(&self, words: &str) -> Held {
        Held::new(self.perfrig(words).args(["sh", "-c", "echo held; read -r _"]))
    }

    /// The JSON of `perfrig counters`, with `work` done meanwhile.
    fn count(&self, flags: &str, work: impl FnOnce(&Simulation)) -> Value {
        let held = self.hold(&format!("counters -o out.json {flags}"));
        work(&self.machine);
        held.finish();
        self.sandbox.read_json("out.json")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.stop_daemon();
    }
}

/// The first CPU that the test may use, if the simulated machine has it too.
fn own_cpu() -> Option<u32> {
    let cpu = perfrig_machine::cpus::allowed(0).unwrap().pop_first();
    cpu.filter(|cpu| needs("CPUs among the first eight", *cpu < 8))
}

/// A program that prints a line whenever it waits for one.
struct Held(Child);

impl Held {
    fn new(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut held = Self(command.spawn().unwrap());
        held.await_line();
        held
    }

    fn await_line(&mut self) {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "held\n");
    }

    fn release(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    fn finish(mut self) -> Ran {
        self.release();
        let ran = Ran::from(self.0.wait_with_output().unwrap());
        assert_eq!(ran.status, Some(0), "{}", ran.stderr);
        ran
    }
}

/// A row of the first group: each cell's value, or why it has none.
#[track_caller]
fn row(results: &Value, name: &str) -> Vec<String> {
    row_of(&results["results"][0], name)
}

#[track_caller]
fn row_of(section: &Value, name: &str) -> Vec<String> {
    let show = |cell: &Value| match (cell["value"].as_f64(), cell["absent"].as_str()) {
        (Some(value), _) => format!("{}", (value * 1e3).round() / 1e3),
        (_, Some(why)) => why.into(),
        _ => format!("under {}", cell["counted_under_cpu"]),
    };
    crate::likwid::cells(section, name).iter().map(show).collect()
}
