//! One stack of Python and native frames, in each version and by each way of reading it.

use super::stacks::Stacks;
use super::{Python, all, conda, scripts, system};
use crate::planted::{line_of, number, place};
use crate::support::*;

const UNREAD: &str = "[Python frames not read]";
/// The preloaded library reads the frames, with and without perf_event, or else followers do.
const WAYS: [&str; 3] = ["$RUN --", "./forbid $RUN --", "$RUN --set samples.preload=false --"];

fn with_helpers() -> Option<Sandbox> {
    scripts().inspect(|sandbox| {
        sandbox.sh(r#"cc -O1 -g -shared -fPIC -o relay.so relay.c
            cc -o forbid "$0"/tests/programs/calls/forbid.c"#);
    })
}

fn stacks(sandbox: &Sandbox, metric: &str) -> Stacks {
    Stacks::read(&sandbox.path("out"), metric)
}

#[track_caller]
fn assert_stages(sandbox: &Sandbox, python: &Python, way: &str) {
    python.measure(sandbox, &format!("{way} $PYTHON stages.py"));
    let (time, waits) = (stacks(sandbox, "time"), stacks(sandbox, "wait_time"));
    let context = format!("{python:?} by {way}\n{time}\n{waits}");
    let script = |function| place(sandbox, "stages.py", function);
    let (outer, relay) = (format!("{};{}", script("<module>"), script("outer")), "relay.c");
    let down_to_inner = [&outer, &place(sandbox, relay, "call_back"), "inner "];

    // A follower misses its moment more often on a busy machine.
    let (total, unread) = (time.seconds(&[]), time.seconds(&[UNREAD]));
    assert!(unread < if way == WAYS[2] { 0.6 } else { 0.03 } * total, "{context}");
    let below = time.seconds(&[&outer, ";call_back ", &place(sandbox, relay, "grind")]);
    let between = time.seconds(&[down_to_inner[0], down_to_inner[1], &script("inner")]);
    let constructor = time.seconds(&[&script("__init__")]);
    assert!([below, between, constructor].iter().all(|it| *it > 0.02), "{context}");
    assert!((0.55 - unread - 0.1..0.75).contains(&time.seconds(&[&outer])), "{context}");
    assert!((0.3 - unread - 0.1..0.4).contains(&constructor), "{context}");
    assert_eq!(time.seconds(&["inner "]), time.seconds(&down_to_inner), "{context}");
    assert_eq!(time.seconds(&["inner ", "grind"]) + time.seconds(&["_PyEval"]), 0.0, "{context}");
    let is_qualified = !["3.9", "3.10"].contains(&python.version.as_str());
    assert_eq!(time.seconds(&["Größe.__init__"]) > 0.0, is_qualified, "{context}");

    let sleep = format!("inner {}", line_of(sandbox, "stages.py", "sleep"));
    let asleep = waits.seconds(&[down_to_inner[0], down_to_inner[1], &sleep]);
    // The end of a wait is lost if it falls between two looks.
    assert!((0.1..0.45).contains(&asleep), "{context}");
}

#[test]
fn each_version_has_its_frames_in_their_true_order_while_it_computes_and_waits() {
    let Some(sandbox) = with_helpers() else { return };
    all().iter().for_each(|python| assert_stages(&sandbox, python, WAYS[0]));
}

#[test]
fn frames_are_read_without_perf_event_and_without_the_preloaded_library() {
    let Some(sandbox) = with_helpers() else { return };
    for python in [conda("3.9"), system(), conda("3.15")].into_iter().flatten() {
        WAYS[1..].iter().for_each(|way| assert_stages(&sandbox, &python, way));
    }
}

/// For `pairs.py`.
#[track_caller]
pub fn assert_no_mixed_stack(time: &Stacks, context: &str) {
    for (one, other) in [(1, 2), (2, 1)] {
        let [caller, callee] = ["caller", "callee"].map(|kind| format!("{kind}_{one} "));
        let foreign = [format!("callee_{other}"), format!("caller_{other}")];
        let mixed: f64 = foreign.iter().map(|it| time.seconds(&[&caller, it])).sum();
        let misnamed = time.seconds(&[&format!("{caller}(made_{other}.py")]);
        let orphans = time.seconds(&[&callee]) - time.seconds(&[&caller, &callee]);
        assert!(mixed == 0.0 && misnamed == 0.0 && orphans < 1e-9, "{context}\n{time}");
        assert!(time.seconds(&[&format!("{caller}(made_{one}.py")]) > 0.0, "{context}\n{time}");
    }
}

#[test]
fn a_stack_that_changes_all_the_time_is_never_shown_wrong() {
    let Some(sandbox) = with_helpers() else { return };
    for python in [conda("3.9"), system(), conda("3.14t"), conda("3.15")].into_iter().flatten() {
        for way in ["$RUN --", "$RUN --stack-rate 2000 --set samples.preload=false --"] {
            python.measure(&sandbox, &format!("{way} $PYTHON pairs.py 1"));
            assert_no_mixed_stack(&stacks(&sandbox, "time"), &format!("{python:?} by {way}"));
        }
    }
}

#[test]
fn a_virtual_environment_and_an_embedding_program_have_the_frames_too() {
    let Some((sandbox, python)) = with_helpers().zip(system()) else { return };
    python.measure(
        &sandbox,
        "$PYTHON -m venv --without-pip env && $RUN -- env/bin/python lines.py 20",
    );
    assert!(stacks(&sandbox, "time").seconds(&[&place(&sandbox, "lines.py", "pair_energy")]) > 0.0);

    if !needs("package python3-dev", have("/usr/bin/python3-config")) {
        return;
    }
    sandbox.sh(r#"config=/usr/bin/python3-config; set -e
        cc -O1 -g $($config --includes) -fPIC -c embed.c
        cc -o shared embed.o $($config --ldflags --embed)
        cc -no-pie -o static embed.o $($config --configdir)/libpython3.*[0-9].a -lm -lz -lexpat
        cc -shared -o late.so embed.o $($config --ldflags --embed)
        cc -g -o late late.c"#);
    for program in ["shared", "static", "late"] {
        let measured = python.measure(&sandbox, &format!("$RUN -- ./{program} embedded.py"));
        let time = stacks(&sandbox, "time");
        let read = time.seconds(&[]) - time.seconds(&[UNREAD]);
        let order = [
            "main (",
            ";run_script (",
            ";<module> (embedded.py:14);step (embedded.py:9);host_work (",
            ";grind (",
        ];
        assert!(time.seconds(&order) > 0.4 * read && read > 0.3, "{program}\n{time}");
        assert_eq!(time.seconds(&["_PyEval"]), 0.0, "{program}\n{time}");
        assert_has(&measured.ran.stderr, "grind (embed.c:");
    }
}

#[test]
fn a_version_that_is_not_known_gets_native_frames_and_a_line_that_says_so() {
    let Some((sandbox, python)) = scripts().zip(conda("3.15")) else { return };
    // Copies that claim to be other versions, with their library beside them.
    let prefix = python.path_for_user(&sandbox).ancestors().nth(2).unwrap().display().to_string();
    let original = std::fs::read(&python.path).unwrap();
    let place = {
        use object::{Object, ObjectSection, ObjectSymbol};
        let file = object::File::parse(&*original).unwrap();
        let symbol = file.dynamic_symbols().find(|it| it.name() == Ok("Py_Version")).unwrap();
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        (section.file_range().unwrap().0 + symbol.address() - section.address()) as usize
    };
    for (version, words) in
        [(0x0363_00f0_u32, "Python 3.99"), (0x030f_00a1, "a preview of Python 3.15")]
    {
        let mut bytes = original.clone();
        bytes[place..][..4].copy_from_slice(&version.to_ne_bytes());
        std::fs::write(sandbox.path("other"), bytes).unwrap();
        sandbox.sh("rm -f python3; install -m 755 other python3");
        let script = format!(
            "PYTHONHOME={prefix} LD_LIBRARY_PATH={prefix}/lib $RUN -- ./python3 team.py alone"
        );
        let measured = python.measure(&sandbox, &script);
        let summary = measured.ran.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(
            summary.matches(&format!("{words} has only native frames")).count(),
            1,
            "{summary}"
        );
        let time = stacks(&sandbox, "time");
        assert!(time.seconds(&["_PyEval_EvalFrameDefault"]) > 0.5, "{time}");
        assert!(time.0.iter().all(|stack| stack.python().count() == 0), "{time}");
    }
}

#[test]
fn the_option_leaves_the_interpreters_own_frames() {
    let Some((sandbox, python)) = scripts().zip(system()) else { return };
    python.measure(&sandbox, "$RUN --set samples.python=false -- $PYTHON team.py alone");
    let time = stacks(&sandbox, "time");
    assert!(
        time.seconds(&["_PyEval_EvalFrameDefault"]) > 0.5 && time.seconds(&[".py"]) == 0.0,
        "{time}"
    );
}

#[test]
fn every_view_tells_functions_of_one_name_apart_by_their_files() {
    let Some((sandbox, python)) = scripts().zip(system()) else { return };
    let step = "def step(count):\n    for a in range(count): a * a\n";
    sandbox.put("a.py", step);
    sandbox.put("b&c.py", format!("\n{step}"));
    let main = "import a, runpy; a.step(8000000); runpy.run_path('b&c.py')['step'](4000000)";
    sandbox.put("main.py", main);
    let measured = python
        .measure(&sandbox, "$RUN -- $PYTHON main.py && mv out old && $RUN -- $PYTHON main.py");
    let output = |words| sandbox.run(words).stdout;
    let by_line =
        [measured.ran.stderr.clone(), output("profile show out"), output("profile lines out")];
    let by_function = [
        measured.ran.stderr,
        output("compare old out"),
        output("profile dump out --format folded"),
    ];
    for (views, offset) in [(by_line, 1), (by_function, 0)] {
        for view in views {
            assert_has(&view, &format!("step (a.py:{})", 1 + offset));
            assert_has(&view, &format!("step (b&c.py:{})", 2 + offset));
        }
    }
    let code = crate::report::page_data(&sandbox.read("out/report.html"))["code"].take();
    let mut steps = code["functions"].as_array().unwrap().iter().filter(|it| it["name"] == "step");
    let file =
        |it: &serde_json::Value| code["files"][it["file"].as_u64().unwrap() as usize].to_string();
    assert!(steps.any(|it| file(it).ends_with("/a.py\"") && it["line"] == 1), "{code}");
    let anchor = sandbox.sh("tar xOf out/profile.cubex anchor.xml").stdout;
    assert_has(&anchor, r#"b&amp;c.py" begin="2""#);
    let libraries = sandbox.run("profile show out --libraries --format json").json();
    assert!(libraries["libraries"][0]["name"].as_str().unwrap().ends_with("/a.py"), "{libraries}");
}

#[test]
fn the_account_tells_bytecode_from_built_in_functions_and_from_imports() {
    let Some(sandbox) = scripts() else { return };
    let spin =
        "import time\nend = time.process_time() + 0.4\nwhile time.process_time() < end:\n    ";
    std::fs::create_dir(sandbox.path("site-packages")).unwrap();
    sandbox.put("site-packages/heavy.py", format!("{spin}[a * a for a in range(9999)]"));
    let parts = format!(
        "import sys; sys.path.append('site-packages')\nimport heavy\n\
         text = [str(a * 7919 % 100003) for a in range(100000)]\n\
         {spin}sorted(text)\n{spin}for a in range(9999): b = a * a % 7\n"
    );
    sandbox.put("parts.py", parts);
    for python in [conda("3.9"), system(), conda("3.15")].into_iter().flatten() {
        let measured = python.measure(&sandbox, "$RUN -- $PYTHON parts.py");
        let account = &sandbox.read_json("out/experiment.json")["passes"][0]["account"];
        for part in ["interpreted", "native", "imports"] {
            let seconds = number(&account["python"][part]);
            assert!((0.3..0.65).contains(&seconds), "{python:?}: {}", account["python"]);
        }
        assert_has(&measured.ran.stderr, "(parts.py:2), in import heavy");
        assert_has(&measured.ran.stderr, "(parts.py:7), in a built-in function");
    }
}
