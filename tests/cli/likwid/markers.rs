//! Marked programs in each language, and pinning.

use super::{cells, total};
use crate::support::*;

const MARKED: &str = r#"-O1 -DLIKWID_PERFMON -pthread -o marked "$0"/tests/programs/marked.c"#;

/// Makes `./marked` with perfrig's own headers.
pub fn build(sandbox: &Sandbox, compiler: &str) {
    sandbox.run("counters --write-headers include");
    sandbox.sh(&format!("{compiler} {MARKED} -Iinclude -ldl"));
}

fn check_faults(sandbox: &Sandbox) {
    let ran = sandbox
        .perfrig("counters -m -g SOFTWARE -g page-faults -o out.json ./marked faults")
        .expect(137);
    let results = &sandbox.read_json("out.json")["results"];
    let expected = [("=inner, \"x\"", 2, 2000.0), ("outer", 1, 2000.0), ("child", 1, 400.0)];
    for (at, (name, calls, faults)) in expected.into_iter().enumerate() {
        assert_eq!(
            (&results[at]["region"], &results[at]["columns"][0]["calls"]),
            (&name.into(), &calls.into())
        );
        assert_near(total(&results[at], "PAGE_FAULTS"), faults + 10.0, 10.0);
    }
    assert_eq!(ran.stdout, format!("4 {} 1\n", total(&results[1], "PAGE_FAULTS")));
    assert_near(total(&results[3], "page-faults"), 710.0, 10.0);
    assert_has(&ran.stderr, "region unfinished was never stopped");
}

#[test]
fn nested_regions_survive_a_kill() {
    let Some(sandbox) = may_count().then(Sandbox::new) else { return };
    build(&sandbox, "cc");
    check_faults(&sandbox);
    let csv = sandbox.perfrig("counters -m -O -g SOFTWARE ./marked faults").expect(137).stdout;
    assert_has(
        &csv,
        "TABLE,\"Region =inner, \"\"x\"\"\",Group 1 Raw,SOFTWARE,4\nRegion Info,HWThread",
    );
    assert_eq!(sandbox.command("./marked").arg("threads").expect(0).stderr, "");
    sandbox.says("counters -m -g SOFTWARE true", 0, "no marked region");
}

#[test]
fn programs_built_against_likwid_need_no_rebuilding() {
    if !may_count() || !have("likwid-topology") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("cc {MARKED} -llikwid"));
    check_faults(&sandbox);
    if have("gfortran") {
        let calls = "call likwid_markerInit()\ncall likwid_markerStartRegion('old  ')\ncall likwid_markerStopRegion('old')";
        sandbox.put("old.f90", format!("use likwid\n{calls}\nend"));
        let script = r#"gfortran -I/usr/include old.f90 -llikwid && "$PERFRIG" counters -m -g SOFTWARE ./a.out"#;
        assert_has(&sandbox.sh(script).stdout, "Region old, Group 1: SOFTWARE");
    }
}

#[test]
fn cpp_and_fortran_need_no_library() {
    let sandbox = Sandbox::new();
    sandbox.run("counters --write-headers .");
    sandbox
        .put("a.cpp", "#include \"perfrig-marker.h\"\nint main() { perfrig::Region it(\"new\"); }");
    sandbox.put("a.f90", "use perfrig_marker\ncall perfrig_region_start('new ')\ncall perfrig_region_stop('new')\nend");
    for (compiler, files) in
        [("c++", "-Wall -Werror a.cpp"), ("gfortran", "perfrig_marker.f90 a.f90")]
    {
        if have(compiler) {
            let script = format!(
                r#"{compiler} {files} -ldl && ./a.out && "$PERFRIG" counters -m -g SOFTWARE ./a.out"#
            );
            assert_has(&sandbox.sh(&script).stdout, "Region new, Group 1: SOFTWARE");
        }
    }
}

/// The test runs itself under perfrig.
#[test]
fn rust_marks_regions() {
    if std::env::var_os("PERFRIG_MARKERS").is_some() {
        return drop(perfrig_marker::Region::enter(c"rust"));
    }
    let mut command = Sandbox::new().perfrig("counters -m -g SOFTWARE");
    command.current_dir("/").arg(std::env::current_exe().unwrap()).arg("rust_marks_regions");
    assert_has(&command.expect(0).stdout, "Region rust, Group 1: SOFTWARE");
}

#[test]
fn each_thread_gets_its_cpu_and_its_column() {
    let allowed: Vec<u32> = perfrig_machine::cpus::allowed(0).unwrap().into_iter().collect();
    let [a, b, ..] = allowed[..] else { return skip("CPUs to pin two threads") };
    let sandbox = Sandbox::new();
    build(&sandbox, "cc");
    let run =
        |words: String| sandbox.perfrig(&words).env("LIKWID_IGNORE_CPUSET", "1").expect(0).stdout;
    assert_eq!(run(format!("pin -c {b},{a} ./marked threads")), format!("{b}/1 {a}/1 {a}/1 "));
    assert!(
        run(format!("pin -c {b},{a} -s 0x1 ./marked threads")).ends_with(&format!("/2 {a}/1 "))
    );
    let narrowed =
        run(format!("pin -V 1 -c {a},{b} taskset -c {b} grep Cpus_allowed_list /proc/self/status"));
    assert_eq!(narrowed, format!("Cpus_allowed_list:\t{b}\n"));
    let openmp = "#include <omp.h>\n#include <stdio.h>\nint sched_getcpu(void);\nint main() { int on[9];\n\
        #pragma omp parallel\non[omp_get_thread_num()] = sched_getcpu();\n\
        printf(\"%d %d %d\", omp_get_max_threads(), on[0], on[1]); }";
    sandbox.put("omp.c", openmp);
    sandbox.sh("cc -fopenmp omp.c");
    assert_eq!(run(format!("pin -c {b},{a} ./a.out")), format!("2 {b} {a}"));
    if may_count() {
        run(format!("counters -C {a},{b} -m -g SOFTWARE -o out.json ./marked threads"));
        let work = &sandbox.read_json("out.json")["results"][0];
        assert_eq!(work["columns"][2]["name"], format!("HWThread {b}.2"));
        for (cell, pages) in cells(work, "PAGE_FAULTS").iter().zip([300.0, 600.0, 900.0]) {
            assert_near(value(cell), pages + 10.0, 10.0);
        }
    }
}

#[test]
fn many_threads_leave_the_program_its_descriptors() {
    let Some(sandbox) = may_count().then(Sandbox::new) else { return };
    let source = "#include <likwid-marker.h>\n#include <stdio.h>\nint main() {\n\
        #pragma omp parallel num_threads(256)\n{ LIKWID_MARKER_START(\"r\"); LIKWID_MARKER_STOP(\"r\"); }\n\
        return !fopen(\"many.c\", \"r\"); }";
    sandbox.put("many.c", source);
    let script = r#""$PERFRIG" counters --write-headers . && cc -fopenmp -I. -DLIKWID_PERFMON many.c &&
        ulimit -n 1024 && "$PERFRIG" counters -m -g SOFTWARE -g page-faults -o out.json ./a.out"#;
    assert_has(&sandbox.sh(script).stderr, "had no region");
    let region = &sandbox.read_json("out.json")["results"][0];
    let counted = cells(region, "PAGE_FAULTS").iter().filter(|cell| cell["value"].is_number());
    assert_eq!(counted.count(), 256);
}
