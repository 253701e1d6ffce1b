//! Tells who else got a signal, which the signal itself does not say.
//!
//! Two idle processes stand beside the program with all signals blocked, so that what they get
//! stays pending, where it can be seen. They are another program, so that `pkill perfrig` passes
//! them by, and they end when their input does.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use perfrig_machine::{process, read_line};

/// Sets of signals, in which bit `n - 1` stands for signal `n`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Seen {
    pub by_group: u64,
    pub by_every_process: u64,
}

/// They inherit the signal mask of the thread that calls these methods.
pub struct Bystanders {
    in_group: Option<Bystander>,
    outside: Option<Bystander>,
}

impl Bystanders {
    /// Starts the one that most cases need. [`Self::renew`] adds the other.
    pub fn start() -> Self {
        Self { in_group: Bystander::spawn(false), outside: None }
    }

    pub fn seen(&self) -> Seen {
        let pending =
            |bystander: &Option<Bystander>| bystander.as_ref().map_or(0, Bystander::pending);
        Seen { by_group: pending(&self.in_group), by_every_process: pending(&self.outside) }
    }

    /// Replaces each that is missing or has `seen` a signal, since nothing else clears one.
    pub fn renew(&mut self, seen: Seen) {
        if self.in_group.is_none() || seen.by_group != 0 {
            self.in_group = Bystander::spawn(false);
        }
        if self.outside.is_none() || seen.by_every_process != 0 {
            self.outside = Bystander::spawn(true);
        }
    }
}

struct Bystander(Child);

impl Bystander {
    fn spawn(own_group: bool) -> Option<Self> {
        let spawn = |cat| {
            let mut command = Command::new(cat);
            if own_group {
                command.process_group(0);
            }
            command.env_remove("LD_PRELOAD").env("LC_ALL", "C");
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
        };
        ["/bin/cat", "cat"].into_iter().find_map(spawn).map(Self)
    }

    fn pending(&self) -> u64 {
        let status = read_line(format!("/proc/{}/status", self.0.id())).unwrap_or_default();
        let mask = process::field(&status, "ShdPnd");
        mask.and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0)
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
