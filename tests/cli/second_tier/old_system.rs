//! perfrig as RHEL 8 or SLES 15 would build it: with GCC 7.5, glibc 2.28 and the least Rust.

use std::process::Command;

use super::{target_directory, without_test_variables};
use crate::calls::{Tree, with_sources};
use crate::support::*;

const CANNOT_GET_TOOLS: i32 = 69;

#[test]
#[ignore = "second tier: it builds with other compilers"]
fn the_oldest_tools_build_a_perfrig_that_measures() {
    let mut build = without_test_variables(Command::new(checkout().join("tests/rigs/old-build")));
    let built = Ran::from(build.output().unwrap());
    if built.status == Some(CANNOT_GET_TOOLS) {
        return skip(built.stderr.trim());
    }
    assert_eq!(built.status, Some(0), "{}", built.stderr);

    // Both perfrig and the program run on the old C library, and so does what perfrig loads there.
    let script = r#"set -e
        lib=$0/x86_64-conda-linux-gnu/sysroot/lib64
        old() { "$lib/ld-linux-x86-64.so.2" --library-path "$lib:$0/lib" "$@"; }
        old "$lib/libc.so.6" | grep -q 'version 2.28'
        old "$1/perfrig-accessd" --help >help
        old "$1/perfrig" instrument "$0/bin/x86_64-conda-linux-gnu-gcc" -w -O2 src/calls.c -o calls \
            "-Wl,--dynamic-linker=$lib/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,$lib"
        old "$1/perfrig" run -q --no-throttle -o out ./calls 2
        old "$1/perfrig" counters -C "$2" -g SOFTWARE -m ./calls 1"#;
    let (sandbox, cpu) = (with_sources(), perfrig_machine::cpus::allowed(0).unwrap().pop_first());
    let mut run = sandbox.shell(script);
    run.arg(built.stdout.trim()).arg(target_directory().join("old/debug"));
    let ran = run.arg(cpu.unwrap().to_string()).expect(0);
    assert!(!ran.stderr.contains("GLIBC") && !ran.stderr.contains("ld.so"), "{}", ran.stderr);
    assert_eq!(Tree::read(&sandbox, "out").visits_of("mix_leaf"), 200_000);
}
