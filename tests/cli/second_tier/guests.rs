//! The ARM and POWER builds under real kernels, whose emulated PMUs count instructions.

use std::process::Command;

use serde_json::Value;

use super::{guest_counters, target_directory, without_test_variables};
use crate::support::*;

const PASSES: f64 = 50e6;
const CANNOT_CROSS_BUILD: i32 = 69;

const SCRIPT: &str = r#"cd /tmp
measure() {
    su "$1" -c "/mnt/perfrig run -q -o $2 -- /mnt/loop 50000000 && /mnt/perfrig report --format json $2"
    echo ----
}
measure root root
measure bob denied
echo 2 > /proc/sys/kernel/perf_event_paranoid
measure bob user
base64 root/series.h5
echo ----
. /mnt/counters"#;

fn measure_in_guest(target: &str, guest: &str, cpu: &str) {
    let mut build = without_test_variables(Command::new(checkout().join("tests/rigs/cross-build")));
    let built = Ran::from(build.arg(target).output().unwrap());
    if built.status == Some(CANNOT_CROSS_BUILD) {
        return skip(built.stderr.trim());
    }
    assert_eq!(built.status, Some(0), "{}", built.stderr);

    let sandbox = Sandbox::new();
    sandbox.put("guest/script", SCRIPT);
    let binary = target_directory().join(format!("cross/{target}-unknown-linux-gnu/debug/perfrig"));
    let mut strip = sandbox.command(format!("{target}-linux-gnu-strip"));
    strip.args(["-o", "guest/perfrig"]).arg(binary).expect(0);
    let mut compile = sandbox.command(format!("{target}-linux-gnu-gcc"));
    compile
        .args(["-O1", "-static", "-o", "guest/loop"])
        .arg(checkout().join("tests/programs/loop.c"));
    compile.expect(0);
    let counters = guest_counters::Checks::prepare(&sandbox, target, cpu);
    let mut boot = Command::new(checkout().join("tests/rigs/guest-run"));
    boot.args([guest, "--cpu", cpu, "--pkg", "libpfm4", "--timeout", "600"])
        .arg(sandbox.path("guest"))
        .args(["--", "sh", "script"]);
    let ran = boot.expect(0);

    let parts: Vec<&str> = ran.stdout.split("----\n").collect();
    counters.check(&parts[4..], &ran.stderr);
    let [root, denied, user] = [0, 1, 2].map(|at| {
        serde_json::from_str::<Value>(parts[at]).unwrap_or_else(|_| panic!("{}", ran.stderr))
    });
    for report in [&root, &user] {
        assert_eq!(report["warnings"].to_string(), "[]");
        // Starting the program, and the kernel's share, come on top.
        assert_near(value(event(report, "instructions")) / (2.0 * PASSES), 1.02, 0.03);
        assert_eq!(report["counters"][0]["metrics"][0]["name"], "Instructions per cycle");
    }
    assert_eq!(event(&user, "instructions")["caveats"][0], "user mode only");
    assert_has(&denied["unavailable"].to_string(), "kernel.perf_event_paranoid is 3");
    assert!(value(&denied["program"]["cpu_time"]) > 0.0);

    if have("sh5util") {
        sandbox.put("out/series.base64", parts[3]);
        sandbox.shell("base64 -d out/series.base64 > out/series.h5").expect(0);
        let seconds = sandbox.extract("out", "Tasks")["CPUTime"].iter().sum();
        assert_near(seconds, value(&root["program"]["cpu_time"]), 1e-5);
    }
}

#[test]
#[ignore = "second tier: it cross-builds and boots a guest"]
fn arm() {
    measure_in_guest("aarch64", "aarch64", "neoverse-n1");
    measure_in_guest("aarch64", "aarch64", "a64fx");
}

#[test]
#[ignore = "second tier: it cross-builds and boots a guest"]
fn power() {
    measure_in_guest("powerpc64le", "ppc64le", "power9");
    measure_in_guest("powerpc64le", "ppc64le", "power8");
}
