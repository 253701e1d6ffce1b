//! Python programs, beside their plain runs and beside py-spy. `tests/run` installs what it needs.

use std::path::Path;

use crate::account::at_once;
use crate::python_stacks::Stacks;
use crate::timing::{Target, median, print, run};

const SCRIPTS: [&str; 3] = ["lines.py", "arrays.py", "graphs.py"];
const ROUNDS: usize = 5;
const COST_SECONDS: f64 = 10.0;
/// Then chance makes two shares differ by about a point.
const LINES_SECONDS: f64 = 60.0;

fn in_target(path: &str) -> String {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name(path).display().to_string()
}

/// A command that takes about so long.
fn command(script: &str, seconds: f64, directory: &Path) -> String {
    let scripts = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/programs/python");
    let start = format!("{} {scripts}/{script}", in_target("pythons/3.12/bin/python"));
    let [_, idle, busy] =
        [0, 0, 50].map(|rounds| run(&format!("{start} {rounds}"), directory).cpu_seconds);
    format!("{start} {}", (50.0 * seconds / (busy - idle)).ceil())
}

/// py-spy may find its child gone, and then fails after it has written its file.
fn spied(flags: &str, command: &str, directory: &Path) -> String {
    std::fs::write(directory.join("anyway.sh"), r#""$@"; test -s spied"#).unwrap();
    let py_spy = in_target("python-tools/bin/py-spy");
    format!("sh anyway.sh {py_spy} record --format raw --output spied {flags} -- {command}")
}

pub fn cost() {
    for script in SCRIPTS {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (directory, perfrig) = (directory.path(), env!("CARGO_BIN_EXE_perfrig"));
        let plain = command(script, COST_SECONDS, directory);
        let commands =
            [format!("{perfrig} run -- {plain}"), spied("--native", &plain, directory), plain];
        let rounds = Vec::from_iter((0..ROUNDS).map(|_| at_once(commands.clone(), directory)));
        let seconds = median(rounds.iter().map(|round| round[2]).collect());
        let [ours, its] =
            [0, 1].map(|at| seconds * median(rounds.iter().map(|it| it[at] / it[2]).collect()));
        print(&format!("{script}: CPU time, plain run"), "s", ours, seconds, Target::Ratio(1.02));
        print(&format!("{script}: CPU time, py-spy --native"), "s", ours, its, Target::Ratio(1.0));
    }
}

pub fn lines() {
    for script in SCRIPTS {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let directory = directory.path();
        let plain = command(script, LINES_SECONDS, directory);
        run(&format!("perfrig run -o out -- {plain}"), directory);
        run(&spied("--rate 100", &plain, directory), directory);
        let ours = Stacks::read(&directory.join("out"), "time");
        let (line, [ours, its]) =
            ours.largest_difference(&Stacks::of_py_spy(&directory.join("spied")));
        print(&format!("{script}: {line}, py-spy"), "%", ours, its, Target::Within(3.0));
    }
}
