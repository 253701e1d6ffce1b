//! What stands between this user and the backend that counts through registers.

use perfrig_access::{Client, Fault, Refusal, SOCKET, obstacle};
use perfrig_experiment::Settings;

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
    let daemon = match daemon {
        Ok(_) => Check::new(REGISTER_BACKEND, State::Works, "perfrig-accessd serves you".into()),
        Err(refusal) => failed(State::Unavailable, refusal),
    };
    kernel.into_iter().chain([daemon]).filter(|_| cfg!(target_arch = "x86_64")).collect()
}
