//! The summary in a terminal: its size, and its last line.

use serde_json::json;

use super::*;

#[track_caller]
fn assert_fits(text: &str) {
    let widest = text.lines().map(|line| line.chars().count()).max().unwrap();
    assert!(text.lines().count() <= 40 && widest <= 100, "{text}");
}

#[test]
fn it_fits_one_screen_however_much_there_is_to_say() {
    let sandbox = Sandbox::new();
    let by_default = |words| {
        let mut command = sandbox.perfrig(words);
        command.env_remove("PERFRIG_FULL");
        command
    };
    let ran = by_default("run -o base -- sh -c").arg("sleep 0.6; sleep 0.1 | cat").expect(0);
    assert_fits(&ran.stderr);
    altered(&sandbox, ("base", "out"), |experiment| {
        let long = |start: String| start + &" and so on".repeat(40);
        experiment["notes"] = (0..20).map(|at| long(format!("note {at}"))).collect();
        experiment["unavailable"] = json!([{"what": "energy", "reason": "no sensor"}, {"what": "kernels", "reason": "they are timed elsewhere"}]);
        experiment["command"] = json!([long("./app".into())]);
        let item = |at| json!({"name": format!("item {at}"), "values": [1]});
        let table = |at| {
            let columns = json!([{"name": long("Time".into()), "kind": "total", "unit": "s"}]);
            json!({"name": format!("Table {at}"), "columns": columns, "items": ([0, 1, 2].map(item))})
        };
        experiment["passes"][0]["ranks"][0]["outcomes"][0]["breakdowns"] =
            (0..20).map(table).collect();
    });
    let text = by_default("report out").expect(0).stdout;
    assert_fits(&text);
    assert_has(&text, "they are timed elsewhere");
    assert_has(&text, "not measured: energy\n");
    for part in ["Where the time went", "Wall time", "\n  1. ", "\nNext: "] {
        assert_has(&text, part);
    }
    assert_has(&text, " more lines: perfrig report --full out\n");
    let full = by_default("report --full out").expect(0).stdout;
    for part in ["Table 19", "note 19", "Context switches"] {
        assert!(full.contains(part) && !text.contains(part), "{part}:\n{text}\n{full}");
    }
    assert!(!full.contains("more lines"), "{full}");
}

#[test]
fn a_run_of_two_milliseconds_says_which_figures_hold() {
    let sandbox = Sandbox::new();
    sandbox.run("run -o base -- true");
    altered(&sandbox, ("base", "out"), |experiment| {
        experiment["passes"][0]["ranks"][0]["wall_seconds"] = json!(0.002);
        set_column(experiment, "CPUTime", 0.0021);
    });
    assert_eq!(sandbox.report("out")["program"]["cores_used"], Value::Null);
    for form in ["text", "html"] {
        let shown = sandbox.run(&format!("report out --full --format {form}")).stdout;
        assert!(
            !shown.contains("Cores used") && !shown.contains("Next: perfrig doctor"),
            "{shown}"
        );
        assert_has(&shown, "Counts and bytes hold");
    }
}

#[test]
fn after_a_failure_next_is_not_that_of_a_finding_about_speed() {
    let sandbox = Sandbox::new();
    sandbox.perfrig("run -o base -- sh -c").arg("sleep 0.7; exit 3").expect(3);
    altered(&sandbox, ("base", "out"), |experiment| set_runnable(experiment, 0.0));
    let text = sandbox.run("report out").stdout;
    assert_has(&text, "1. The program mostly waits");
    assert!(text.ends_with("\nNext: out/reproduce.sh\n"), "{text}");
}

#[test]
fn commands_work_wherever_the_report_is_read() {
    let sandbox = with_faults(r#""$PERFRIG" instrument cc"#);
    sandbox.run("run -o base -- ./faults team 0.01");
    altered(&sandbox, ("base", "out"), |experiment| {
        let pass = &mut experiment["passes"][0];
        (pass["ranks"][0]["wall_seconds"], pass["call_paths"]["overhead_seconds"]) =
            (json!(2), json!(1));
    });
    let next = |report: Value| report["next_command"].as_str().unwrap().to_owned();
    let here = "perfrig run --strategy finetuned --from out -- ./faults team 0.01";
    assert_eq!(next(sandbox.report("out")), here);

    sandbox.sh(r#"mkdir far && ln -s "$PERFRIG" far/perfrig"#);
    let far = next(sandbox.sh("cd far && ./perfrig report ../out --format json").json());
    sandbox.shell(r#"cd far && PATH=$PWD:$PATH && eval "$0""#).arg(&far).expect(0);
    let page = sandbox.run("report out --format html").stdout;
    let start = sandbox.path(".").canonicalize().unwrap();
    let start = start.display();
    assert_has(
        &page,
        &format!("cd {start} &amp;&amp; perfrig run --strategy finetuned --from {start}/out "),
    );
}

#[test]
fn what_is_left_running_is_named_unless_it_is_mpis_daemon() {
    let sandbox = Sandbox::new();
    for (name, is_named) in [("orted", false), ("helper", true)] {
        // It ends with the pipe, which the shell closes after perfrig's end.
        let script = format!(
            r#"cp "$(command -v cat)" {name} && mkfifo in.{name} out.{name} && exec 3<>in.{name} &&
            "$PERFRIG" run --full -- sh -c './{name} <in.{name} >out.{name} 2>&- &
                echo ready >in.{name} | read word <out.{name}' 3>&- && true"#
        );
        let text = sandbox.sh(&script).stderr;
        assert_eq!(text.contains("of its processes running"), is_named, "{text}");
        assert_eq!(text.contains(&format!("running ({name})")), is_named, "{text}");
    }
}
