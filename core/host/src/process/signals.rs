//! Makes each signal reach the program once.
//!
//! A signal sent to perfrig alone must be passed on. One sent to the process group (Ctrl-C,
//! `timeout`) or to every process of a job (Slurm) has reached the program already, and nothing
//! in the signal tells which it was. So an idle bystander stands beside the program: what it got
//! too is not passed on.

use std::collections::BTreeSet;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Barrier};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use perfrig_machine::{process, read_line};
use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};

use super::dispositions::{FROM_TERMINAL, Handlers, block_all};

/// Slurm signals a job's processes one by one, so the bystander may get its copy this much later.
const GRACE_STEPS: u32 = 20;
const GRACE_STEP: Duration = Duration::from_millis(5);

/// Not a signal: it ends the thread.
const STOP: u8 = 0;

pub struct Signals {
    // Dropped before the pipe to which they write.
    pub(super) handlers: Handlers,
    pipe: PipeWriter,
    program: Arc<Mutex<Option<Pid>>>,
    thread: Option<JoinHandle<()>>,
}

impl Signals {
    /// From now on, these signals no longer end perfrig.
    pub fn catch() -> io::Result<Self> {
        let (arrivals, pipe) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let handlers = Handlers::install(pipe.as_raw_fd())
            .ok_or_else(|| io::Error::other("this process is measuring already"))?;
        let program = Arc::new(Mutex::new(None));
        let (target, locked) = (program.clone(), Arc::new(Barrier::new(2)));
        let has_lock = locked.clone();
        let thread = thread::Builder::new().name("signals".into()).spawn(move || {
            // Bystanders inherit the mask, so what they get stays pending, where it can be seen.
            block_all();
            // The lock keeps the program from starting before there is a bystander.
            let guard = target.lock();
            has_lock.wait();
            let bystander = Bystander::spawn();
            drop(guard);
            pass_on(arrivals, bystander, &target)
        })?;
        locked.wait();
        Ok(Self { handlers, pipe, program, thread: Some(thread) })
    }

    /// Names the process to pass signals to. Clear it before its id is given up.
    pub(super) fn aim_at(&self, pid: Option<u32>) {
        *self.program.lock() = pid.and_then(|pid| Pid::from_raw(pid as i32));
    }

    /// The latest signal that asked for an end.
    pub fn interrupted(&self) -> Option<u8> {
        self.handlers.interrupted()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        if self.pipe.write_all(&[STOP]).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

fn pass_on(
    mut arrivals: PipeReader,
    mut bystander: Option<Bystander>,
    program: &Mutex<Option<Pid>>,
) {
    let mut byte = [STOP];
    while arrivals.read_exact(&mut byte).is_ok() && byte != [STOP] {
        let mut batch = BTreeSet::from(byte);
        let mut seen_by_all = 0;
        for _ in 0..GRACE_STEPS {
            // `timeout` signals perfrig and then the group: the two count as one.
            thread::sleep(GRACE_STEP);
            seen_by_all = bystander.as_ref().map_or(0, Bystander::pending);
            while rustix::io::ioctl_fionread(&arrivals).is_ok_and(|waiting| waiting > 0)
                && arrivals.read_exact(&mut byte).is_ok()
            {
                batch.insert(byte[0]);
            }
            if batch.contains(&STOP) {
                return;
            }
            if batch.iter().all(|arrival| is_among(*arrival, seen_by_all)) {
                break;
            }
        }
        if seen_by_all != 0 {
            bystander = Bystander::spawn();
        }
        // Held while signalling, so that the id cannot pass to another process meanwhile.
        let program = program.lock();
        let Some(pid) = *program else { continue };
        let shares_group = getpgid(Some(pid)) == Ok(getpgrp());
        for arrival in batch.into_iter().filter(|it| !(shares_group && is_among(*it, seen_by_all)))
        {
            if let Some(signal) = Signal::from_named_raw((arrival & !FROM_TERMINAL).into()) {
                let _ = kill_process(pid, signal);
            }
        }
    }
}

/// A terminal always signals the whole group.
fn is_among(arrival: u8, pending: u64) -> bool {
    arrival & FROM_TERMINAL != 0 || pending >> (arrival - 1) & 1 == 1
}

/// Another program, so that `pkill perfrig` passes it by. It ends when its input does.
struct Bystander(Child);

impl Bystander {
    fn spawn() -> Option<Self> {
        let spawn = |cat| {
            let mut command = Command::new(cat);
            command.env_remove("LD_PRELOAD").env("LC_ALL", "C");
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
        };
        ["/bin/cat", "cat"].into_iter().find_map(spawn).map(Self)
    }

    /// Bit `n - 1` stands for signal `n`.
    fn pending(&self) -> u64 {
        let status = read_line(format!("/proc/{}/status", self.0.id())).unwrap_or_default();
        process::field(&status, "ShdPnd")
            .and_then(|it| u64::from_str_radix(it, 16).ok())
            .unwrap_or(0)
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
