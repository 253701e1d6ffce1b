//! Call paths on ARM and POWER, where GCC hooks before inlining.

use std::process::Command;

use super::{target_directory, without_test_variables};
use crate::calls::{Tree, with_sources};
use crate::support::*;

const CANNOT_CROSS_BUILD: i32 = 69;

/// The guests have no compiler. So a stand-in shows what perfrig would ask of one, and the
/// programs are built here with the same flags.
const FLAGS: &str = "-finstrument-functions \
    -finstrument-functions-exclude-file-list=/usr/include/,/include/c++/,/lib/gcc/ \
    -fno-optimize-sibling-calls -fno-defer-pop -g1";

const SCRIPT: &str = r#"cd /tmp
printf '#!/bin/sh\n[ "$1" = -v ] && echo gcc version 12.2.0 || echo "$@"\n' > gcc; chmod +x gcc
/mnt/perfrig instrument ./gcc -c a.c
/mnt/calls 20
measure() {
    name=$1; shift
    /mnt/perfrig run -q -o $name "$@" > /dev/null
    echo "---- $name"; base64 $name/profile.cubex
}
measure exact --no-throttle -- /mnt/calls 1
measure throttled -- /mnt/calls 20
measure longjmp -- /mnt/flow longjmp
measure fork -- /mnt/flow fork 2
measure segv -- /mnt/flow end segv
measure openmp -- /mnt/openmp others
: > none
measure branches --strategy detailed --filter none --exclude mix_leaf,clamp_leaf,rotl,fold,fib -g BRANCH -- /mnt/calls 1
/mnt/perfrig report branches | grep -q CPI || exit 1
measure sampled --stack-rate 199 -- /mnt/hot"#;

fn measure_in_guest(target: &str, guest: &str) {
    let mut build = without_test_variables(Command::new(checkout().join("tests/rigs/cross-build")));
    let built = Ran::from(build.args([target, "--message-format=json"]).output().unwrap());
    if built.status == Some(CANNOT_CROSS_BUILD) {
        return skip(built.stderr.trim());
    }
    assert_eq!(built.status, Some(0), "{}", built.stderr);
    let messages =
        built.stdout.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let mut outputs = messages.filter_map(|message| message["out_dir"].as_str().map(String::from));
    let hooks = outputs.find(|it| it.contains("/perfrig-runtime-")).unwrap() + "/hooks.o";

    let sandbox = with_sources();
    sandbox.put("guest/script", SCRIPT);
    let binary = target_directory().join(format!("cross/{target}-unknown-linux-gnu/debug/perfrig"));
    sandbox
        .command(format!("{target}-linux-gnu-strip"))
        .args(["-o", "guest/perfrig"])
        .arg(binary)
        .expect(0);
    let compiler = format!("{target}-linux-gnu-gcc");
    for program in ["calls", "flow", "openmp"] {
        let words = format!(
            "{FLAGS} -O2 -fopenmp -Wl,--as-needed,-rpath,/mnt src/{program}.c -o guest/{program}"
        );
        sandbox.command(&compiler).args(words.split(' ')).arg(&hooks).expect(0);
    }
    sandbox
        .command(&compiler)
        .args("-O2 -fomit-frame-pointer src/hot.c -o guest/hot".split(' '))
        .expect(0);
    sandbox.shell(&format!("cp -L $({compiler} -print-file-name=libgomp.so.1) guest")).expect(0);
    let mut boot = Command::new(checkout().join("tests/rigs/guest-run"));
    boot.args([guest, "--timeout", "900"]).arg(sandbox.path("guest")).args(["--", "sh", "script"]);
    let ran = boot.expect(0);

    let mut parts = ran.stdout.split("---- ");
    assert_eq!(parts.next().unwrap(), format!("{FLAGS} -c a.c\nchecksum eebb28fa74debda6\n"));
    for (name, profile) in parts.map(|part| part.split_once('\n').unwrap()) {
        sandbox.put(&format!("{name}/text"), profile);
        sandbox.shell(&format!("base64 -d {name}/text > {name}/profile.cubex")).expect(0);
    }
    let [exact, throttled, longjmp, fork, segv, openmp, sampled] =
        ["exact", "throttled", "longjmp", "fork", "segv", "openmp", "sampled"]
            .map(|name| Tree::read(&sandbox, name));
    assert_eq!(
        ["mix_leaf", "fib", "rotl", "fold"].map(|it| exact.visits_of(it)),
        [100_000, 8361, 200_000, 100_000]
    );
    assert!(
        throttled.region("clamp_leaf").is_throttled()
            && throttled.visits_of("clamp_leaf") < 1_000_000
    );
    assert_eq!(throttled.row("visits", "main/run_round/hash_block"), [2000.0]);
    assert_eq!(longjmp.row("visits", "main/lander/compare"), [2.0]);
    assert_eq!(fork.row("visits", "main/in_child"), [0.0, 1.0, 1.0]);
    assert!(segv.sum("time", "main/ending") >= 0.1 && segv.says("incomplete").contains("SIGSEGV"));
    assert_eq!(
        openmp.visits_of("!$omp parallel @openmp.c:34/!$omp parallel @openmp.c:35/in_inner"),
        4
    );
    assert!(sampled.sum("total", "main/heavy/leaf") > sampled.sum("total", "main/light/leaf"));
    assert!(sampled.sum("total", "main") > 0.5 * sampled.sum("total", ""));
    [exact, throttled, longjmp, fork, openmp].iter().for_each(Tree::assert_unqualified);
}

#[test]
#[ignore = "second tier: it cross-builds and boots a guest"]
fn arm() {
    measure_in_guest("aarch64", "aarch64");
}

#[test]
#[ignore = "second tier: it cross-builds and boots a guest"]
fn power() {
    measure_in_guest("powerpc64le", "ppc64le");
}
