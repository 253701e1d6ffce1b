//! Results that find no room are not lost, and do not pass for written.

use crate::support::*;

/// Runs a script beside `disk`, a file system of one page.
fn on_small_disk(script: &str, status: i32) -> Option<Ran> {
    Sandbox::new().on_disk_of("$(getconf PAGESIZE)", script, status)
}

#[test]
fn a_full_disk_is_a_failure_and_the_results_go_to_stderr() {
    let on_full_disk = |words: &str, status| {
        on_small_disk(&format!(r#"echo > disk/filler; "$PERFRIG" {words}"#), status)
    };
    for (words, part) in [
        ("counters -g SOFTWARE -o disk/out.txt true", "| TASK_CLOCK"),
        ("counters -g SOFTWARE -o disk/out.csv true", "TASK_CLOCK,SW0"),
        ("counters -g SOFTWARE -o disk/out.json true", "\"TASK_CLOCK\""),
        ("counters -g SOFTWARE true > disk/out", "| TASK_CLOCK"),
        ("counters -g SOFTWARE -O true > disk/out", "TASK_CLOCK,SW0"),
        ("counters -g SOFTWARE --format json true > disk/out", "\"TASK_CLOCK\""),
        ("counters -g SOFTWARE -m true > disk/out", "CPU name"),
        ("power true > disk/out", "Runtime: "),
    ] {
        let Some(ran) = on_full_disk(words, 125) else { return };
        assert_has(&ran.stderr.split_whitespace().collect::<Vec<_>>().join(" "), part);
        assert_has(&ran.stderr, "No space left on device");
    }
    for (words, status) in [
        ("counters -g SOFTWARE -t 10ms sleep 0.1 2> disk/out", 125),
        ("counters -g SOFTWARE -o disk/out.txt sh -c 'exit 7'", 7),
        ("counters -a > disk/out", 1),
        ("topology > disk/out", 1),
        ("pin -p > disk/out", 1),
    ] {
        on_full_disk(words, status);
    }

    // The disk fills in the middle of a timeline, whose first lines were in the file.
    let script = r#""$PERFRIG" counters -g SOFTWARE -t 1ms -o disk/out.csv sh -c '
        until grep -q "^1," err; do sleep 0.05; done' 2> err; status=$?; cat err; ls -A disk >&2; exit $status"#;
    let ran = on_small_disk(script, 125).unwrap();
    assert!(ran.stdout.starts_with("# HWThreads: ") && ran.stderr.is_empty(), "{}", ran.stdout);
    let lines = ran.stdout.lines().filter(|line| line.starts_with("1,"));
    let widths: std::collections::BTreeSet<_> = lines.map(|line| line.split(',').count()).collect();
    assert_eq!(widths.len(), 1);
}
