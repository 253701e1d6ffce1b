//! The script for a real GPU, with stand-ins for nvcc and its program. This shows that it reads
//! perfrig's output and can tell right from wrong, and nothing about a GPU.

use super::*;

/// It claims the numbers that the stand-in for CUPTI gives, but for those of single precision.
const PROGRAM: &str = r#"#!/bin/sh
case $1 in
uuid) echo GPU-c00 ;;
DP) "$APP" launch k 10 1000000 >&2; echo 10 90 ;;
SP) "$APP" launch k 10 1000000 >&2; echo 11 92 ;;
HP) "$APP" launch k 10 1000000 >&2; echo 10 180 ;;
bytes) "$APP" launch k 1 1000000000 >&2; echo 1 2 1000000000 ;;
events) "$APP" launch spin 51 20000 copy in 64 >&2; echo 51 1.02 64 ;;
short) "$APP" launch spin 50001 1 >&2; echo 5 ;;
load) echo 900 > joules ;;
esac"#;

#[test]
#[ignore = "second tier: it makes twenty runs"]
fn the_script_for_a_real_gpu_passes_right_figures_and_fails_wrong_ones() {
    let Some(node) = Node::new("H") else { return };
    node.sandbox.put("bin/known", PROGRAM);
    node.sandbox.put("bin/nvcc", "#!/bin/sh\ncp \"${0%/*}/known\" .");
    node.sandbox.put("bin/nvidia-smi", "#!/bin/sh\necho 1\ncase $* in *loop*) exec sleep 60; esac");
    let script = r#"chmod +x bin/*; PATH=$PWD/bin:$PATH APP=$PWD/app TMPDIR=$PWD "$0" "$PERFRIG""#;
    let mut shell = node.command("sh", "-c");
    let ran = shell.arg(script).arg(checkout().join("tests/rigs/gpu-check")).expect(1);
    let failed: Vec<_> =
        ran.stdout.lines().filter_map(|line| line.strip_prefix("FAIL  ")).collect();
    let expected = [
        "FLOPS_SP, launches: 10 against 11",
        "FLOPS_SP, MFLOP: 90 against 92",
        "joules, against nvidia-smi: 900.0",
    ];
    assert_eq!(failed.len(), 3, "{}", ran.stdout);
    failed.iter().zip(expected).for_each(|(line, start)| assert_has(line, start));
    assert_eq!(ran.stdout.matches("\nok ").count(), 14, "{}", ran.stdout);
}
