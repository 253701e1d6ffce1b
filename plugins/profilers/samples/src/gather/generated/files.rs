//! Opens a process's map and jitdump file. Anyone can put a file into `/tmp`, and those of earlier
//! processes stay there.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfrig_machine::process::Stat;
use rustix::fs::{CWD, Mode, OFlags, openat};
use rustix::io::Errno;
use rustix::time::ClockId;

use crate::gather::space::Origin;
use crate::kernel::nanoseconds;

/// A file's time is that of the kernel's last tick.
const TICK: u64 = 10_000_000;

const NOT_OWN: &str = "a file of names was ignored, since it is not a plain file of the same user";
const STALE: &str = "a file of names was ignored, since it is older than its process";

/// When a process began to run its program, by the monotonic clock.
#[derive(Clone, Copy, Default)]
pub enum Birth {
    Exec(u64),
    /// At that time or earlier.
    Fork(u64),
    #[default]
    Unknown,
}

pub struct Owner {
    pid: u32,
    /// Its id in its own namespace.
    inner_pid: u32,
    user: u32,
    /// By the real-time clock.
    since: u64,
    /// Kept open, since the map may be written as the process ends.
    tmp: Option<OwnedFd>,
}

/// `Ok(None)` if there is none.
type Opened = Result<Option<File>, &'static str>;

impl Owner {
    pub fn of(pid: u32, birth: Birth) -> Self {
        let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let last_number = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().next_back()?.parse().ok()
        };
        let age = |clock, time| nanoseconds(clock).saturating_sub(time);
        let tick = 1_000_000_000 / rustix::param::clock_ticks_per_second();
        let of_process = || Stat::of(pid).map(|it| age(ClockId::Boottime, it.start_ticks * tick));
        let age = match birth {
            Birth::Exec(time) => Some(age(ClockId::Monotonic, time)),
            Birth::Fork(time) => of_process().or(Some(age(ClockId::Monotonic, time))),
            Birth::Unknown => of_process(),
        };
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let open = |path: &str| rustix::fs::open(path, flags, Mode::empty()).ok();
        Self {
            pid,
            inner_pid: last_number("NSpid:").unwrap_or(pid),
            user: last_number("Uid:").unwrap_or(rustix::process::geteuid().as_raw()),
            since: nanoseconds(ClockId::Realtime).saturating_sub(age.unwrap_or(0) + TICK),
            tmp: open(&format!("/proc/{pid}/root/tmp")).or_else(|| open("/tmp")),
        }
    }

    /// A file with that `inode` is known to be the right one.
    fn open(&self, folder: BorrowedFd, path: &Path, inode: Option<u64>) -> Opened {
        // Merely opening a pipe or a device has effects.
        let status = rustix::fs::statat(folder, path, rustix::fs::AtFlags::SYMLINK_NOFOLLOW);
        let Ok(status) = status else { return Ok(None) };
        if !rustix::fs::FileType::from_raw_mode(status.st_mode).is_file() {
            return Err(NOT_OWN);
        }
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match openat(folder, path, flags, Mode::empty()) {
            Ok(file) => File::from(file),
            Err(Errno::ACCESS | Errno::LOOP) => return Err(NOT_OWN),
            Err(_) => return Ok(None),
        };
        let Ok(status) = file.metadata() else { return Ok(None) };
        let written = i128::from(status.mtime()) * 1_000_000_000 + i128::from(status.mtime_nsec());
        match () {
            _ if !status.is_file() || status.nlink() > 1 => Err(NOT_OWN),
            _ if inode == Some(status.ino()) => Ok(Some(file)),
            _ if status.uid() != self.user => Err(NOT_OWN),
            _ if written < self.since.into() => Err(STALE),
            _ => Ok(Some(file)),
        }
    }

    pub fn map(&self) -> Opened {
        let Some(tmp) = &self.tmp else { return Ok(None) };
        self.open(tmp.as_fd(), format!("perf-{}.map", self.inner_pid).as_ref(), None)
    }

    /// A forked process also has its parent's among its mappings.
    pub fn dump_name(&self) -> String {
        format!("jit-{}.dump", self.inner_pid)
    }

    pub fn dump(&self, origin: &Origin) -> Opened {
        let root = format!("/proc/{}/root", self.pid);
        let path = Path::new(&root).join(origin.path.strip_prefix("/").unwrap_or(&origin.path));
        match self.open(CWD, &path, Some(origin.inode))? {
            // The process may have ended.
            None => self.open(CWD, &origin.path, Some(origin.inode)),
            found => Ok(found),
        }
    }
}
