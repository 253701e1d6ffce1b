//! What stands between this user and the backend that counts through registers.

use perfrig_access::{Client, Fault, Refusal, SOCKET, obstacle};
use perfrig_experiment::Settings;
use perfrig_machine::read_line;

use super::{Check, State};
use crate::builtins::REGISTER_BACKEND;

/// It takes no counter, since another measurement may be running.
pub fn checks(settings: &Settings) -> Vec<Check> {
    let (sysroot, options) = (settings.sysroot.as_path(), settings.options.get(REGISTER_BACKEND));
    let socket = options.and_then(|it| it.optional("socket").ok()?);
    let daemon = Client::connect(&socket.unwrap_or_else(|| sysroot.join(&SOCKET[1..])));
    // The daemon sees files that only root may read.
    let fault = daemon.as_ref().map_or_else(|_| obstacle(sysroot), |daemon| daemon.obstacle);
    let failed = |state, Refusal { reason, remedy }| Check {
        remedy: Some(remedy).filter(|remedy| !remedy.is_empty()),
        ..Check::new(REGISTER_BACKEND, state, reason)
    };
    let kernel = fault.map(|fault| match fault {
        // Energy, APERF and MPERF need no write.
        Fault::Lockdown | Fault::WritesOff => failed(State::Partly, fault.refusal()),
        _ => failed(State::Unavailable, fault.refusal()),
    });
    let has_watchdog =
        read_line(sysroot.join("proc/sys/kernel/nmi_watchdog")).is_some_and(|it| it == "1");
    let watchdog = (has_watchdog && daemon.is_ok()).then(|| {
        let remedy = "an administrator can run: sysctl kernel.nmi_watchdog=0";
        failed(State::Partly, Refusal::new("the NMI watchdog takes a counter of each CPU", remedy))
    });
    let daemon = match daemon {
        Ok(_) => Check::new(REGISTER_BACKEND, State::Works, "perfrig-accessd serves you".into()),
        Err(refusal) => failed(State::Unavailable, refusal),
    };
    [kernel, Some(daemon), watchdog]
        .into_iter()
        .flatten()
        .filter(|_| cfg!(target_arch = "x86_64"))
        .collect()
}
