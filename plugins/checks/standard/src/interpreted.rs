//! Loops that Python's interpreter runs step by step.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry, Place, PythonPart};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::percent;

use crate::group::{Group, Stake, heaviest};
use crate::python::{is_interpreted, is_library_thread, threaded_library};
use crate::times::Times;
use crate::words::{is_own_code, name, place};

export_check!(Interpreted, "interpreted", "Hot loops in Python");

/// Any script needs some Python between its calls.
const LEAST_SHARE: Limit = Limit::share("time in the interpreter", 0.25);
const LEAST_SECONDS: Limit = Limit::new("in seconds", 0.4, "s");
/// Bytecode needs some 50 ns to make a call, and NumPy a microsecond to take it. So the calls of a
/// line that has this much of its time in its own bytecode are too short to do much work.
const LEAST_OWN_CODE: f64 = 0.02;
/// The same for a library's Python code, which needs far longer for each call that it makes.
const LEAST_LIBRARY_CODE: f64 = 0.3;
const MOST_OTHERS: usize = 2;

/// The interpreter's time, and that of the calls which are too short to make up for it.
fn slow_part(mut line: Group) -> Group {
    // Numba's compiler is written in Python, and runs at a function's first call.
    let is_compiler = |entry: &Entry| entry.place.library.contains("llvmlite");
    if line.entries().any(is_compiler) {
        let is_called = |it: &Entry| is_interpreted(&it.place) && !it.place.call.is_empty();
        line = line.filter(|entry| !is_compiler(entry) && !is_called(entry));
    }
    let interpreted = line.filter(|entry| is_interpreted(&entry.place));
    let own = interpreted.filter(|entry| entry.place.call.is_empty());
    let has =
        |part: &Group, least| part.has_enough_samples() && part.seconds() >= least * line.seconds();
    if !has(&own, LEAST_OWN_CODE) && !has(&interpreted, LEAST_LIBRARY_CODE) {
        return interpreted;
    }
    // One call of a BLAS or of a built-in function may outlast the loop that has made its input.
    let is_short = |at: &Place| !at.library.is_empty() && threaded_library(at).is_none();
    line.filter(|entry| is_interpreted(&entry.place) || is_short(&entry.place))
}

fn lines<'a>(group: &Group<'a>) -> Vec<Group<'a>> {
    group.split_by(|Entry { place, .. }| (&place.file, place.line))
}

fn heaviest_line<'a>(function: &Group<'a>) -> Option<Group<'a>> {
    heaviest(lines(function), Group::seconds)
}

/// What takes most of the function's time, and the remedy for that.
fn cause(function: &Group, at: &str) -> (String, String) {
    let native = function.filter(|entry| !is_interpreted(&entry.place));
    let inside = function.filter(|it| is_interpreted(&it.place) && !it.place.call.is_empty());
    let of_calls = inside.split_by(|entry| &entry.place.call);
    let call = heaviest(&of_calls, |call| call.seconds()).and_then(Group::main);
    let (all, called) = (function.seconds(), native.seconds() + inside.seconds());
    match call.map(|entry| name(&entry.place.call)) {
        Some(call) if inside.seconds() > 0.5 * all => (
            format!(" Most of that is in a library's Python code, above all in {call}."),
            format!(
                "Use a compiled library in place of {call} in {at}. If a loop calls it, call it \
                 once for a whole array or column."
            ),
        ),
        _ if called > 0.4 * all => (
            " It makes very many short calls into a library, which cost more than their work."
                .into(),
            format!(
                "Replace the loop in {at} with a few NumPy calls on whole arrays, or compile it \
                 with Numba or Cython."
            ),
        ),
        _ => (
            String::new(),
            format!(
                "If {at} computes with numbers, rewrite it with NumPy on whole arrays, or compile \
                 it with Numba. Otherwise do less for each item, or try Cython."
            ),
        ),
    }
}

