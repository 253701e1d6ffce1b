//! Ctrl-C during a step is meant for that step's command, and not for the guide.
#![allow(unsafe_code)]

extern "C" fn do_nothing(_: libc::c_int) {}

/// With a handler, since the commands would inherit an ignored signal.
pub fn survive() {
    // SAFETY: the handler touches nothing.
    unsafe { libc::signal(libc::SIGINT, do_nothing as *const () as libc::sighandler_t) };
}
