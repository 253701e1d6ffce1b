//! `perfrig instrument` under build tools, and the kinds of file that it links.

use super::*;

fn assert_measures_calls(sandbox: &Sandbox, program: &str) {
    let (ran, tree) = measure(sandbox, &format!("-- {program} 20"), 0);
    assert_eq!(ran.stdout, "checksum eebb28fa74debda6\n");
    assert_eq!(tree.row("visits", "main/run_round/hash_block"), [2000.0]);
    assert!(tree.region("hash_block").file.ends_with("src/calls.c"));
    tree.assert_unqualified();
    assert!(tree.region("mix_leaf").is_throttled());
}

#[test]
fn common_ways_of_linking_work() {
    for compiler in compilers() {
        let strict = "-Wall -Werror -Wl,-z,now,-z,relro,-z,text,--gc-sections,--as-needed -ffunction-sections";
        let for_gcc = ["-flto", "-fno-plt -Wl,--no-relax", "-g -gz -gsplit-dwarf"]
            .into_iter()
            .filter(|_| compiler == "gcc");
        for flags in ["-fno-pie -no-pie", "-fpie -pie -gdwarf-4", strict].into_iter().chain(for_gcc)
        {
            let sandbox = built(&format!("{compiler} -O2 {flags} -x c src/calls.c -o calls"));
            assert_measures_calls(&sandbox, "./calls");
            assert_eq!(
                sandbox.shell("./calls 20; ls gmon.out").expect(2).stdout,
                "checksum eebb28fa74debda6\n"
            );
        }
    }
}

#[test]
fn it_works_as_cc_under_make() {
    for compiler in compilers() {
        let sandbox = with_sources();
        sandbox.put(
            "Makefile",
            "VPATH = src\nCFLAGS = -O2 -Werror\nLDFLAGS = -Werror\ncalls: calls.o",
        );
        let ran =
            sandbox.command("make").arg(format!("CC={PERFRIG} instrument {compiler}")).expect(0);
        assert_eq!(ran.stderr, "");
        assert_measures_calls(&sandbox, "./calls");
    }
}

#[test]
fn it_works_as_cmakes_launcher_with_a_shared_library() {
    let sandbox = with_sources();
    let project = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\n\
        add_library(work SHARED src/calls.c)\ntarget_compile_options(work PRIVATE -O2 -Dmain=start)\n\
        add_executable(calls main.c)\ntarget_link_libraries(calls work)";
    sandbox.put("CMakeLists.txt", project);
    sandbox.put(
        "main.c",
        "int start(int, char **);\nint main(int c, char **v) { return start(c, v); }",
    );
    let launchers = ["COMPILER", "LINKER"]
        .map(|role| format!("-DCMAKE_C_{role}_LAUNCHER={PERFRIG};instrument"));
    sandbox.command("cmake").args(["-B", "the build"]).args(launchers).expect(0);
    sandbox.sh("cmake --build 'the build' && ln -s 'the build/calls'");
    let (_, tree) = measure(&sandbox, "-- ./calls 20", 0);
    assert_eq!(tree.row("visits", "main/start/run_round/hash_block"), [2000.0]);
    assert!(tree.region("mix_leaf").is_throttled());
}

#[test]
fn libraries_that_come_and_go_keep_their_own_names() {
    for compiler in compilers() {
        let sandbox = built(&format!("{compiler} -O2 -pthread src/flow.c -o flow"));
        for name in ["one", "two"] {
            sandbox.run(&format!(
                "instrument {compiler} -O2 -shared -fPIC -DINNER={name} src/library.c -o {name}.so"
            ));
        }
        let libraries = "load ./one.so ./one.so ./two.so ./one.so";
        let (_, tree) = measure(&sandbox, &format!("-- ./flow {libraries}"), 0);
        tree.assert_paths("main=1 main/begin=4 main/entry=4 main/entry/one=3 main/entry/two=1");
        sandbox.sh("cc -O2 -pthread src/flow.c -o plain");
        let (_, tree) = measure(&sandbox, &format!("--exclude one -- ./plain {libraries}"), 0);
        tree.assert_paths("begin=4 entry=4 entry/two=1");
    }
}

#[test]
fn questions_and_errors_are_the_compilers_own() {
    let sandbox = with_sources();
    sandbox.put("broken.c", "int main( {");
    for arguments in
        ["--version", "-dumpmachine", "-E src/library.c", "-MM src/flow.c", "broken.c", ""]
    {
        let [ours, theirs] = [r#""$PERFRIG" instrument"#, ""]
            .map(|prefix| sandbox.shell(&format!("{prefix} gcc {arguments}")).output().unwrap());
        assert_eq!(ours, theirs, "{arguments}");
    }
    sandbox.says("instrument no-such-cc a.c", 127, "'no-such-cc'");
    sandbox.says("instrument true a.c", 2, "neither GCC nor Clang");
}

#[test]
fn response_files_and_a_home_that_cannot_be_written_work() {
    let sandbox = with_sources();
    sandbox.put("compile", "-O2 -c\r\n'src/calls.c'\r\n");
    let script = r#"export HOME=/proc/none; "$PERFRIG" instrument gcc @compile && "$PERFRIG" instrument gcc calls.o -o calls"#;
    assert_eq!(sandbox.shell(script).expect(0).stderr, "");
    assert_measures_calls(&sandbox, "./calls");
}

#[test]
fn what_cannot_be_named_or_measured_is_explained() {
    let sandbox = built("gcc -O2 -s src/calls.c -o stripped");
    let (_, tree) = measure(&sandbox, "-- ./stripped 1", 0);
    assert_has(tree.says("caveats"), "functions of stripped are shown by address");
    assert!(tree.paths()[0].starts_with("stripped+0x"));

    let ran = sandbox.run("instrument gcc -O2 -static src/calls.c -o static");
    assert_has(&ran.stderr, "a static program cannot be profiled");
    let ran = sandbox.run("run -- ./static 20");
    assert_eq!(ran.stdout, "checksum eebb28fa74debda6\n");
    assert_has(&ran.stderr, "instrumented, but could not load");
    sandbox.says("run -- true", 0, "no program built with 'perfrig instrument' ran");
}

#[test]
fn a_variable_from_another_node_is_ignored() {
    let sandbox = built("gcc -O2 src/calls.c -o calls");
    for setting in
        ["/proc/self/fd/0:12ab:/proc/self/fd/1:/proc/self/fd/2", "", ":", "/proc/self/exe:"]
    {
        let ran = sandbox.shell("./calls 20").env("PERFRIG_RUNTIME", setting).expect(0);
        assert_eq!((&*ran.stdout, &*ran.stderr), ("checksum eebb28fa74debda6\n", ""));
    }
}

#[test]
fn the_hooks_compile_without_warnings() {
    let mut compile = Sandbox::new().command("cc");
    compile
        .current_dir(checkout())
        .args(["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "core/runtime/hooks/hooks.c"])
        .expect(0);
}
