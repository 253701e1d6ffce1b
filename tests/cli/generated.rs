//! Code that is compiled while the program runs, from `tests/programs/generated`.

use serde_json::Value;

use crate::planted::{Measured, as_user, measure, number};
use crate::python;
use crate::support::*;

const NAMELESS: &str = "[generated code]";
const JAVA_MAP: &str = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";

fn programs() -> Option<Sandbox> {
    (may_count() && needs("x86-64", cfg!(target_arch = "x86_64"))).then(|| {
        let sandbox = Sandbox::new();
        sandbox.sh(r#"cp "$0"/tests/programs/generated/* . && cc -O1 -o compiler compiler.c"#);
        sandbox
    })
}

/// A script that runs `command` after `first`, in which `$MAP` is the map of its process. That
/// map is removed afterwards.
fn with_map(first: &str, command: &str) -> String {
    let inner =
        format!("MAP=/tmp/perf-$$.map; echo $MAP >map; rm -f $MAP; {first}\nexec {command}");
    format!("$RUN -- sh -c '{inner}' && rm -f $(cat map)")
}

/// The call tree of the latest run.
struct Tree(Value);

impl Tree {
    fn of(sandbox: &Sandbox) -> Self {
        Self(sandbox.run("profile show out --metric time --format json").json())
    }

    fn lines(&self) -> &[Value] {
        self.0["lines"].as_array().unwrap()
    }

    fn callers<'a>(&'a self, line: &'a Value) -> impl Iterator<Item = &'a Value> {
        let parent = |line: &&Value| self.lines().iter().find(|it| it["id"] == line["parent"]);
        std::iter::successors(Some(line), parent).skip(1)
    }

    /// The inclusive time of a function, where all of `callers` are on its stack.
    fn seconds(&self, name: &str, callers: &[&str]) -> f64 {
        let is_below = |line, caller: &str| self.callers(line).any(|it| it["name"] == caller);
        let lines = self.lines().iter().filter(|it| it["name"] == name && !is_below(it, name));
        let lines = lines.filter(|line| callers.iter().all(|caller| is_below(line, caller)));
        lines.map(|line| number(&line["inclusive"])).sum()
    }

    /// Gives the share of the first.
    #[track_caller]
    fn assert_three_to_one(&self, names: [&str; 2], callers: &[&str]) -> f64 {
        let [heavy, light] = names.map(|name| self.seconds(name, callers));
        let all: f64 = names.iter().map(|name| self.seconds(name, &[])).sum();
        assert!(all > 0.3 && heavy + light > 0.9 * all, "{heavy} and {light} of {all}: {}", self.0);
        assert_near(heavy / (heavy + light), 0.75, 0.12);
        heavy / (heavy + light)
    }
}

/// With each run of spaces as one, since the summary wraps its lines.
fn summary(measured: &Measured) -> String {
    Vec::from_iter(measured.ran.stderr.split_whitespace()).join(" ")
}

/// The share of `heavy` beside `light`, by `perf report`.
fn share_by_perf(sandbox: &Sandbox, command: &str) -> f64 {
    let script = format!(
        "perf record -q -N -e cpu-clock:u -F 499 -o perf.data {command} >said
        perf report -i perf.data --stdio --sort symbol; rm /tmp/perf-$(cut -d' ' -f1 said).map"
    );
    let report = as_user(sandbox, &script).expect(0).stdout;
    let percent = |line: &str| line.split('%').next().unwrap().trim().parse::<f64>().unwrap();
    let share = |name| report.lines().filter(|it| it.contains(name)).map(percent).sum::<f64>();
    share("heavy") / (share("heavy") + share("light"))
}

#[test]
fn node_has_names_files_and_callers_and_agrees_with_perf() {
    let Some(sandbox) = programs().filter(|_| have("node") && have("perf")) else { return };
    // An inlined function would count as its caller.
    let node = "node --no-turbo-inlining --interpreted-frames-native-stack";
    let command = format!("{node} --perf-basic-prof work.js");
    let measured = measure(&sandbox, &with_map("", &command));
    let tree = Tree::of(&sandbox);
    let share = tree.assert_three_to_one(["heavy", "light"], &["main"]);
    assert_near(share, share_by_perf(&sandbox, &command), 0.12);
    assert!(tree.seconds("heavy", &["[unknown callers]"]) < 0.1, "{}", tree.0);
    assert_has(&summary(&measured), "heavy (work.js:2)");
    assert!(!summary(&measured).contains("has no names"), "{}", measured.ran.stderr);

    measure(&sandbox, &format!("$RUN -- {node} --perf-prof work.js"));
    Tree::of(&sandbox).assert_three_to_one(["heavy", "light"], &["main"]);
    let lines = sandbox.run("profile lines out").stdout;
    assert_has(lines.lines().nth(3).unwrap(), "heavy (work.js:4)");

    assert_has(&summary(&measure(&sandbox, "$RUN -- node work.js")), "give node --perf-basic-prof");
}

#[test]
fn java_has_the_names_that_it_writes_at_its_end_and_callers_only_with_frame_pointers() {
    let Some(sandbox) = programs().filter(|_| have("javac") && have("perf")) else { return };
    sandbox.sh("javac Work.java");
    let (java, names) =
        ("java -XX:-Inline -XX:-UsePerfData", ["Work.heavy(int)", "Work.light(int)"]);
    let command = format!("{java} {JAVA_MAP} -XX:+PreserveFramePointer Work");
    measure(&sandbox, &with_map("", &command));
    let share = Tree::of(&sandbox).assert_three_to_one(names, &["Interpreter", "JavaMain"]);
    assert_near(share, share_by_perf(&sandbox, &command), 0.12);

    let measured = measure(&sandbox, &with_map("", &format!("{java} {JAVA_MAP} Work")));
    Tree::of(&sandbox).assert_three_to_one(names, &["[unknown callers]"]);
    assert_has(&summary(&measured), "callers only with -XX:+PreserveFramePointer");

    assert_has(&summary(&measure(&sandbox, &format!("$RUN -- {java} Work"))), JAVA_MAP);
}

#[test]
fn stacks_go_through_pythons_stubs() {
    let Some(sandbox) = programs() else { return };
    for (version, option) in [("3.12", "perf"), ("3.14", "perf"), ("3.15", "perf_jit")] {
        let Some(python) = python::conda(version) else { continue };
        let script = with_map("", &format!("$PYTHON -X {option} work.py"));
        let pid = python.measure(&sandbox, &script).ran.stdout;
        sandbox.sh(&format!("rm -f /tmp/jit-{}.dump", pid.trim()));
        let tree = Tree::of(&sandbox);
        tree.assert_three_to_one(["heavy", "light"], &["both", "main", "bsearch"]);
        assert!(tree.seconds("heavy", &["[unknown callers]"]) < 0.1, "{}", tree.0);
        // The stubs add nothing to Python's own frames.
        let heavy = tree.lines().iter().filter(|line| line["name"] == "heavy");
        assert!(heavy.map(|it| tree.callers(it).next().unwrap()).all(|it| it["name"] == "both"));
    }
}

#[test]
fn numba_needs_no_setting() {
    let Some((sandbox, python)) = programs().zip(python::conda("3.12")) else { return };
    let import = sandbox.command(&python.path).args(["-c", "import numba"]).output().unwrap();
    if !needs("Python package numba", import.status.success()) {
        return;
    }
    let script = "NUMBA_ENABLE_PROFILING=$WITH_LINES $RUN -- $PYTHON work.py numba";
    for with_lines in [0, 1] {
        let measured = python.measure(&sandbox, &format!("WITH_LINES={with_lines}; {script}"));
        let place = ["both (work.py:25), in heavy", "heavy (work.py:13)"][with_lines];
        assert_has(&summary(&measured), place);
        assert_has(&measured.report.to_string(), r#""library":"generated code""#);
        let tree = Tree::of(&sandbox);
        tree.assert_three_to_one(["heavy", "light"], &["both", "bsearch"]);
        assert!(tree.seconds("heavy", &["[unknown callers]"]) < 0.1, "{}", tree.0);
        assert!(tree.seconds(NAMELESS, &[]) < 0.1, "{}", tree.0);
    }
}

/// Each function is expected with the seconds that it may have, at least and at most.
#[track_caller]
fn assert_times(sandbox: &Sandbox, expected: &[(&str, f64, f64)]) {
    let tree = Tree::of(sandbox);
    for (name, least, most) in expected {
        let seconds = tree.seconds(name, &[]);
        assert!((*least..=*most).contains(&seconds), "{name} has {seconds}: {}", tree.0);
    }
}

#[test]
fn a_reused_address_has_the_name_of_its_time() {
    let Some(sandbox) = programs() else { return };
    measure(&sandbox, &with_map("", r#"./compiler "load=the first" run load=second run run"#));
    assert_times(&sandbox, &[("the first", 0.15, 0.45), ("second", 0.5, 0.85)]);
    assert!(Tree::of(&sandbox).seconds("second", &["run", "main"]) > 0.3);

    // The file is written when both have run at one address, so only the moved one can be told.
    measure(&sandbox, "$RUN -- ./compiler dump load=first run load=second run move run");
    assert_times(&sandbox, &[("first", 0.0, 0.45), ("second", 0.3, 0.85)]);
    assert_has(&sandbox.run("profile lines out").stdout, "second (made.up:7)");

    measure(&sandbox, &with_map("", "./compiler late load=first run run load=second run run"));
    assert_times(&sandbox, &[("first", 0.0, 0.0), ("second", 0.2, 0.85), (NAMELESS, 0.7, 1.4)]);
}

#[test]
fn a_running_program_has_the_names_that_it_wrote_before() {
    let Some(sandbox) = programs() else { return };
    let script = format!(
        "./compiler load=earlier{} & pid=$!
        until grep -qs earlier /tmp/perf-$pid.map; do sleep 0.1; done; sleep 0.2
        $RUN --pid $pid --for 2s; status=$?; kill $pid; rm /tmp/perf-$pid.map; exit $status",
        " run".repeat(100)
    );
    as_user(&sandbox, &script).expect(0);
    assert_times(&sandbox, &[("earlier", 0.05, 2.5), (NAMELESS, 0.0, 0.0)]);
}

#[test]
fn a_child_has_the_names_from_before_its_fork() {
    let Some(sandbox) = programs() else { return };
    measure(&sandbox, &with_map("", "./compiler load=inherited run fork run run"));
    assert_times(&sandbox, &[("inherited", 1.0, 1.3)]);
}

#[test]
fn only_a_plain_map_of_the_process_itself_is_used() {
    let Some(sandbox) = programs() else { return };
    let write = "echo 70000000 20 planted >";
    let cases = [
        (format!("{write} $MAP; sleep 0.1"), "older than its process"),
        (format!("{write} real; touch -d tomorrow real; ln -s $PWD/real $MAP"), "not a plain file"),
        ("mkfifo $MAP".into(), "not a plain file"),
        (
            "truncate -s 2G $MAP; touch -d tomorrow $MAP".into(),
            "left off at 1 GiB); some time is under",
        ),
    ];
    let command = "./compiler load= run";
    measure(&sandbox, &with_map(&format!("{write} $MAP; touch -d tomorrow $MAP"), command));
    assert_times(&sandbox, &[("planted", 0.3, 0.45)]);
    for (first, why) in cases {
        assert_has(&summary(&measure(&sandbox, &with_map(&first, command))), why);
        assert_times(&sandbox, &[("planted", 0.0, 0.0), (NAMELESS, 0.3, 0.45)]);
    }
    if needs("root", is_root()) {
        let first = format!("{write} $MAP; touch -d tomorrow $MAP; chown {NOBODY} $MAP");
        let script =
            format!(r#"rm -r out; RUN="$PERFRIG run -o out"; {}"#, with_map(&first, command));
        sandbox.sh(&script);
        assert_times(&sandbox, &[("planted", 0.0, 0.0), (NAMELESS, 0.3, 0.45)]);
    }
}

#[test]
fn a_map_is_found_in_a_container_that_has_ended() {
    let Some(sandbox) = programs() else { return };
    let unshare = if is_root() { "unshare -mpf" } else { "unshare -rmpf" };
    let container =
        |command| format!("{unshare} sh -c 'mount -t tmpfs none /tmp && exec {command}'");
    if needs("a mount namespace", sandbox.shell(&container("true")).status().unwrap().success()) {
        let command = container("./compiler late load=inside run");
        sandbox.sh(&format!(r#""$PERFRIG" run -o out -- {command}"#));
        assert!(Tree::of(&sandbox).seconds("inside", &[]) > 0.3);
    }
}
