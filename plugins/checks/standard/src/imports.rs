//! Python programs that spend their time in importing modules.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry, Kind, PythonPart};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{count, percent, quantity};

use crate::group::{Group, Stake};
use crate::python::is_python;
use crate::times::Times;
use crate::words::{is_own_code, name, place};

export_check!(Imports, "imports", "Slow imports in Python");

const LEAST_SHARE: Limit = Limit::share("time in imports", 0.3);
/// Any script that uses NumPy needs a few tenths of a second to start.
const LEAST_SECONDS: Limit = Limit::new("in seconds", 0.4, "s");
const MANY_STARTS: u64 = 5;
const MOST_LINES: usize = 3;

/// Importing mpi4py starts MPI, which no program can avoid.
fn is_import(entry: &Entry) -> bool {
    entry.place.python == Some(PythonPart::Imports)
        && !matches!(entry.activity, Activity::WaitingForCpu | Activity::Mpi)
}

/// As in `import scipy.stats in <module> (job.py:3)`.
fn statement(line: &Group) -> Option<String> {
    let named = line.filter(|entry| entry.place.call.starts_with("import "));
    let at = &named.main().or(line.main())?.place;
    let what = if at.call.starts_with("import ") { name(&at.call) } else { "the import".into() };
    Some(format!("{what} in {}", place(at)))
}

fn finding(times: &Times) -> Option<Finding> {
    let imports = times.select(is_import);
    let seconds = times.own_seconds(&imports);
    if !LEAST_SHARE.is_reached_by(times.share(seconds)) || !LEAST_SECONDS.is_reached_by(seconds) {
        return None;
    }
    let own = imports.filter(|entry| is_own_code(&entry.place));
    let mut lines = own.split_by(|Entry { place, .. }| (&place.file, place.line));
    lines.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
    lines.retain(|line| line.seconds() > 0.05 * imports.seconds());
    let program = &imports.main().filter(|_| imports.has_enough_samples())?.place.program;
    let started = times.account.programs.iter().find(|it| it.command == *program);
    let starts = started.map_or(1, |it| it.started) / times.ranks() as u64;
    let for_files = imports.sum(|it| if it.activity.kind() == Kind::Io { it.seconds } else { 0.0 });

    let (mut stake, mut text, mut advice) = (Stake::default(), Vec::new(), Vec::new());
    stake.add(seconds, &imports);
    let listed = Vec::from_iter(lines.iter().take(MOST_LINES).filter_map(|line| {
        Some(format!("{} takes {}", statement(line)?, percent(line.seconds() / times.wall)))
    }));
    text.extend((!listed.is_empty()).then(|| format!("Of the run, {}.", listed.join(", and "))));
    if starts >= MANY_STARTS {
        let each = quantity(imports.sum(|entry| entry.thread_seconds) / starts as f64, "s");
        let (program, starts) = (name(program), count(starts as f64));
        text.push(format!("{program} was started {starts} times, and imported for {each} each."));
        advice.push("Start Python once, and have it work through many items.".into());
        // The rest of each start has the same cause.
        stake.add(0.0, &times.select(|it| it.place.program == program && !is_own_work(it)));
    }
    if for_files > 0.4 * imports.seconds() {
        let share = percent(for_files / imports.seconds());
        text.push(format!("They wait for files for {share} of their time."));
        advice.push("Keep the environment on local storage, or in a container's image.".into());
    }
    advice.extend(lines.first().and_then(statement).map(|first| {
        format!(
            "Import less, beginning with {first}: take smaller modules, or import them only in the \
             functions that need them. 'python -X importtime' lists what they load."
        )
    }));
    let title = format!("Importing Python modules takes {}", times.of_run(imports.seconds()));
    // Without a remedy, it is an installed tool that runs once.
    (!advice.is_empty()).then(|| times.finding(stake, title, text.join(" "), advice.join(" ")))
}

fn is_own_work(Entry { activity, place, .. }: &Entry) -> bool {
    *activity == Activity::WaitingForCpu || is_python(place) && is_own_code(place)
}

struct Imports;

impl Check for Imports {
    const ORDER: u32 = 22;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let mut times = Times::of_python(evidence)?;
        // No GPU works meanwhile.
        times.most_saved = f64::INFINITY;
        Ok(Vec::from_iter(finding(&times)))
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::account::ProgramUse;

    use super::*;
    use crate::planted::*;

    fn import(activity: Activity, module: &str, line: u32, seconds: f64) -> Entry {
        let mut entry = in_python(entry(activity, "<module>", line, seconds));
        (entry.place.python, entry.place.call) =
            (Some(PythonPart::Imports), format!("import {module}"));
        entry
    }

    #[test]
    fn all_that_an_import_does_counts_for_its_line() {
        let with = |waiting| {
            let scipy = [import(Computing, "scipy", 3, 20.0), import(waiting, "scipy", 3, 40.0)];
            let rest = [import(Computing, "json", 2, 25.0), native(NUMPY, "main", 9, 15.0)];
            only(plugin, &run(scipy.into_iter().chain(rest)))
        };
        let (share, words) = with(Paging);
        assert!(share == 85.0 && !words.contains("storage"), "{share} {words}");
        assert!(words.contains("import scipy in <module> (job.py:3) takes 60%"), "{words}");
        assert!(with(FileMetadata).1.contains("local storage"));
    }

    #[test]
    fn an_installed_tool_is_a_fault_only_if_it_is_started_again_and_again() {
        let mut tool = import(Computing, "tool", 3, 100.0);
        tool.place.is_installed = true;
        let (mut evidence, mut program) = (run([tool]), ProgramUse::default());
        assert_eq!(findings(plugin, &evidence), []);
        (program.command, program.started) = ("python3".into(), 200);
        evidence.account.as_mut().unwrap().programs.push(program);
        let words = only(plugin, &evidence).1;
        assert!(words.contains("200 times") && words.contains("Start Python once"), "{words}");
    }

    #[test]
    fn a_short_start_and_that_of_mpi_are_healthy() {
        for (activity, start, work) in
            [(Computing, 0.3, 0.3), (Computing, 2.0, 8.0), (Mpi, 5.0, 1.0)]
        {
            let evidence = run([import(activity, "a", 1, start), native(NUMPY, "main", 9, work)]);
            assert_eq!(findings(plugin, &evidence), []);
        }
    }
}