/// One for all functions, since a loop and the functions that it calls are one cause.
fn finding(times: &Times) -> Option<Finding> {
    let own = times.select(|Entry { activity, place, .. }| {
        *activity == Activity::Computing
            && matches!(place.python, Some(PythonPart::Interpreted | PythonPart::Native))
            && is_own_code(place)
            && !is_library_thread(place)
    });
    let slow = lines(&own).into_iter().fold(Group::default(), |all, it| all.joined(&slow_part(it)));
    let seconds = slow.seconds();
    if !LEAST_SHARE.is_reached_by(times.share(seconds))
        || !LEAST_SECONDS.is_reached_by(seconds)
        || !slow.has_enough_samples()
    {
        return None;
    }
    let mut functions = slow.split_by(|Entry { place, .. }| (&place.file, &place.function));
    functions.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
    let (first, others) = functions.split_first()?;
    let line = heaviest_line(first)?;
    let hottest = &line.main()?.place;
    let (at, share) = (place(hottest), |group: &Group| percent(group.seconds() / times.wall));
    let mut text = format!(
        "The heaviest line is {at}, with {}. That function has {} in all.",
        times.of_run(line.seconds()),
        share(first),
    );
    let (remark, advice) = cause(first, &at);
    text += &remark;
    let others = others.iter().take(MOST_OTHERS).filter(|it| it.seconds() > 0.1 * seconds);
    let others = Vec::from_iter(others.filter_map(|function| {
        let at = place(&heaviest_line(function)?.main()?.place);
        Some(format!("{at} with {}", share(function)))
    }));
    if !others.is_empty() {
        text += &format!(" Then comes {}.", others.join(", and "));
    }
    let mut stake = Stake::default();
    stake.add(seconds, &slow);
    let title = format!("Interpreted Python loops take {}", times.of_run(seconds));
    Some(times.finding(stake, title, text, advice))
}

struct Interpreted;

impl Check for Interpreted {
    const ORDER: u32 = 49;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Times::of_python(evidence)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::plugin;
    use crate::planted::*;

    #[test]
    fn lines_and_functions_add_up_to_one_finding() {
        let (share, words) = only(
            plugin,
            &run([
                bytecode("energy", 8, 25.0),
                bytecode("energy", 9, 20.0),
                bytecode("distance", 3, 30.0),
                native(NUMPY, "energy", 12, 25.0),
            ]),
        );
        assert_eq!(share, 75.0);
        for part in ["has 45% in all", "If energy (job.py:8)", "distance (job.py:3) with 30%"] {
            assert!(words.contains(part), "{words}");
        }
    }

    #[test]
    fn short_calls_count_with_their_line_and_long_ones_do_not() {
        let with = |own| run([bytecode("step", 5, own), native(NUMPY, "step", 5, 100.0 - own)]);
        let (share, words) = only(plugin, &with(5.0));
        assert!(share == 100.0 && words.contains("very many short calls"), "{share} {words}");
        let solve = run([bytecode("step", 5, 10.0), native(OPENBLAS, "step", 5, 90.0)]);
        let mut wrapper = bytecode("step", 5, 10.0);
        wrapper.place.call = "cg".into();
        let json = run([bytecode("step", 5, 4.0), native("", "step", 5, 96.0)]);
        for healthy in [with(1.0), solve, json, run([wrapper, native(NUMPY, "step", 5, 90.0)])] {
            assert_eq!(findings(plugin, &healthy), []);
        }
    }

    #[test]
    fn a_librarys_python_code_is_not_for_numba() {
        let mut rows = bytecode("total", 7, 100.0);
        rows.place.call = "DataFrame.iterrows".into();
        let compiling = run([rows.clone(), native("libllvmlite.so", "total", 7, 50.0)]);
        assert_eq!(findings(plugin, &compiling), []);
        let words = only(plugin, &run([rows])).1;
        assert!(words.contains("in place of DataFrame.iterrows in total (job.py:7)"), "{words}");
        assert!(!words.contains("Numba"), "{words}");
    }

    #[test]
    fn glue_an_installed_tool_and_a_short_run_are_left_alone() {
        let mut tool = bytecode("resolve", 7, 100.0);
        tool.place.is_installed = true;
        let glue = run([bytecode("main", 4, 15.0), native(NUMPY, "main", 5, 85.0)]);
        let short = run([bytecode("main", 4, 0.3), entry(WaitingForCpu, "", 0, 0.6)]);
        for healthy in [glue, run([tool]), short] {
            assert_eq!(findings(plugin, &healthy), []);
        }
    }
}
