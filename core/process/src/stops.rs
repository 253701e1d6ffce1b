//! Keeps perfrig stopped while the program is, so that a shell takes the terminal back.
//!
//! Whoever continues the program may know nothing of perfrig. So a small process watches the
//! program meanwhile, and continues perfrig too.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use rustix::process::{getpgid, getpgrp, getpid, getppid, kill_process, waitid, waitpid};

use super::dispositions::{block_all, stop_by_signal};

/// The watcher looks less and less often, and so adds at most a small share to a stop.
const FIRST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Returns when the program or perfrig has been continued, or at once if the stop is over.
pub fn share_stop(program: u32) {
    let Some(pid) = Pid::from_raw(program as i32) else { return };
    let next = |events| waitid(WaitId::Pid(pid), events | WaitIdOptions::NOHANG).ok().flatten();
    let Some(signal) = next(WaitIdOptions::STOPPED).and_then(|stop| stop.stopping_signal()) else {
        return;
    };
    // A container's first process cannot stop itself.
    let (Ok(stat), false) = (File::open(format!("/proc/{program}/stat")), getpid().is_init())
    else {
        return;
    };
    // In an orphaned group, which the program's evidently is not, only SIGSTOP stops.
    let signal = if getpgid(Some(pid)) == Ok(getpgrp()) { signal } else { libc::SIGSTOP };
    // This thread's children would be measured as the program's.
    let has_stopped = std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().spawn_scoped(scope, || stop_watched(signal, &stat));
        thread.is_ok_and(|thread| thread.join().unwrap_or(false))
    });
    let is_same_stop = is_stopped(&stat)
        && next(WaitIdOptions::STOPPED | WaitIdOptions::CONTINUED | WaitIdOptions::NOWAIT)
            .is_none();
    if has_stopped && is_same_stop {
        let _ = kill_process(pid, Signal::CONT);
    }
}

/// False if there can be no watcher, and so no stop.
fn stop_watched(signal: i32, stat: &File) -> bool {
    let perfrig = getpid();
    block_all();
    // SAFETY: the child makes only system calls, on memory that exists, and never returns.
    let watcher = unsafe {
        let watcher = libc::fork();
        if watcher == 0 {
            watch(stat, perfrig);
            libc::_exit(0);
        }
        watcher
    };
    let Some(watcher) = Pid::from_raw(watcher.max(0)) else { return false };
    stop_by_signal(signal);
    let _ = kill_process(watcher, Signal::KILL);
    let _ = waitpid(Some(watcher), WaitOptions::empty());
    true
}

/// It does not end after one signal, which may come before perfrig has stopped.
fn watch(stat: &File, perfrig: Pid) {
    let start = Instant::now();
    while getppid() == Some(perfrig) {
        if !is_stopped(stat) {
            let _ = kill_process(perfrig, Signal::CONT);
        }
        std::thread::sleep((start.elapsed() / 64).clamp(FIRST_PAUSE, LONGEST_PAUSE));
    }
}

/// Allocates nothing, for the sake of a forked child.
fn is_stopped(stat: &File) -> bool {
    let mut line = [0; 64];
    let line = stat.read_at(&mut line, 0).map_or(&[][..], |length| &line[..length]);
    let name_end = line.iter().rposition(|byte| *byte == b')');
    name_end.and_then(|end| line.get(end + 2)) == Some(&b'T')
}
