//! What the kernel says about a process. These always concern the real `/proc`.

use crate::read_line;

/// MPI starts one for a program that has no launcher, and it ends by itself soon after.
pub const MPI_DAEMONS: [&str; 4] = ["orted", "prted", "prte", "hydra_pmi_proxy"];

/// The fields of `/proc/PID/stat` that perfrig uses. Times are in clock ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stat {
    name: [u8; 16],
    pub state: char,
    pub parent: u32,
    /// It has not called `exec` since its fork, so it may share anonymous pages with relatives.
    pub is_fork: bool,
    /// Its own, and those of the children it has waited for.
    pub major_faults: u64,
    pub minor_faults: u64,
    pub children_minor_faults: u64,
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub children_user_ticks: u64,
    pub children_system_ticks: u64,
    pub threads: u64,
    /// With the process id, this tells a process from a later one.
    pub start_ticks: u64,
    pub virtual_bytes: u64,
    pub resident_pages: u64,
    /// If so, the kernel drops the account of each child that ends.
    pub ignores_sigchld: bool,
    /// Where it last ran.
    pub cpu: u32,
}

impl Stat {
    pub fn parse(text: &str) -> Option<Self> {
        // The name, in parentheses, may hold anything.
        let (head, fields) = text.rsplit_once(')')?;
        let fields: Vec<&str> = fields.split_ascii_whitespace().collect();
        let mut name = [0; 16];
        name.iter_mut()
            .zip(head.split_once('(')?.1.bytes())
            .for_each(|(place, byte)| *place = byte);
        // Numbered as in proc(5).
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        Some(Self {
            name,
            state: fields.first()?.chars().next()?,
            parent: number(4)? as u32,
            is_fork: number(9)? & libc::PF_FORKNOEXEC as u64 != 0,
            major_faults: number(12)?.saturating_add(number(13)?),
            minor_faults: number(10)?,
            children_minor_faults: number(11)?,
            user_ticks: number(14)?,
            system_ticks: number(15)?,
            children_user_ticks: number(16)?,
            children_system_ticks: number(17)?,
            threads: number(20)?,
            start_ticks: number(22)?,
            virtual_bytes: number(23)?,
            resident_pages: number(24)?,
            ignores_sigchld: number(33)? >> (libc::SIGCHLD - 1) & 1 == 1,
            cpu: number(39)? as u32,
        })
    }

    /// The first 15 bytes of its program's name.
    pub fn name(&self) -> &str {
        str::from_utf8(&self.name).unwrap_or_default().trim_end_matches('\0')
    }

    /// A zombie's other threads may live on, after the first has called `pthread_exit`.
    pub fn has_ended(&self) -> bool {
        matches!(self.state, 'Z' | 'X') && self.threads <= 1
    }

    pub fn of(pid: u32) -> Option<Self> {
        Self::parse(&read_line(format!("/proc/{pid}/stat"))?)
    }
}

/// Converts clock ticks.
pub fn seconds(ticks: u64) -> f64 {
    ticks as f64 / rustix::param::clock_ticks_per_second() as f64
}

/// The value in a line `name: value`, as in `status` and `io`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

/// Like [`field`], for a number that a unit may follow.
pub fn number_field(text: &str, name: &str) -> Option<u64> {
    field(text, name)?.split(' ').next()?.parse().ok()
}

/// Bytes read and written, from the text of `/proc/PID/io`.
pub fn io_bytes(text: &str) -> Option<[u64; 2]> {
    Some([number_field(text, "rchar")?, number_field(text, "wchar")?])
}

