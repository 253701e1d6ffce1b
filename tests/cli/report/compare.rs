//! `compare`, on real experiments whose times are then set, so that its arithmetic is known.

use serde_json::json;

use super::*;

fn timed(sandbox: &Sandbox, name: &str, seconds: f64) {
    altered(sandbox, ("base", name), |experiment| {
        experiment["passes"][0]["ranks"][0]["wall_seconds"] = json!(seconds);
        set_runnable(experiment, 0.0);
    });
}

#[track_caller]
fn cells<'a>(comparison: &'a Value, name: &str) -> &'a Value {
    let mut rows = comparison["comparisons"][0]["rows"].as_array().unwrap().iter();
    &rows.find(|row| row["name"] == name).unwrap_or_else(|| panic!("{comparison:#}"))["cells"]
}

#[test]
fn the_gate_fails_above_its_limit_and_never_passes_for_want_of_data() {
    let sandbox = Sandbox::new();
    sandbox.run("run -o base -- true");
    for (name, seconds) in [("old/1", 9.0), ("old/2", 10.0), ("old/3", 11.0), ("new", 10.6)] {
        timed(&sandbox, name, seconds);
    }
    let comparison = sandbox.run("compare old new --format json").json();
    let wall_time = cells(&comparison, "Wall time");
    assert_eq!((&wall_time[0]["mean"], &wall_time[0]["deviation"]), (&json!(10.0), &json!(1.0)));
    assert_near(wall_time[1]["change"].as_f64().unwrap(), 0.06, 1e-9);

    let ran = sandbox.perfrig("compare old new --fail-above 5%").expect(3);
    assert_has(&ran.stdout, "10.000 s ±10%");
    assert_has(&ran.stderr, "Wall time grew by 6.0% in new");
    sandbox.run("compare old new --fail-above 6.5%");
    sandbox.run("compare new old --fail-above 0%");
    sandbox.run("compare old new --fail-above 5% --fail-on peak-memory");

    altered(&sandbox, ("new", "failed"), |experiment| {
        experiment["passes"][0]["ranks"][0]["exit"] = json!({"code": 1})
    });
    altered(&sandbox, ("new", "disturbed"), |experiment| set_runnable(experiment, 1.0));
    let ran = sandbox.run("compare disturbed old --fail-above 5% --fail-on cpu-time");
    assert_has(&ran.stdout, "In disturbed, other work or a quota took the CPUs");
    for (words, status, message) in [
        ("disturbed old --fail-above 5%", 1, "use --fail-on cpu-time"),
        ("old new --fail-above 0.05", 2, "such as 5%"),
        ("old --fail-above 5%", 2, "two experiments"),
        ("old new --fail-above 5% --fail-on enrgy", 1, "no such row"),
        ("old failed --fail-above 5%", 1, "The program failed"),
        ("old absent", 1, "absent"),
    ] {
        sandbox.says(&format!("compare {words}"), status, message);
    }
    altered(&sandbox, ("new", "old/4"), |experiment| experiment["command"] = json!(["other"]));
    sandbox.says("compare old new", 1, "another command");
}

#[test]
fn a_sweep_gives_speed_up_and_efficiency() {
    let sandbox = Sandbox::new();
    sandbox.put("sweep.toml", "repetitions = 2\nsources = ['task']\n[sweep]\nthreads = [2, 8]");
    let ran = sandbox.run("run -o out --strategy custom --recipe sweep.toml -- true");
    assert_has(&ran.stderr, "Next: perfrig compare out\n");
    for (pass, seconds) in [(1, 11.0), (2, 4.0), (3, 13.0), (4, 4.0)] {
        let name = format!("out/passes/{pass}/experiment.json");
        let mut experiment = sandbox.read_json(&name);
        experiment["passes"][0]["ranks"][0]["wall_seconds"] = json!(seconds);
        sandbox.put(&name, experiment);
    }
    let comparison = sandbox.run("compare out --format json").json();
    let point = &comparison["scaling"][0]["points"][1];
    assert_eq!(
        [&point["label"], &point["speedup"], &point["efficiency"]],
        [&json!("threads=8"), &json!(3.0), &json!(0.75)]
    );

    let both = sandbox.run("compare out out --fail-above 0% --format json").json();
    assert_eq!(both["comparisons"][1]["label"], "threads=8");
    let apart = sandbox.run("compare out/passes/1 out/passes/2").stdout;
    assert_has(&apart, "2.75");
    assert_has(&sandbox.run("compare out --format html").stdout, "<td>3.00<td>75%");
}

