//! Who is at the other end of a socket, by the kernel's word.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use perfrig_machine::process::field;
use rustix::fs::{Mode, OFlags, open, openat};

/// Linux allows no more supplementary groups.
const MOST_GROUPS: usize = 65_536;
/// Among the flags in a process's `stat`.
const PF_EXITING: u64 = 4;

/// The process that called `connect`, as it was then.
pub(crate) struct Peer {
    pub pid: i32,
    pub uid: u32,
    gid: u32,
}

/// Gives the number of bytes that the kernel has written.
fn option(socket: BorrowedFd, name: i32, words: &mut [u32]) -> io::Result<usize> {
    let mut length = size_of_val(words) as libc::socklen_t;
    let buffer = words.as_mut_ptr().cast();
    // SAFETY: the kernel writes at most `length` bytes, and any bits are a valid `u32`.
    match unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, name, buffer, &mut length)
    } {
        0 => Ok(length as usize),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Peer {
    pub fn of(socket: BorrowedFd) -> io::Result<Self> {
        let mut credentials = [u32::MAX; 3];
        option(socket, libc::SO_PEERCRED, &mut credentials)?;
        let [pid, uid, gid] = credentials;
        Ok(Self { pid: pid as i32, uid, gid })
    }

    pub fn is_member(&self, socket: BorrowedFd, group: u32) -> bool {
        let mut groups = vec![0; MOST_GROUPS];
        let length = option(socket, libc::SO_PEERGROUPS, &mut groups).unwrap_or(0) / 4;
        self.gid == group || groups.iter().take(length).any(|id| *id == group)
    }

    /// Fails if the process has ended and another user's has its number by now.
    pub fn process(&self) -> io::Result<Process> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let process = Process(open(format!("/proc/{}", self.pid), flags, Mode::empty())?);
        let status = process.read("status")?;
        let status = String::from_utf8_lossy(&status);
        let effective = field(&status, "Uid").and_then(|ids| ids.split_whitespace().nth(1));
        match effective.and_then(|uid| uid.parse().ok()) == Some(self.uid) {
            true => Ok(process),
            false => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

/// A directory in `/proc`. It stays with its process, even if the number is used again.
pub(crate) struct Process(OwnedFd);

impl Process {
    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        File::from(openat(&self.0, name, OFlags::CLOEXEC, Mode::empty())?)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Whether its first thread has begun to exit. True in doubt.
    pub fn is_ending(&self) -> bool {
        let stat = self.read("stat").unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        // The name, in parentheses, may hold anything.
        let flags =
            stat.rsplit_once(')').and_then(|(_, fields)| fields.split_ascii_whitespace().nth(6));
        flags.and_then(|word| word.parse::<u64>().ok()).is_none_or(|flags| flags & PF_EXITING != 0)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::{Command, Stdio};

    use rustix::process::{Pid, WaitId, WaitIdOptions, geteuid, waitid};

    use super::*;

    #[test]
    fn a_process_that_has_ended_has_no_cpuset() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let peer = Peer { pid: child.id() as i32, uid: geteuid().as_raw(), gid: 0 };
        let process = peer.process().unwrap();
        assert!(!process.is_ending());
        drop(child.stdin.take());
        let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&child)), unreaped).unwrap();
        assert!(process.is_ending());
        assert_eq!(crate::cpuset::cpuset_of(&process, Path::new("/")), None);
        child.wait().unwrap();
    }
}
