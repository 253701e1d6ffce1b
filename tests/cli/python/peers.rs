//! What perfrig reads, beside CPython's own headers and functions, and beside py-spy.

use std::collections::BTreeMap;

use super::stacks::Stacks;
use super::{Python, all, py_spy, scripts, system};
use crate::support::*;

fn minor(python: &Python) -> u8 {
    python.version.trim_end_matches('t').split_once('.').unwrap().1.parse().unwrap()
}

#[test]
fn the_offsets_are_those_of_each_versions_headers() {
    let Some(sandbox) = scripts() else { return };
    for python in all() {
        let ask = "import sysconfig; print(sysconfig.get_path('include'))";
        let folder = sandbox.command(&python.path).args(["-c", ask]).expect(0).stdout;
        let folder = std::path::Path::new(folder.trim());
        if !needs("package python3-dev", folder.join("Python.h").exists()) {
            continue;
        }
        let script = r#"cc -w -I "$0" -I "$0"/internal -o offsets offsets.c && ./offsets"#;
        let said = sandbox.shell(script).arg(folder).expect(0).stdout;
        let pairs = said.lines().map(|line| line.split_once(' ').unwrap());
        let expected = BTreeMap::from_iter(pairs.map(|(name, it)| (name, it.parse().unwrap())));
        let ours = BTreeMap::from_iter(perfrig_python::offsets_of(minor(&python)));
        assert_eq!(ours, expected, "{python:?}");
    }
}

#[test]
fn each_instruction_of_some_modules_has_the_line_that_cpython_gives() {
    let Some(sandbox) = scripts() else { return };
    for python in all() {
        let (said, mut count) =
            (sandbox.command(&python.path).arg("tables.py").expect(0).stdout, 0);
        for code in said.lines() {
            let mut words = code.split(' ');
            let (first, digits) =
                (words.next().unwrap().parse().unwrap(), &words.next().unwrap()[1..]);
            let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
            let table = Vec::from_iter((0..digits.len()).step_by(2).map(byte));
            // CPython gives none to an instruction that its compiler has added.
            let lines = (0..).step_by(2).zip(words.map(|line| line.parse::<i32>().unwrap()));
            for (offset, line) in lines.filter(|(_, line)| *line > 0) {
                let ours =
                    perfrig_python::line_at(minor(&python), table.iter().copied(), first, offset);
                assert_eq!(ours, Some(line as u32), "{python:?}, at {offset} after line {first}");
                count += 1;
            }
        }
        assert!(count > 10_000, "{python:?} has only {count} instructions");
    }
}

/// The benchmark has runs that are long enough for three points.
#[test]
fn the_shares_of_lines_are_near_those_of_py_spy() {
    let Some(((sandbox, python), py_spy)) = scripts().zip(system()).zip(py_spy()) else { return };
    if !may_trace() {
        return;
    }
    python.measure(&sandbox, "$RUN -- $PYTHON lines.py 250");
    let mut command = sandbox.command(py_spy);
    command.args("record --format raw --rate 250 --output spied --".split(' '));
    // Its status says nothing, since it may find its child gone.
    command.arg(&python.path).args(["lines.py", "250"]).output().unwrap();
    let (ours, its) =
        (Stacks::read(&sandbox.path("out"), "time"), Stacks::of_py_spy(&sandbox.path("spied")));
    let (line, [a, b]) = ours.largest_difference(&its);
    assert!((a - b).abs() < 12.0, "{line} has {a} here and {b} in py-spy");
}
