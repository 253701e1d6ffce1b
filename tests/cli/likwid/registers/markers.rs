//! Marked regions, whose counts perfrig fetches for the program.

use super::simulated_registers::*;
use super::*;

const PROGRAM: &str = r#"#include <likwid-marker.h>
#include <stdio.h>
#include <unistd.h>
static void hold(void) { puts("held"); fflush(stdout); getchar(); }
int main(void)
{
    hold();
    for (int call = 0; call < 2; call++) {
        LIKWID_MARKER_START("first"); hold(); LIKWID_MARKER_STOP("first");
        hold();
    }
    for (int descriptor = 3; descriptor < 300; descriptor++)
        dup2(1, descriptor);
    LIKWID_MARKER_SWITCH;
    LIKWID_MARKER_START("second"); hold(); LIKWID_MARKER_STOP("second");
    double events[1], time;
    int length = 1, calls;
    LIKWID_MARKER_GET("second", &length, events, &time, &calls);
    printf("%.0f\n", events[0]);
}"#;

#[test]
fn a_region_gets_what_its_cpu_has_counted_inside_it() {
    let cpus = perfrig_machine::cpus::allowed(0).unwrap();
    let Some(cpu) = own_cpu() else { return };
    let node = Node::new(CASCADE_LAKE);
    let at_first = node.machine.controls();
    node.sandbox.put("marked.c", PROGRAM);
    let build = r#""$PERFRIG" counters --write-headers . && cc -I. -DLIKWID_PERFMON -o marked marked.c -ldl"#;
    node.sandbox.sh(build);
    let measure = |flags: &str| {
        let words =
            format!("counters -M 1 -m -o out.json -g CLOCK -g L2_RQSTS_MISS {flags} ./marked");
        let mut held = Held::new(&mut node.perfrig(&words));
        for step in 0..6 {
            node.machine.run(cpu, 10u64.pow(step + 1));
            node.machine.burn(cpu, 1 << step);
            if step < 5 {
                held.release();
                held.await_line();
            }
        }
        (held.finish().stdout, node.sandbox.read_json("out.json"))
    };

    let (printed, counted) = measure(&format!("-C {cpu}"));
    assert_eq!(row(&counted, "CPU_CLK_UNHALTED_CORE"), ["10100"]);
    assert_eq!(row(&counted, "PWR_PKG_ENERGY"), ["10"]);
    assert_eq!(row(&counted, "UNCORE_CLOCK"), ["10000000"]);
    assert_eq!(row_of(&counted["results"][1], "L2_RQSTS_MISS"), ["63000000"]);
    assert_eq!(printed, "63000000\n");
    assert_eq!(node.machine.controls(), at_first);

    if cpus.len() > 1 && cpus.last() < Some(&8) {
        let (printed, counted) = measure("");
        assert_has(&row(&counted, "INSTR_RETIRED_ANY")[0], "was not kept on one; use -C");
        assert_eq!(printed, "nan\n");
    } else {
        skip("CPUs for an unpinned thread, two to eight");
    }
    node.machine.set(cpu, 0x38d, 0xb0);
    let counted = measure(&format!("-C {cpu}")).1;
    assert_has(&row(&counted, "CPU_CLK_UNHALTED_CORE")[0], "in use by the NMI watchdog");
    assert_eq!(row(&counted, "INSTR_RETIRED_ANY"), ["20200"]);
}
