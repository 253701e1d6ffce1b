//! Waits for the program and for its orphans, and adds up the kernel's account of them.
#![allow(unsafe_code)]

use std::io;
use std::mem::zeroed;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use perfrig_machine::KernelFile;
use perfrig_machine::process::{self, Stat};
use perfrig_sdk::{Exit, Program, Usage};
use rustix::process::{Pid, WaitId, WaitIdOptions, getpid, set_child_subreaper, waitid};

use super::Signals;
use super::dispositions::Running;
use super::ending::note_fatal;
use super::stops::share_stop;

/// Longer than a healthy sample takes, and short enough not to matter beside a hung one.
const WAIT_FOR_QUIET: Duration = Duration::from_millis(2);

/// What the threads of a pass share with the one that waits.
#[derive(Default)]
pub struct Accounts {
    reaped: Mutex<Usage>,
    own_io: RwLock<()>,
}

impl Accounts {
    pub fn reaped(&self) -> Usage {
        *self.reaped.lock()
    }

    /// Does I/O of perfrig's own, at a time when it cannot be taken for the program's.
    pub fn apart<T>(&self, work: impl FnOnce() -> T) -> T {
        let _guard = self.own_io.read();
        work()
    }
}

/// While this lives, the program's orphans become perfrig's children instead of init's.
///
/// The kernel gives them to the main thread, and only the calling thread's children are waited
/// for, which leaves alone whatever plugins start.
pub struct Reaper {
    pub accounts: Arc<Accounts>,
    thread: u32,
    strangers: Vec<u32>,
    io: KernelFile,
}

impl Reaper {
    pub fn new() -> Self {
        let _ = set_child_subreaper(Some(getpid()));
        let thread = rustix::thread::gettid().as_raw_pid() as u32;
        let mut io = KernelFile::new("/proc/self/io");
        let accounts = Accounts::default();
        if io.text().is_ok() {
            let mut reaped = accounts.reaped.lock();
            (reaped.read_bytes, reaped.written_bytes) = (Some(0), Some(0));
        }
        let mut strangers = process::children(thread).unwrap_or_default();
        let mut next = 0;
        // Their descendants would be adopted like the program's orphans.
        while let Some(threads) = strangers.get(next).copied().map(process::threads) {
            strangers.extend(threads.into_iter().filter_map(process::children).flatten());
            next += 1;
        }
        Self { accounts: Arc::new(accounts), thread, strangers, io }
    }

    pub fn program(&self, pid: u32) -> Program {
        let mut program = Program::default();
        (program.pid, program.parent_thread) = (pid, self.thread);
        program.strangers.clone_from(&self.strangers);
        program
    }

    /// Gives how and when the program ended.
    pub fn wait(&mut self, program: u32, signals: &Signals) -> io::Result<(Exit, Instant)> {
        let running = Running::begin();
        loop {
            let Some(Change { pid, code }) = next_change(libc::WSTOPPED)? else { continue };
            let now = Instant::now();
            if matches!(code, libc::CLD_STOPPED | libc::CLD_TRAPPED) {
                if pid == program && code == libc::CLD_STOPPED {
                    share_stop(program);
                } else {
                    forget_stop(pid);
                }
                continue;
            }
            if pid != program {
                self.reap(pid, true)?;
                continue;
            }
            drop(running);
            signals.aim_at(None);
            let had_children = Stat::of(pid).is_none_or(|stat| stat.children_minor_faults > 0);
            self.accounts.reaped.lock().had_children = had_children;
            let exit = self.reap(pid, false)?;
            super::limits::note_end(exit);
            if let Exit::Signal(signal) = exit {
                note_fatal(signal, code == libc::CLD_DUMPED);
            }
            while let Ok(Some(orphan)) = next_change(libc::WNOHANG) {
                self.reap(orphan.pid, true)?;
            }
            return Ok((exit, now));
        }
    }

    /// The bytes read and written by perfrig and all it has waited for, and by this very reading.
    fn io_bytes(&mut self) -> Option<([u64; 2], u64)> {
        let text = self.io.text().ok()?;
        Some((process::io_bytes(&text)?, text.len() as u64))
    }

    /// Only root may read a zombie's I/O, but waiting adds it to the parent's.
    fn reap(&mut self, pid: u32, is_orphan: bool) -> io::Result<Exit> {
        let accounts = self.accounts.clone();
        let quiet = accounts.own_io.try_write_for(WAIT_FOR_QUIET);
        let before = self.io_bytes();
        let (exit, used) = wait_for(pid)?;
        let io = before.zip(self.io_bytes());
        drop(quiet);
        if let Some(position) = self.strangers.iter().position(|stranger| *stranger == pid) {
            self.strangers.swap_remove(position);
            return Ok(exit);
        }
        let mut sum = accounts.reaped.lock();
        sum.orphans += u64::from(is_orphan);
        sum.user_seconds += seconds(used.ru_utime);
        sum.system_seconds += seconds(used.ru_stime);
        sum.max_rss_kib = sum.max_rss_kib.max(used.ru_maxrss as u64);
        sum.major_faults += used.ru_majflt as u64;
        sum.voluntary_switches += used.ru_nvcsw as u64;
        sum.involuntary_switches += used.ru_nivcsw as u64;
        if let Some(((before, own), (after, _))) = io {
            sum.read_bytes = sum.read_bytes.map(|it| it + after[0].saturating_sub(before[0] + own));
            sum.written_bytes = sum.written_bytes.map(|it| it + after[1].saturating_sub(before[1]));
        }
        Ok(exit)
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        let _ = set_child_subreaper(None);
    }
}

fn seconds(time: libc::timeval) -> f64 {
    time.tv_sec as f64 + time.tv_usec as f64 * 1e-6
}

fn retry(mut call: impl FnMut() -> i32) -> io::Result<()> {
    while call() < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

struct Change {
    pid: u32,
    /// One of the `CLD_` values.
    code: i32,
}

/// A child of this thread that has ended, or as `more_flags` say. It is left to be waited for.
fn next_change(more_flags: i32) -> io::Result<Option<Change>> {
    let flags = libc::WEXITED | libc::WNOWAIT | libc::__WNOTHREAD | more_flags;
    // SAFETY: all zeros is a valid `siginfo_t`, and `waitid` fills in the pid or leaves it 0.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        retry(|| libc::waitid(libc::P_ALL, 0, &mut info, flags))?;
        let change = Change { pid: info.si_pid() as u32, code: info.si_code };
        Ok(Some(change).filter(|change| change.pid != 0))
    }
}

fn forget_stop(pid: u32) {
    let flags = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
    let _ = Pid::from_raw(pid as i32).map(|pid| waitid(WaitId::Pid(pid), flags));
}

fn wait_for(pid: u32) -> io::Result<(Exit, libc::rusage)> {
    // SAFETY: all zeros is a valid `rusage`.
    let (mut status, mut used) = (0, unsafe { zeroed() });
    // SAFETY: `wait4` only writes to the two local variables.
    retry(|| unsafe { libc::wait4(pid as i32, &mut status, 0, &mut used) })?;
    let exit = match libc::WIFSIGNALED(status) {
        true => Exit::Signal(libc::WTERMSIG(status) as u8),
        false => Exit::Code(libc::WEXITSTATUS(status) as u8),
    };
    Ok((exit, used))
}
