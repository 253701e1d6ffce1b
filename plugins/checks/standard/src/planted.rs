//! Made-up runs for the checks' tests.

use perfrig_sdk::account::{Cause, Entry, PythonPart};
use perfrig_sdk::check::{Evidence, Finding};
use perfrig_sdk::testkit::{account_of, healthy_run, judge};
pub use perfrig_sdk::{account::Activity::*, testkit::entry};

/// One process on four CPUs.
pub fn run(entries: impl IntoIterator<Item = Entry>) -> Evidence {
    let mut evidence = healthy_run();
    evidence.nodes[0].tasks.truncate(1);
    (evidence.ranks, evidence.team) = (Some(1), None);
    evidence.account = Some(account_of(entries));
    evidence
}

pub fn findings(plugin: fn() -> perfrig_sdk::Plugin, evidence: &Evidence) -> Vec<Finding> {
    judge(plugin, evidence, &[]).unwrap().unwrap_or_default()
}

/// The share and all the words of the only finding.
#[track_caller]
pub fn only(plugin: fn() -> perfrig_sdk::Plugin, evidence: &Evidence) -> (f64, String) {
    let [finding] = &findings(plugin, evidence)[..] else { panic!("not just one finding") };
    let words = format!("{}. {} {}", finding.title, finding.evidence, finding.advice);
    ((100.0 * finding.share).round(), words)
}

/// As in a run with this many threads, which was all the time with some of them there.
pub fn among(threads: f64, mut entry: Entry) -> Entry {
    entry.thread_seconds = threads * entry.seconds;
    entry.elapsed_seconds = entry.thread_seconds.min(100.0);
    entry.spare_cpu_seconds = 0.75 * entry.elapsed_seconds;
    entry
}

/// Shares the wait out among these, by their seconds.
pub fn behind(mut entry: Entry, causes: &[&Entry]) -> Entry {
    let all: f64 = causes.iter().map(|cause| cause.seconds).sum();
    for other in causes {
        let mut cause = Cause::default();
        (cause.activity, cause.place) = (other.activity, other.place.clone());
        cause.thread_seconds = entry.thread_seconds * other.seconds / all;
        entry.causes.push(cause);
    }
    entry
}

/// The wait of a thread that does not count.
pub fn idle(mut entry: Entry) -> Entry {
    entry.seconds = 0.0;
    entry
}

/// Moves it into a program that came with the system.
pub fn installed(program: &str, mut entry: Entry) -> Entry {
    entry.place = Default::default();
    (entry.place.program, entry.place.is_installed) = (program.into(), true);
    entry
}

pub const NUMPY: &str = "_multiarray_umath.cpython-312-x86_64-linux-gnu.so";
pub const OPENBLAS: &str = "libscipy_openblas64_-32a4b2a6.so";

/// Moves it into `job.py`.
pub fn in_python(mut entry: Entry) -> Entry {
    (entry.place.program, entry.place.file) = ("python3".into(), "/src/job.py".into());
    entry.place.python = Some(PythonPart::Native);
    entry
}

pub fn bytecode(function: &str, line: u32, seconds: f64) -> Entry {
    let mut entry = in_python(entry(Computing, function, line, seconds));
    entry.place.python = Some(PythonPart::Interpreted);
    entry
}

pub fn native(library: &str, function: &str, line: u32, seconds: f64) -> Entry {
    let mut entry = in_python(entry(Computing, function, line, seconds));
    entry.place.library = library.into();
    entry
}

/// The work of a library's own thread.
pub fn helper(library: &str, seconds: f64) -> Entry {
    let mut entry = native(library, "thread_server", 0, seconds);
    (entry.place.file, entry.place.line, entry.place.is_installed) = (String::new(), None, true);
    entry
}