#[test]
fn the_page_begins_with_what_changed_and_long_names_stay_apart() {
    let sandbox = Sandbox::new();
    let source = "template <class A, class B> struct a_grid_with_a_long_name_for_its_cells {
            static __attribute__((noinline)) void relax(long n) { for (volatile long i = 0; i < n; i = i + 1); }
        };
        struct a_policy_with_a_long_name_too {};
        template <class T> using grid = a_grid_with_a_long_name_for_its_cells<a_policy_with_a_long_name_too, T>;
        int main(int count, char **) { grid<float>::relax(1000); grid<double>::relax(count > 1 ? 3e7 : 1000); }";
    sandbox.put("a.cpp", source);
    sandbox.run("instrument c++ -O1 a.cpp -o a");
    for (name, words, seconds) in [("old", "", 10.0), ("<b>new", "<i>", 12.0)] {
        sandbox.run(&format!("run -o base -- ./a {words}"));
        timed(&sandbox, "timed", seconds);
        sandbox.sh(&format!("rm -r base && mv timed '{name}'"));
    }
    let text = sandbox.run("compare old <b>new").stdout;
    assert_has(&text, "  a_grid_with_a_long_name_for_its_cells<...>::relax(long) [1] ");
    let whole = |mark: &str| text.lines().find(|line| line.starts_with(mark)).unwrap();
    assert_has(whole("[1] "), "double>::relax(long)");
    assert_has(whole("[2] "), "float>::relax(long)");

    let page = sandbox.perfrig("compare old <b>new --format html --fail-above 5%").expect(3).stdout;
    let body = page.split_once("<main>").unwrap().1;
    assert_has(body, "&lt;b&gt;new takes 20% more time than old: 12.000 s against 10.000 s");
    assert!(["<b>new", "<i>", "src=", "href="].iter().all(|it| !body.contains(it)), "{body}");
    let (changed, others) = body.split_once("The other figures").unwrap();
    for (part, name) in [
        (changed, "Wall time"),
        (changed, "double&gt;::relax"),
        (others, "float&gt;::relax"),
        (others, "Written"),
    ] {
        assert_has(part, name);
    }
    assert_has(&sandbox.run("compare old old --format html").stdout, "No figure changed");
}

#[test]
fn the_function_that_changed_comes_first() {
    let sandbox = with_faults(r#""$PERFRIG" instrument cc"#);
    for (name, share) in [("short", 0.01), ("long", 0.5)] {
        sandbox.run(&format!("run -o {name}.0 -- ./faults team {share}"));
        altered(&sandbox, (&format!("{name}.0"), name), |experiment| set_runnable(experiment, 0.0));
    }
    let ran = sandbox.perfrig("compare short long --fail-above 50% --fail-on work").expect(3);
    assert_has(&ran.stdout, "Functions: own time\n  work ");
    assert_has(&ran.stdout, "long ran ./faults team 0.5");
    assert_has(&sandbox.run("compare long").stdout, "Functions: own time\n  work ");

    let ran = sandbox.run("run -o less --exclude work -- ./faults team 0.01");
    assert_has(&ran.stderr, "excluded functions count as their callers' own time");
    assert_has(&sandbox.run("compare short less").stdout, "different filters");
}
