//! Programs that hold known amounts of memory, and what they are told.

use super::findings::measured;
use super::*;
use crate::calls::installed_mpis;

fn with_memory(compiler: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let script = format!(r#"{compiler} -O1 -o memory "$0"/tests/programs/memory.c"#);
    sandbox.sh(&script);
    sandbox
}

fn mebibytes(report: &Value, figure: &str) -> f64 {
    value(&report["program"][figure]) / MIB
}

/// The MiB that the report advises to ask for.
fn advised(report: &Value) -> Option<f64> {
    let findings = report["findings"].to_string();
    Some(findings.split_once("--mem=")?.1.split_once('M')?.0.parse().unwrap())
}

/// Under `node`, a Slurm job's control group with these MiB.
fn put_job(sandbox: &Sandbox, version: u32, [anonymous, shared, peak]: [u64; 3]) {
    let (line, job, fields, peak_file) = match version {
        1 => (
            "4:memory:/slurm/uid_1/job_7/step_0/task_0\n0::/",
            "memory/slurm/uid_1/job_7",
            ["total_rss", "total_shmem"],
            "memory.max_usage_in_bytes",
        ),
        _ => {
            ("0::/slurmd/s8F2/step_0/user/task_0", "slurmd/s8F2", ["anon", "shmem"], "memory.peak")
        }
    };
    sandbox.put("node/proc/self/cgroup", line);
    let stat =
        format!("{} {}\nanon_thp 0\n{} {}", fields[0], anonymous << 20, fields[1], shared << 20);
    sandbox.put(&format!("node/sys/fs/cgroup/{job}/memory.stat"), stat);
    sandbox.put(&format!("node/sys/fs/cgroup/{job}/{peak_file}"), peak << 20);
}

#[test]
fn shared_pages_count_once_and_copied_ones_for_each() {
    let sandbox = with_memory("cc");
    for (mode, expected) in [("inherit", 60.0), ("share", 60.0), ("copy", 300.0)] {
        let report =
            measured(&sandbox, &format!("SLURM_MEM_PER_NODE=200 $RUN ./memory {mode} 60 4"));
        assert_near(mebibytes(&report, "peak_memory"), expected, 5.0);
        let page = sandbox.read("out/report.html");
        assert_near(peak(chart(&page_data(&page), "Memory")) / MIB, expected, 5.0);
        let result = if mode == "copy" { "found" } else { "fine" };
        assert_eq!(check(&report, "memory_limit")["result"], result, "{mode}");
    }
}

#[test]
fn a_mapped_file_is_not_held_against_the_limit() {
    let sandbox = with_memory("cc");
    let is_in_memory = sandbox.sh("stat -f -c %T .").stdout.trim() == "tmpfs";
    let script = "head -c 96M /dev/zero >data; SLURM_MEM_PER_NODE=100 $RUN ./memory file 96";
    let report = measured(&sandbox, script);
    assert_near(mebibytes(&report, "peak_memory"), 97.0, 2.0);
    let result = if is_in_memory { "found" } else { "fine" };
    assert_eq!(check(&report, "memory_limit")["result"], result);
}

#[test]
fn a_file_that_is_mapped_between_samples_counts_no_more_than_the_job_was_charged() {
    let sandbox = with_memory("cc");
    put_job(&sandbox, 2, [5, 0, 10]);
    let run = "SLURM_MEM_PER_NODE=100 ./perfrig run -o out --sysroot node";
    let script = format!("head -c 96M /dev/zero >data; {run} ./memory scan 96");
    assert_fine(&measured(&sandbox, &script), &["memory_limit"]);
}

#[test]
fn the_advice_covers_a_peak_between_samples() {
    let sandbox = with_memory("cc");
    let script = "SLURM_MEM_PER_NODE=9000000 ./perfrig run -o out ./memory burst 100 4";
    let report = measured(&sandbox, script);
    assert!(mebibytes(&report, "memory_ceiling") >= 400.0, "{report:#}");
    assert!(advised(&report).unwrap() >= 400.0);
}

#[test]
fn the_advice_covers_files_in_memory_even_if_they_are_soon_deleted() {
    let sandbox = Sandbox::new();
    sandbox.put("node/proc/meminfo", "MemTotal: 900000000 kB\nAnonPages: 0 kB\nShmem: 3072000 kB");
    let run = "SLURM_MEM_PER_NODE=800000 ./perfrig run -o out --interval 1min";
    let report = measured(&sandbox, &format!("{run} --sysroot node sleep 0.6"));
    assert_eq!(advised(&report), Some(4608.0));

    let script = format!("{run} sh -c 'sleep 1.4; head -c 600M /dev/zero >/dev/null'");
    let report = measured(&sandbox, &script);
    assert!(mebibytes(&report, "memory_ceiling") >= 300.0, "{report:#}");
}

#[test]
fn the_jobs_control_group_decides_where_there_is_one() {
    for version in [1, 2] {
        let sandbox = Sandbox::new();
        let script = "SLURM_MEM_PER_NODE=8000 $RUN --sysroot node sleep 0.6 2>text";
        put_job(&sandbox, version, [100, 200, 1000]);
        let report = measured(&sandbox, script);
        assert_has(&finding(&report, "memory_request"), "the job held at least 300 MiB");
        assert_eq!(advised(&report), Some(1536.0));
        let text = sandbox.read("text");
        assert_has(&text, "300 MiB seen on a node; at most 1,000 MiB with cached files");

        // Cached files fill the rest, or a peak between the samples did.
        put_job(&sandbox, version, [100, 200, 8000]);
        let report = measured(&sandbox, script);
        assert_fine(&report, &["memory_limit"]);
        assert_unknown(&report, "memory_request", "between the samples");
        let killed = "SLURM_MEM_PER_NODE=8000 $RUN --sysroot node sh -c 'sleep 0.6; false'; true";
        assert_unknown(&measured(&sandbox, killed), "memory_limit", "the job reached it");

        put_job(&sandbox, version, [100, 7500, 8000]);
        assert_has(&finding(&measured(&sandbox, script), "memory_limit"), "95% of the");
    }
}

#[test]
fn ranks_count_together_only_if_they_held_their_memory_at_once() {
    if installed_mpis().next().is_none() {
        return;
    }
    let sandbox = with_memory("cc");
    let node = |kib| format!("MemTotal: 900000000 kB\nAnonPages: {kib} kB\nShmem: 0 kB");
    for (grown, result) in [(50 << 10, "unknown"), (900 << 10, "found")] {
        sandbox.put("node/proc/meminfo", node(0));
        sandbox.put("later", node(grown));
        sandbox
            .put("rank", "sleep 0.5; cp later $$; mv $$ node/proc/meminfo; exec ./memory hold 60");
        let script = "SLURM_MEM_PER_NODE=128 $RUN -n 2 --sysroot node sh rank";
        assert_eq!(check(&measured(&sandbox, script), "memory_limit")["result"], result);
    }
}

#[test]
fn the_call_tree_is_not_the_programs_memory() {
    let sandbox = with_memory(r#""$PERFRIG" instrument cc"#);
    for interval in ["100ms", "1min"] {
        let run = format!("./perfrig run -o out --no-throttle --interval {interval}");
        let report = measured(&sandbox, &format!("SLURM_MEM_PER_NODE=50 {run} ./memory paths 20"));
        assert!(mebibytes(&report, "call_path_memory") > 32.0, "{report:#}");
        assert_near(mebibytes(&report, "peak_memory"), 22.0, 2.0);
        assert_fine(&report, &["memory_limit"]);
    }
}
