//! Slow loops, each beside the twin that has taken the advice. `tests/bench/loops.rs` has the gains.

use super::*;

const NATIVE: &str = if cfg!(target_arch = "x86_64") { "-march=native" } else { "-mcpu=native" };
/// Not vectorised by any release of either compiler.
const SCALAR: &str = "-O2 -fno-tree-vectorize";

fn with(compiler: &str, script: &str) -> Option<Sandbox> {
    let has_decoder = perfrig_symbols::loops::NATIVE.is_some();
    (needs("a decoder", has_decoder) && have(compiler)).then(|| built(script))?
}

/// `slow` has these flags, and `mended` has taken all advice.
fn kernels(compiler: &str, flags: &str) -> Option<Sandbox> {
    let rest = "-rdynamic kernels.c repeat.c -lm -ldl";
    let mended = format!("-O3 {NATIVE} -g -fno-math-errno -fopenmp-simd -DMENDED");
    with(
        compiler,
        &format!("{compiler} {flags} -o slow {rest} && {compiler} {mended} -o mended {rest}"),
    )
}

fn hottest(measured: &Measured) -> &Value {
    &measured.report["hot_code"]["loops"][0]
}

#[track_caller]
fn assert_vectorised(measured: &Measured) {
    measured.assert_healthy();
    let (bits, code) = (&hottest(measured)["vector_bits"], &measured.report["hot_code"]);
    assert!((128.0..=number(&code["cpu_vector_bits"])).contains(&number(bits)), "{code:#}");
}

#[test]
fn code_without_optimisation_is_named_with_its_file_and_flag() {
    for (compiler, flags, parts) in [
        ("gcc", "-g", ["kernels.c was compiled with no -O flag", "relax (kernels.c:"]),
        ("gcc", "-g -O2 -O0", ["kernels.c was compiled with -O0", "Compile kernels.c with -O2"]),
        ("clang", "-g", ["kernels.c keeps every variable in memory", "relax (kernels.c:"]),
        ("gcc", "", ["place is relax.", "build slow with -g"]),
    ] {
        let Some(sandbox) = kernels(compiler, flags) else { continue };
        measure(&sandbox, "$RUN ./slow relax 2048").assert_cause("unoptimised", &parts);
    }
}

#[test]
fn code_that_optimising_would_not_speed_up_is_left_alone() {
    let Some(sandbox) = kernels("gcc", "-g") else { return };
    for kernel in ["delay", "power"] {
        let measured = measure(&sandbox, &format!("$RUN ./slow {kernel} 2048"));
        assert!(!measured.faults().contains(&"unoptimised"), "{}", measured.ran.stderr);
    }
}

#[test]
fn a_scalar_loop_is_named_with_what_it_needs() {
    for compiler in ["gcc", "clang"] {
        let Some(sandbox) = kernels(compiler, &format!("{SCALAR} -g")) else { continue };
        for (kernel, advice) in
            [("relax", NATIVE), ("dot", "reduction"), ("lengths", "-fno-math-errno")]
        {
            let parts = [&place(&sandbox, "kernels.c", kernel), "Build kernels.c with -O3", advice];
            measure(&sandbox, &format!("$RUN ./slow {kernel} 2048"))
                .assert_cause("scalar_loop", &parts);
            assert_vectorised(&measure(&sandbox, &format!("$RUN ./mended {kernel} 2048")));
        }
    }
}

#[test]
fn without_debug_information_a_loop_has_its_function() {
    let Some(sandbox) = kernels("gcc", SCALAR) else { return };
    let measured = measure(&sandbox, "$RUN ./slow relax 2048");
    measured.assert_cause("scalar_loop", &["The loop in relax takes", "build slow with -g"]);
    assert_has(&measured.ran.stderr, "relax, scalar: it could use vectors");
    assert_has(&sandbox.run("profile loops out").stdout, "it could use vectors  [slow+0x");
    let json = sandbox.run("profile loops out --format json").stdout;
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), measured.report["hot_code"]);
    sandbox.run("run -o none --stack-rate 0 true");
    sandbox.says("profile loops none", 1, "no machine code was read");
}

