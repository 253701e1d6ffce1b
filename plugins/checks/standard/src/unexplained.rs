//! A large part of the run that is not computing, and that no other check accounts for.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Kind};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit, is_mpi_setup};
use perfrig_settings::format::percent;

use crate::group::Stake;
use crate::python::{is_python, is_up_to_library};
use crate::times::Times;
use crate::words::{in_call, name, place};

export_check!(Unexplained, "unexplained", "Much time with no known cause");

const LEAST_SHARE: Limit = Limit::share("largest kind of such time", 0.25);
/// Any program may need this much to start, and to touch its memory once.
const LEAST_SECONDS: Limit = Limit::new("in seconds", 0.3, "s");

/// Where the time goes, and what usually helps.
const KINDS: [(Kind, &str, &str); 5] = [
    (
        Kind::Kernel,
        "goes to system calls",
        "Make fewer and larger calls there; 'strace -cf' counts them.",
    ),
    (
        Kind::Memory,
        "goes to page faults and to mapping memory",
        "Keep memory and use it again instead of freeing it, touch less of it, or use huge pages.",
    ),
    (
        Kind::Mpi,
        "is spent inside MPI",
        "Look for ranks that come late to that call, and for many small messages.",
    ),
    (
        Kind::Openmp,
        "is spent waiting inside OpenMP",
        "Look for serial work between the regions, uneven loops, critical sections, and regions \
         too small for this many threads.",
    ),
    (
        Kind::Other,
        "could not be attributed to any work or wait",
        "See the caveats under 'Where the time went', and 'perfrig doctor'.",
    ),
];

fn finding(times: &Times, (kind, verb, advice): (Kind, &str, &str)) -> Option<Finding> {
    let entries = times.select(|entry| entry.activity.kind() == kind && !is_mpi_setup(entry));
    let setup = if kind == Kind::Mpi { times.evidence.mpi_setup_seconds() } else { 0.0 };
    let usual = entries.filter(is_up_to_library).seconds();
    let entries = entries.filter(|entry| !is_up_to_library(entry));
    let seconds = times.wall * times.account.share(kind) - setup - usual;
    let main = entries.main().filter(|main| main.seconds > 0.1 * seconds);
    let own = seconds * main.map_or(1.0, |main| times.own(main));
    let share = if kind == Kind::Other { seconds / times.wall } else { times.share(own) };
    // What is left of the waits of a badly starved team is uncertain.
    let is_slight = matches!(kind, Kind::Mpi | Kind::Openmp) && own < 0.1 * times.wall;
    if !LEAST_SHARE.is_reached_by(share) || is_slight || !LEAST_SECONDS.is_reached_by(seconds) {
        return None;
    }
    let mut text = "No check knows the cause.".to_owned();
    if let Some(main) = main.filter(|main| !main.place.program.is_empty()) {
        let (part, at) = (percent(main.seconds / times.wall), in_call(&main.place));
        text += &format!(" The largest part, {part} of the run, is {at}");
        if kind == Kind::Other && main.activity != Activity::Unknown {
            text += &format!(", {}", main.activity.in_words());
        }
        if !main.object.is_empty() {
            text += &format!(", on {}", name(&main.object));
        }
        text += &format!(".{}", times.line_hint([&main.place]));
    }
    if let Some(work) = times.hottest().filter(|_| matches!(kind, Kind::Mpi | Kind::Openmp)) {
        text += &format!(" The heaviest work is in {}.", place(work));
    }
    let is_script = main.is_some_and(|main| is_python(&main.place));
    let advice = match main.map(|main| main.activity) {
        Some(Activity::Paging) if is_script => {
            "Build fewer large lists, strings and buffers there: use a generator, or fill one again."
        }
        Some(Activity::OpenMp) if is_script => {
            "A library's threads wait between its calls. Make fewer and larger calls, or lower \
             OMP_NUM_THREADS."
        }
        Some(Activity::Ended) => "Divide the work more evenly among the ranks.",
        Some(Activity::Stopped) => "Find what stops it: a signal, job control or a debugger.",
        _ => advice,
    };
    let mut stake = Stake::default();
    stake.add(own, &entries);
    Some(times.finding(stake, format!("{} {verb}", times.of_run(seconds)), text, advice.into()))
}

struct Unexplained;

impl Check for Unexplained {
    // After a site's own checks, which may know the cause.
    const ORDER: u32 = 10_000;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        Ok(KINDS.into_iter().filter_map(|kind| finding(&times, kind)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planted::*;

    #[test]
    fn a_large_share_is_given_with_its_place_unless_it_starts_mpi() {
        let with = |activity, call: &str| {
            let mut lost = entry(activity, "load", 4, 40.0);
            lost.place.call = call.into();
            run([lost, entry(Computing, "step", 7, 60.0)])
        };
        let (share, words) = only(plugin, &with(SystemCall, "read"));
        assert!(share == 40.0 && words.contains("in read, called from load (solver.c:4)"));
        assert_eq!(only(plugin, &with(Mpi, "MPI_Recv")).0, 40.0);
        assert_eq!(findings(plugin, &with(Mpi, "MPI_Init")), []);
    }

    #[test]
    fn numpys_page_faults_and_the_end_of_mpi4py_are_usual() {
        let with = |activity, library, function| {
            let mut entry = native(library, function, 7, 60.0);
            entry.activity = activity;
            run([entry, native(NUMPY, "step", 7, 40.0)])
        };
        assert_eq!(findings(plugin, &with(Paging, NUMPY, "step")), []);
        assert_eq!(findings(plugin, &with(Mpi, "", "")), []);
        assert_eq!(only(plugin, &with(Mpi, "", "step")).0, 60.0);
        assert!(only(plugin, &with(Paging, "", "step")).1.contains("generator"));
    }
}
