//! Two system calls that the C library has no functions for.
#![allow(unsafe_code)]

/// An address in glibc's record of a thread. The kernel knows one, for the thread's robust mutexes.
pub fn thread_record(tid: u32) -> Option<u64> {
    let (mut list, mut size) = (0usize, 0usize);
    // SAFETY: the kernel writes one word to each pointer.
    let result =
        unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut list, &raw mut size) };
    (result == 0 && list != 0).then_some(list as u64)
}

/// From Linux 6.12 on, a thread that wakes takes the CPU at once if its turns are the shorter ones.
pub fn ask_for_short_turns() {
    const SHORTEST_TURN: u64 = 100_000;
    let size = size_of::<libc::sched_attr>();
    // SAFETY: it has only numbers, and the kernel is told its size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = SHORTEST_TURN;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