#[test]
fn a_loop_that_vectors_cannot_help_has_its_reason_and_no_finding() {
    let Some(sandbox) = kernels("gcc", &format!("{SCALAR} -g")) else { return };
    for (command, obstacle) in [
        ("slow recurrence 2048", "dependence"),
        ("slow gather 2048", "indirect"),
        ("slow search 2048", "branch"),
        ("slow relax 4", "short"),
        ("mended overlap 2048", "remainder"),
    ] {
        let measured = measure(&sandbox, &format!("$RUN ./{command}"));
        measured.assert_healthy();
        let mut loops = measured.report["hot_code"]["loops"].as_array().unwrap().iter();
        let kernel = loops.find(|it| it["place"]["function"] != "main").unwrap();
        assert_eq!(kernel["obstacle"], obstacle, "{}", measured.ran.stderr);
    }
    // Setting up so much memory may be a finding of its own.
    let measured = measure(&sandbox, "$RUN ./slow stream 24000000");
    assert!(!measured.faults().contains(&"scalar_loop"), "{}", measured.ran.stderr);
    assert_eq!(hottest(&measured)["obstacle"], "memory");
}

#[test]
fn a_line_that_dominates_is_named_with_its_remedy() {
    for compiler in ["gcc", "clang"] {
        let Some(sandbox) = kernels(compiler, "-O2 -g") else { continue };
        for (case, function, advice) in [
            ("hash 2048", "bucket", "inlined in hash divides integers"),
            ("power 2048", "power", "calls pow"),
            ("columns 1048576", "columns", "Swap the two loops"),
        ] {
            let parts = [&place(&sandbox, "kernels.c", function), advice];
            measure(&sandbox, &format!("$RUN ./slow {case}")).assert_cause("hot_line", &parts);
            measure(&sandbox, &format!("$RUN ./mended {case}")).assert_healthy();
        }
    }
}

#[test]
fn fortran_loops_in_the_wrong_order_are_named_with_vectors_and_without_optimisation() {
    let builds = [("-O2", "vectors"), ("-O0", "plain"), ("-O2 -DMENDED", "mended")];
    let builds = builds.map(|(flags, name)| format!("gfortran -g {flags} order.F90 -o {name}"));
    let Some(sandbox) = with("gfortran", &builds.join(" && ")) else { return };
    let line = line_of(&sandbox, "order.F90", "order");
    measure(&sandbox, "$RUN ./vectors").assert_cause("hot_line", &["Swap the two loops", &line]);
    measure(&sandbox, "$RUN ./mended").assert_healthy();
    // Which of the two faults weighs more depends on the CPU, but either names the flag.
    assert_has(
        &measure(&sandbox, "$RUN ./plain").report["findings"].to_string(),
        "order.F90 with -O2",
    );
}

#[test]
fn advice_leaves_out_the_flags_that_the_build_has() {
    let Some(sandbox) = kernels("gcc", &format!("-O3 {NATIVE} -g")) else { return };
    let findings = measure(&sandbox, "$RUN ./slow power 2048").report["findings"].to_string();
    assert_has(&findings, "a build with -ffast-math, so");
}

#[test]
fn loops_in_cpp_and_fortran_are_found_too() {
    for (compiler, file, function) in [
        ("g++", "smooth.cpp", "smooth"),
        ("clang++", "smooth.cpp", "smooth"),
        ("gfortran", "heat.f90", "diffuse"),
    ] {
        let build = |flags, name| format!("{compiler} -g {flags} {file} -o {name}");
        let builds = [
            build("", "plain"),
            build(SCALAR, "scalar"),
            build(&format!("-O3 {NATIVE}"), "mended"),
        ];
        let Some(sandbox) = with(compiler, &builds.join(" && ")) else { continue };
        measure(&sandbox, "$RUN ./plain")
            .assert_cause("unoptimised", &[&format!("Compile {file} "), function]);
        let line = line_of(&sandbox, file, function);
        measure(&sandbox, "$RUN ./scalar").assert_cause("scalar_loop", &[function, &line]);
        assert_vectorised(&measure(&sandbox, "$RUN ./mended"));
    }
}

