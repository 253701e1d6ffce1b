//! `scorep`, and the links that take a compiler's place.

use super::*;

#[test]
fn one_cmake_line_covers_c_cpp_and_fortran() {
    if !have("gfortran") || !have("cmake") {
        return;
    }
    let sandbox = with_links();
    let project = "cmake_minimum_required(VERSION 3.18)\nproject(p C CXX Fortran)\n\
        add_library(leaf SHARED src/leaf.c)\nadd_executable(mixed src/mixed.F90 src/scoped.cpp)\n\
        target_link_libraries(mixed leaf)\nset_property(TARGET mixed PROPERTY LINKER_LANGUAGE Fortran)";
    sandbox.put("CMakeLists.txt", project);
    let lines = "SCOREP_WRAPPER=off cmake -B build -DCMAKE_C_COMPILER=scorep-gcc \
            -DCMAKE_CXX_COMPILER=scorep-g++ -DCMAKE_Fortran_COMPILER=scorep-gfortran >log &&
        SCOREP_WRAPPER_INSTRUMENTER_FLAGS='--user --thread=omp' cmake --build build >log &&
        SCOREP_EXPERIMENT_DIRECTORY=out build/mixed";
    let ran = script(&sandbox, lines).expect(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("T\n", ""));
    let tree = Tree::read(&sandbox, "out");
    for (path, visits) in [
        ("in Fortran/scoped/scope/fails()/thrown", 3),
        ("in Fortran/scoped/scope/leaf/in C", 3),
        ("MAIN__/by name/MEASUREMENT OFF", 1),
        ("scoped", 3),
    ] {
        assert_eq!(tree.visits_of(path), visits, "{path} in {:#?}", tree.paths());
    }
    assert_eq!(tree.region("in Fortran").role, "phase");
}

#[test]
fn a_wrapper_that_is_off_is_the_plain_compiler() {
    let sandbox = with_links();
    let lines =
        "SCOREP_WRAPPER=off scorep-gcc -O2 src/direct.c -o off && gcc -O2 src/direct.c -o plain &&
        cmp off plain && scorep-gcc --version | head -n 1";
    assert_has(&script(&sandbox, lines).expect(0).stdout, "gcc");
}

#[test]
fn without_user_the_macros_are_empty_and_without_compiler_only_they_are_left() {
    let sandbox = built(
        "--thread=pthread --mpp=none --nomemory --keep-files gcc -O2 -pthread src/regions.c -o plain",
    );
    measure(&sandbox, "-- ./plain nested", 0).1.assert_paths(
        "main=1 main/steps=1 main/steps/step=5 main/steps/step/work=5 main/steps/work=1",
    );
    sandbox.run("instrument --user --nocompiler gcc -O2 -pthread src/regions.c -o marked");
    measure(&sandbox, "-- ./marked nested", 0).1.assert_paths("phase=1 phase/solve=5");
}

#[test]
fn the_instrument_filter_holds_in_every_run_beside_the_runs_own() {
    let sandbox = with_links();
    put_filter(&sandbox, "built.filter", "step");
    put_filter(&sandbox, "run.filter", "steps");
    let lines = "export SCOREP_WRAPPER_INSTRUMENTER_FLAGS=--instrument-filter=built.filter
        scorep-gcc -O2 -pipe -c src/regions.c && scorep-gcc -pthread -Wl,--gc-sections regions.o -o app && rm built.filter";
    script(&sandbox, lines).expect(0);
    measure(&sandbox, "-- ./app nested", 0).1.assert_paths("main=1 main/steps=1 main/steps/work=6");
    measure(&sandbox, "--strategy finetuned --filter run.filter -- ./app nested", 0)
        .1
        .assert_paths("main=1 main/work=6");
}

#[test]
fn flags_that_cannot_be_met_are_named() {
    let sandbox = with_links();
    sandbox.put("bad.filter", "EXCLUDE x");
    for (line, status, message) in [
        ("scorep --thred=omp gcc src/direct.c", 2, "--thread"),
        ("scorep --thread=tbb gcc src/direct.c", 2, "pthread"),
        ("scorep --instrument-filter=bad.filter gcc src/direct.c", 2, "bad.filter, line 1"),
        ("scorep --user", 2, "COMPILER"),
        ("scorep no-such-cc src/direct.c", 127, "no-such-cc"),
        ("scorep-config --libs", 2, "no counterpart"),
        ("scorep --cuda --io=posix gcc src/direct.c", 0, "--io=posix has no effect"),
    ] {
        assert_has(&script(&sandbox, line).expect(status).stderr, message);
    }
    let shown =
        script(&sandbox, "scorep --user --dry-run gcc -E src/leaf.c -o never").expect(0).stdout;
    assert!(
        shown.contains("-DSCOREP_USER_ENABLE -E") && !sandbox.path("never").exists(),
        "{shown}"
    );
}

#[test]
fn the_headers_compile_without_warnings_and_without_a_cache() {
    let sandbox = with_links();
    for (compiler, source) in [
        ("gcc -std=c99", "leaf.c"),
        ("g++ -std=c++11", "scoped.cpp"),
        ("clang++", "scoped.cpp"),
        ("gfortran", "mixed.F90"),
    ] {
        for flag in
            ["--user", "--nouser"].into_iter().filter(|_| have(compiler.split(' ').next().unwrap()))
        {
            let strict = if compiler == "gfortran" { "-Wno-unused-variable" } else { "-pedantic" };
            let line =
                format!("scorep {flag} {compiler} -Wall -Wextra {strict} -Werror -c src/{source}");
            script(&sandbox, &line).env_remove("HOME").expect(0);
        }
    }
    let hooks = r#"cd "$0"/core/runtime/hooks && cc -fsyntax-only -Wall -Werror -I "$0"/sdk/marker/include user.c start.c"#;
    sandbox.sh(hooks);
}
