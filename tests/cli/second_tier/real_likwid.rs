//! perfrig beside the real LIKWID, on an emulated Cascade Lake with two sockets.

use crate::support::*;

const LISTS: &str = "0,2-3 3-1 N:0-3 L:N:0-3 S1:0-1 S1 M0:1-2 C1:0 S0:0@S1:0 E:N:4 E:N:12 \
    E:N:4:1:2 E:N:4:2:4 E:S1:2 S:scatter C:scatter";

/// likwid-perfctr stalls in a guest with several CPUs.
const SCRIPT: &str = r#"both() {
    tool=$1; shift
    "$tool" "$@" 2>/dev/null; echo ====; "/tmp/$tool" "$@" 2>/dev/null; echo @@@@
}
for tool in perfctr pin topology; do ln -s /mnt/perfrig /tmp/likwid-$tool; done
for list in $LISTS; do both likwid-pin -p -c "$list"; done
both likwid-pin -p
both likwid-topology
for cpu in 1 2 3 4 5 6 7; do echo 0 > /sys/devices/system/cpu/cpu$cpu/online; done
both likwid-perfctr -f -C 0 -g CLOCK --stats busybox sleep 1
both likwid-perfctr -f -C 0 -g CLOCK --stats -O busybox sleep 1"#;

/// LIKWID reads zeros where perfrig knows that nothing counts, and clocks and memory vary.
fn without_values(text: &str) -> Vec<String> {
    let is_value = |cell: &str| cell.trim() == "-" || cell.trim().parse::<f64>().is_ok();
    let line = |line: &str| match line.chars().next() {
        Some('+') => format!("rule of {} columns", line.matches('+').count() - 1),
        _ if ["CPU clock", "Free memory", "Total memory"]
            .iter()
            .any(|start| line.starts_with(start)) =>
        {
            line.replace(|it: char| it.is_numeric() || it == '.', "")
        }
        _ if line.starts_with("TABLE") || line.starts_with("STRUCT") => line.into(),
        _ => {
            // Labels keep their padding, and headings over values lose it.
            let cells = line.trim_end().split(['|', ',']).enumerate().map(|(at, cell)| match at {
                _ if is_value(cell) => "VALUE",
                ..=1 => cell,
                _ => cell.trim(),
            });
            cells.collect::<Vec<_>>().join("|")
        }
    };
    text.lines().map(line).collect()
}

#[test]
#[ignore = "second tier: it boots a guest"]
fn tables_csv_and_cpu_lists_are_likwids() {
    if !cfg!(target_arch = "x86_64") {
        return skip("x86-64");
    }
    let sandbox = Sandbox::new();
    sandbox.sh(r#"mkdir guest; strip -o guest/perfrig "$PERFRIG""#);
    let machine = "x86_64 --pkg likwid --smp 8,sockets=2,cores=2,threads=2 --no-icount";
    let ran = super::boot(&sandbox, machine, &format!("LISTS='{LISTS}'\n{SCRIPT}"));
    let pairs: Vec<_> =
        ran.stdout.split("@@@@\n").filter_map(|part| part.split_once("====\n")).collect();
    let lists = LISTS.split_whitespace().count();
    assert_eq!(pairs.len(), lists + 4, "{}", ran.stdout);
    for (at, (likwids, ours)) in pairs.into_iter().enumerate() {
        assert!(!ours.is_empty());
        if at <= lists {
            assert_eq!(ours, likwids, "list {at}");
        } else {
            assert_eq!(without_values(ours), without_values(likwids));
        }
    }
}