#[test]
fn a_loop_of_openmp_has_the_name_of_its_function() {
    for compiler in ["gcc", "clang"] {
        let Some(sandbox) = kernels(compiler, &format!("{SCALAR} -g -fopenmp")) else { continue };
        let measured = measure(&sandbox, "$RUN -t 2 ./slow team 65536");
        let (found, hot) = (&hottest(&measured)["place"], hottest(&measured));
        assert!(hot["obstacle"].is_null() && hot["float_bits"] == 64, "{hot:#}");
        let at = format!("{} (kernels.c:{})", found["function"].as_str().unwrap(), found["line"]);
        assert_eq!(at, place(&sandbox, "kernels.c", "team"));
        // On a busy machine, a team may do little but wait.
        if measured.seconds("compute") > 0.5 * measured.wall() {
            assert!(measured.faults().contains(&"scalar_loop"), "{}", measured.ran.stderr);
        }
    }
}

#[test]
fn an_extension_is_judged_unless_it_is_an_installed_package() {
    let Some(sandbox) = with("python3", "mkdir -p lib/site-packages") else { return };
    let run = |flags: &str| {
        sandbox.sh(&format!("cc {flags} -shared -fPIC -o libkernels.so kernels.c -lm"));
        measure(&sandbox, "$RUN python3 extension.py")
    };
    run(&format!("{SCALAR} -g"))
        .assert_cause("scalar_loop", &[&place(&sandbox, "kernels.c", "relax")]);
    assert_vectorised(&run(&format!("-O3 {NATIVE}")));
    run("").assert_cause("unoptimised", &["Compile libkernels.so", "place is relax."]);
    sandbox.sh("mv libkernels.so lib/site-packages && ln -s lib/site-packages/libkernels.so");
    measure(&sandbox, "$RUN python3 extension.py").assert_healthy();
}

#[test]
fn the_loops_of_all_ranks_are_one() {
    let Some(sandbox) = kernels("gcc", &format!("{SCALAR} -g")).filter(|_| have("mpirun.openmpi"))
    else {
        return;
    };
    let measured = measure(&sandbox, "$RUN -n 2 --launcher mpirun.openmpi ./slow relax 2048");
    assert!(measured.faults().contains(&"scalar_loop"), "{}", measured.ran.stderr);
    let loops = measured.report["hot_code"]["loops"].as_array().unwrap().iter();
    assert_eq!(loops.filter(|it| it["place"]["function"] == "relax").count(), 1);
    assert_near(number(&hottest(&measured)["seconds"]), measured.seconds("compute"), 0.15);
}

#[test]
fn counters_of_scalar_arithmetic_give_no_second_finding() {
    let Some(sandbox) = kernels("gcc", &format!("{SCALAR} -g")) else { return };
    measure(&sandbox, "$RUN ./slow relax 2048");
    let count = |kind: &str, raw: u64| serde_json::json!({"event": format!("FP_ARITH_INST_RETIRED_{kind}_DOUBLE"), "raw": raw, "scope": "task"});
    let group = serde_json::json!({"group": "FLOPS_DP", "backend": "x86-perf", "pass": 1, "rank": 0,
        "node": "n0", "caveats": [],
        "counts": [count("SCALAR", 5_000_000_000), count("256B_PACKED", 0)], "metrics": []});
    sandbox.put("out/counters.json", serde_json::json!({"format": 1, "groups": [group]}));
    assert_has(
        &sandbox.report("out")["checks"].to_string(),
        "what 'scalar_loop' found explains it",
    );
}
