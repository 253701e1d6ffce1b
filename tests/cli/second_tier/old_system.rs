//! perfrig as RHEL 8 or SLES 15 would build it: with GCC 7.5, glibc 2.28 and the least Rust.

use super::{rig, target_directory};
use crate::calls::{Tree, with_sources};
use crate::support::*;

#[test]
#[ignore = "second tier: it builds with other compilers"]
fn the_oldest_tools_build_a_perfrig_that_measures() {
    if !cfg!(target_arch = "x86_64") {
        return skip("x86-64");
    }
    let built = rig("old-build").expect(0);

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
