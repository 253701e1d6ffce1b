//! Marked regions in `perfrig run`.

use serde_json::Value;

use crate::calls::{WithMpi, installed_mpis};
use crate::likwid::markers::build;
use crate::likwid::total;
use crate::support::*;

const TIMES: &str = "Marked regions";
const SOFTWARE: &str = "Marked regions, group SOFTWARE";

fn marked() -> Sandbox {
    let sandbox = Sandbox::new();
    build(&sandbox, "cc");
    sandbox
}

fn figure(report: &Value, breakdown: &str, region: &str, column: &str) -> f64 {
    let position = |list: &Value, name: &str| {
        let found = list.as_array().unwrap().iter().position(|entry| entry["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {list}"))
    };
    let table = &report["breakdowns"][position(&report["breakdowns"], breakdown)];
    let item = &table["items"][position(&table["items"], region)];
    item["values"][position(&table["columns"], column)].as_f64().unwrap()
}

#[test]
fn a_marked_program_gets_its_calls_and_times_unasked() {
    let sandbox = marked();
    let ran = sandbox.perfrig_unprivileged("run -o out ./marked threads").expect(0);
    assert_has(&ran.stderr, "Calls 3, Time ");
    let report = sandbox.report("out");
    assert_eq!(report["breakdowns"].as_array().unwrap().len(), 1);
    let [time, all] = ["Time", "Thread time"].map(|name| figure(&report, TIMES, "work", name));
    // Each thread ends before the next starts.
    assert_near(time, all, 1e-8);
    assert!(all < value(&report["program"]["wall_time"]), "{all}");
}

#[test]
fn programs_that_follow_each_other_add_their_times() {
    let sandbox = marked();
    sandbox.put("job", "./marked loop 9000000; ./marked loop 9000000");
    sandbox.run("run -m -g SOFTWARE -o out sh job");
    let report = sandbox.report("out");
    let [time, all] = ["Time", "Thread time"].map(|name| figure(&report, TIMES, "loop", name));
    assert_near(time, all, 1e-8);
    if may_count() {
        assert_near(figure(&report, SOFTWARE, "loop", "Runtime (RDTSC) [s]"), all, 1e-8);
    }
}

#[test]
fn counts_are_those_of_the_counters_command_even_after_a_kill() {
    if !may_count() {
        return;
    }
    let sandbox = marked();
    // Not in the order of their names, and the program switches to the second.
    let words = "-g page-faults -g SOFTWARE ./marked faults";
    sandbox.perfrig(&format!("counters -m -o out.json {words}")).expect(137);
    let ran = sandbox.perfrig(&format!("run -o out {words}")).expect(137);
    assert_has(&ran.stderr, "region unfinished was never stopped");
    let (report, sections) =
        (sandbox.report("out"), sandbox.read_json("out.json")["results"].take());
    assert_eq!(sections.as_array().unwrap().len(), 4);
    for section in sections.as_array().unwrap() {
        let region = section["region"].as_str().unwrap();
        let (breakdown, event) = match region {
            "later" => (SOFTWARE, "PAGE_FAULTS"),
            _ => ("Marked regions, group page-faults", "page-faults"),
        };
        // Sampling a first allocation touches some pages of the preloaded library's.
        assert_near(figure(&report, breakdown, region, event), total(section, event), 50.0);
        assert_eq!(
            section["columns"][0]["calls"].as_f64(),
            Some(figure(&report, TIMES, region, "Calls"))
        );
    }
}

#[test]
fn threads_and_ranks_add_up() {
    for mpi in installed_mpis().filter(|_| may_count()) {
        let sandbox = marked();
        let words = format!("run -o out -g SOFTWARE -n 2 --launcher mpirun.{mpi} ./marked threads");
        assert_has(&sandbox.perfrig(&words).with_mpi().expect(0).stderr, "2 ranks together");
        let report = sandbox.report("out");
        assert_eq!(figure(&report, TIMES, "work", "Calls"), 6.0);
        assert_near(figure(&report, SOFTWARE, "work", "PAGE_FAULTS"), 3630.0, 30.0);
    }
}

#[test]
fn only_a_marked_program_or_the_flag_brings_the_library() {
    let sandbox = marked();
    sandbox.put("job", "echo $LD_PRELOAD; ./marked loop 9");
    let run = |words: &str| sandbox.perfrig(words).env("LD_PRELOAD", "libm.so.6").expect(0);
    for words in ["run sh job", "run --without markers ./marked loop 9"] {
        let ran = run(words);
        assert!(!ran.stdout.contains("/proc") && !ran.stderr.contains(TIMES), "{words}");
    }
    let ran = run("run -m -o out sh job");
    assert!(ran.stdout.starts_with("/proc/") && ran.stdout.ends_with(":libm.so.6\n"));
    assert_eq!(figure(&sandbox.report("out"), TIMES, "loop", "Calls"), 1.0);
    assert_has(&sandbox.command("out/reproduce.sh").expect(0).stderr, TIMES);
    assert_has(&run("run -m true").stderr, "no marked region");
}

#[test]
fn each_way_to_mark_is_told_from_the_file() {
    if std::env::var_os("PERFRIG_MARKERS").is_some() {
        return drop(perfrig_marker::Region::enter(c"own"));
    }
    let sandbox = marked();
    let expect_region = |script: &str| {
        let ran = sandbox
            .shell(&format!(r#"{script} && "$PERFRIG" run ./a.out each_way_to_mark"#))
            .expect(0);
        assert_has(&ran.stderr, "Calls 1, Time ");
    };
    expect_region(&format!("ln -s '{}' a.out", std::env::current_exe().unwrap().display()));
    sandbox.put(
        "a.f90",
        "use perfrig_marker\ncall perfrig_region_start('a')\ncall perfrig_region_stop('a')\nend",
    );
    for level in ["-O0", "-O3 -flto -s"].into_iter().filter(|_| have("gfortran")) {
        expect_region(&format!("rm a.out; gfortran {level} include/perfrig_marker.f90 a.f90 -ldl"));
    }
    if have("likwid-topology") {
        let calls = "LIKWID_MARKER_START(\"a\"); LIKWID_MARKER_STOP(\"a\");";
        sandbox.put("a.c", format!("#include <likwid-marker.h>\nint main() {{ {calls} }}"));
        expect_region("rm a.out; cc -DLIKWID_PERFMON a.c -llikwid");
    }
}
