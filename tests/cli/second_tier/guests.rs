//! The ARM and POWER builds under real kernels, whose emulated PMUs count instructions.

use serde_json::Value;

use super::{boot, cross_build, guest_counters};
use crate::support::*;

const PASSES: f64 = 50e6;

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
    let sandbox = Sandbox::new();
    let Some(_) = cross_build(&sandbox, target) else { return };
    sandbox.sh(&format!(
        r#"{target}-linux-gnu-gcc -O1 -static -o guest/loop "$0"/tests/programs/loop.c"#
    ));
    let counters = guest_counters::Checks::prepare(&sandbox, target, cpu);
    let ran = boot(&sandbox, &format!("{guest} --cpu {cpu} --pkg libpfm4"), SCRIPT);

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
        sandbox.sh("base64 -d out/series.base64 > out/series.h5");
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
