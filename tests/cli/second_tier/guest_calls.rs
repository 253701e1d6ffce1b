//! Call paths on ARM and POWER, where GCC hooks before inlining.

use super::{boot, cross_build};
use crate::calls::{Tree, with_sources};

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
    let sandbox = with_sources();
    let Some(built) = cross_build(&sandbox, target) else { return };
    let messages =
        built.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let mut outputs = messages.filter_map(|message| message["out_dir"].as_str().map(String::from));
    let hooks = outputs.find(|output| output.contains("/perfrig-runtime-")).unwrap() + "/hooks.o";

    sandbox.sh(&format!(
        "set -e; cc={target}-linux-gnu-gcc
        for name in calls flow openmp; do
            $cc {FLAGS} -O2 -fopenmp -Wl,--as-needed,-rpath,/mnt src/$name.c -o guest/$name '{hooks}'
        done
        $cc -O2 -fomit-frame-pointer src/hot.c -o guest/hot
        cp -L $($cc -print-file-name=libgomp.so.1) guest"
    ));
    let ran = boot(&sandbox, guest, SCRIPT);

    let mut parts = ran.stdout.split("---- ");
    assert_eq!(parts.next().unwrap(), format!("{FLAGS} -c a.c\nchecksum eebb28fa74debda6\n"));
    for (name, profile) in parts.map(|part| part.split_once('\n').unwrap()) {
        sandbox.put(&format!("{name}/text"), profile);
        sandbox.sh(&format!("base64 -d {name}/text > {name}/profile.cubex"));
    }
    let [exact, throttled, longjmp, fork, segv, openmp, sampled] =
        ["exact", "throttled", "longjmp", "fork", "segv", "openmp", "sampled"]
            .map(|name| Tree::read(&sandbox, name));
    assert_eq!(
        ["mix_leaf", "fib", "rotl", "fold"].map(|name| exact.visits_of(name)),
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
