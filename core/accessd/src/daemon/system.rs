//! Signals, privileges and inherited descriptors.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use rustix::process::{Resource, Rlimit, getegid, geteuid, getgid, getrlimit, getuid, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

/// Its flags would let any user choose the policy.
pub fn refuse_setuid() -> Result<(), String> {
    // SAFETY: it only reads this process's auxiliary vector.
    let has_gained_rights = unsafe { libc::getauxval(libc::AT_SECURE) } != 0 && !getuid().is_root();
    if has_gained_rights || getuid() != geteuid() || getgid() != getegid() {
        return Err(
            "it must not be setuid, setgid or have file capabilities; start it as root".into()
        );
    }
    Ok(())
}

/// Gives a descriptor that becomes readable on a signal that would have ended the daemon.
pub fn stop_signals() -> io::Result<OwnedFd> {
    use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    // SAFETY: the set is initialised before it is used, and a new descriptor is ours.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU] {
            libc::sigaddset(&mut set, signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
        match libc::signalfd(-1, &set, libc::SFD_CLOEXEC) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
}

/// The socket that systemd passes, by the convention of `sd_listen_fds`. Call it once.
pub fn passed_socket() -> Option<OwnedFd> {
    let is = |name, wanted: u32| std::env::var(name).is_ok_and(|value| value.parse() == Ok(wanted));
    // SAFETY: these variables say that descriptor 3 is open, and for this process to own.
    (is("LISTEN_PID", std::process::id()) && is("LISTEN_FDS", 1))
        .then(|| unsafe { OwnedFd::from_raw_fd(3) })
}

/// A client takes two descriptors, and a CPU one. Running out would keep `accept` failing.
pub fn allow_descriptors(clients: usize) -> Result<(), String> {
    // SAFETY: it takes no pointer.
    let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) }.max(1) as u64;
    let (needed, limit) = (2 * clients as u64 + cpus + 16, getrlimit(Resource::Nofile));
    let at_least = |limit: Option<u64>| limit.map(|files| files.max(needed));
    let raised = Rlimit { current: at_least(limit.current), maximum: at_least(limit.maximum) };
    setrlimit(Resource::Nofile, raised)
        .map_err(|_| format!("{clients} clients need {needed} open files; lower --clients"))
}

/// Keeps the one capability that the msr driver asks for, and no way to gain others.
pub fn drop_privileges() -> io::Result<()> {
    let kept = capabilities(None)?.permitted & CapabilitySet::SYS_RAWIO;
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?;
    Ok(rustix::thread::set_no_new_privs(true)?)
}
