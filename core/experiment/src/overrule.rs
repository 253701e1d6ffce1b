//! Holds a strategy to what the user has chosen.

use perfrig_sdk::Pass;

use crate::Settings;

/// Gives what the user should know, as the ends of sentences about the strategy.
///
/// The numbers of processes and threads stay, since a strategy may go by the user's, as a sweep up
/// to `-t` does.
pub fn overrule(pass: &mut Pass, settings: &Settings, left_out: &[String]) -> Vec<&'static str> {
    let Settings { base, chosen, .. } = settings;
    let mut remarks = Vec::new();
    if chosen.interval && pass.interval != base.interval {
        pass.interval = base.interval;
        remarks.push("asks for another interval than yours, which stays");
    }
    let is_named =
        |group: &String| base.groups.iter().any(|named| named.eq_ignore_ascii_case(group));
    if chosen.groups && !pass.groups.iter().all(is_named) {
        pass.groups.clone_from(&base.groups);
        remarks.push("asks for other counter groups than those of -g, which stay");
    }
    pass.groups.retain(|group| chosen.groups || !left_out.contains(group));
    pass.sources.retain(|source| !chosen.without.contains(source));
    pass.throttle &= base.throttle;
    let missing = base.exclude.iter().filter(|name| !pass.exclude.contains(name));
    pass.exclude.extend(Vec::from_iter(missing.cloned()));
    if chosen.processes && pass.processes != base.processes {
        remarks.push("runs another number of processes than the one that you gave");
    }
    pass.threads = pass.threads.or(base.threads);
    let is_set_apart = pass.environment.contains_key("OMP_NUM_THREADS");
    if base.threads.is_some() && (pass.threads != base.threads || is_set_apart) {
        remarks.push("runs another number of threads than that of -t");
    }
    remarks
}