/// The threads of a process. Empty if it has ended.
pub fn threads(pid: u32) -> Vec<u32> {
    let listing = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    listing.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The first thread, unless that has ended. Only a living one shows the process's program,
/// command and environment.
pub fn living_thread(pid: u32) -> u32 {
    let lives = |thread: &u32| Stat::of(*thread).is_some_and(|stat| stat.state != 'Z');
    Some(pid).filter(lives).or_else(|| threads(pid).into_iter().find(lives)).unwrap_or(pid)
}

/// A variable of the environment with which a process was started.
pub fn variable(pid: u32, name: &str) -> Option<String> {
    let all = std::fs::read(format!("/proc/{}/environ", living_thread(pid))).ok()?;
    let value = |entry: &[u8]| {
        String::from_utf8(entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.into()).ok()
    };
    all.split(|byte| *byte == 0).find_map(value)
}

/// The children of one thread. `None` if it has ended, or the kernel does not list children.
pub fn children(thread: u32) -> Option<Vec<u32>> {
    let list = read_line(format!("/proc/{thread}/task/{thread}/children"))?;
    Some(list.split(' ').filter_map(|pid| pid.parse().ok()).collect())
}

/// These processes, and all that descend from them.
pub fn with_descendants(mut pids: Vec<u32>) -> Vec<u32> {
    let mut next = 0;
    while let Some(&pid) = pids.get(next) {
        pids.extend(threads(pid).into_iter().filter_map(children).flatten());
        next += 1;
    }
    pids
}

/// The threads of a running program, and of all that descends from it or from its orphans. The
/// arguments are the fields of the SDK's `Program`.
pub fn threads_of_program(pid: u32, parent_thread: u32, strangers: &[u32]) -> Vec<u32> {
    let mut unvisited = children(parent_thread).unwrap_or_default();
    unvisited.push(pid);
    let mut known: std::collections::HashSet<u32> = strangers.iter().copied().collect();
    let mut found = Vec::new();
    while let Some(pid) = unvisited.pop() {
        if known.insert(pid) {
            let own = threads(pid);
            unvisited.extend(own.iter().filter_map(|thread| children(*thread)).flatten());
            found.extend(own);
        }
    }
    found
}

/// The CPU time of all threads that a process has had, without the rounding to clock ticks.
#[allow(unsafe_code)]
pub fn cpu_seconds(pid: u32) -> Option<f64> {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: each call only writes to the local variable that it is given.
    let known = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    known.then_some(time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9)
}

/// The process and its ancestors, the nearest first.
pub fn lineage(pid: u32) -> Vec<u32> {
    let parent = |pid: &u32| Stat::of(*pid).map(|stat| stat.parent).filter(|id| *id > 0);
    std::iter::successors(Some(pid), parent).take(256).collect()
}

/// `/proc` may hide other users' processes, and a signal does not.
pub fn is_gone(pid: u32) -> bool {
    let signal = rustix::process::Pid::from_raw(pid as i32).map(rustix::process::test_kill_process);
    signal == Some(Err(rustix::io::Errno::SRCH)) || Stat::of(pid).is_some_and(|it| it.has_ended())
}

/// Whether process ids here differ from those that a driver gives.
pub fn is_in_container(sysroot: &std::path::Path) -> bool {
    /// The kernel gives the outermost namespace of process ids this fixed number.
    const OUTERMOST: &str = "pid:[4026531836]";
    sysroot.join("proc/self/ns/pid").read_link().is_ok_and(|link| link.as_os_str() != OUTERMOST)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const AFTER_NAME: &str = ") S 7 9 9 0 -1 4194304 100 200 3 4 50 60 70 80 20 0 5 0 12345 \
        8192000 250 18446744073709551615 1 1 0 0 0 0 0 65536 0 0 0 0 17 31 0 0 0 0 0 0 0 0 0 0 0 0 0";

    #[test]
    fn this_process_is_read() {
        let stat = Stat::of(std::process::id()).unwrap();
        assert_eq!(stat.parent, std::os::unix::process::parent_id());
        assert!(threads(std::process::id()).contains(&std::process::id()));
        assert!(cpu_seconds(std::process::id()).unwrap() > 0.0);
    }

    proptest! {
        #[test]
        fn no_name_shifts_the_fields(name in "[ ()R0-9\n]{0,15}") {
            let stat = Stat::parse(&format!("9 ({name}{AFTER_NAME}")).unwrap();
            prop_assert_eq!(stat, Stat {
                name: stat.name,
                state: 'S', parent: 7, is_fork: false, major_faults: 7, children_minor_faults: 200,
                minor_faults: 100, user_ticks: 50, system_ticks: 60,
                children_user_ticks: 70, children_system_ticks: 80, threads: 5, start_ticks: 12345,
                virtual_bytes: 8192000, resident_pages: 250, ignores_sigchld: true, cpu: 31,
            });
        }

        #[test]
        fn a_cut_line_is_refused(length in 0..100usize) {
            prop_assert_eq!(Stat::parse(&format!("9 (a{}", &AFTER_NAME[..length])), None);
        }
    }
}
