//! Who holds memory, and the causes that come with it. `tests/bench/memory.rs` times the remedies.

use super::*;
use crate::python;

const MIB: f64 = 1048576.0;
const BUILD: &str = "cc -O1 -g -pthread -o fields memory.c";
/// Each allocator with its library and its package.
const ALLOCATORS: [(&str, &str, &str); 3] = [
    ("jemalloc", "libjemalloc.so.2", "libjemalloc-dev"),
    ("tcmalloc", "libtcmalloc_minimal.so.4", "libtcmalloc-minimal4"),
    ("mimalloc", "libmimalloc.so.2", "libmimalloc2.0"),
];

fn library(sandbox: &Sandbox, file: &str, package: &str) -> Option<String> {
    let path = sandbox.sh(&format!("cc -print-file-name={file}")).stdout.trim().to_owned();
    needs(&format!("package {package}"), path.starts_with('/')).then_some(path)
}

/// The largest program's owner on the line that is marked with this function's name.
#[track_caller]
fn owner<'a>(sandbox: &Sandbox, report: &'a Value, file: &str, function: &str) -> &'a Value {
    let (line, heap) = (line_of(sandbox, file, function), &report["heaps"][0]);
    let is_it = |owner: &&Value| {
        let place = &owner["place"];
        line == format!("({file}:{})", place["line"])
            && place["function"].to_string().contains(function)
    };
    let found = heap["owners"].as_array().and_then(|owners| owners.iter().find(is_it));
    found.unwrap_or_else(|| panic!("{function} holds nothing in {heap:#}"))
}

#[track_caller]
fn assert_mebibytes(bytes: &Value, expected: f64) {
    assert_near(number(bytes) / MIB, expected, 0.1 * expected);
}

#[track_caller]
fn assert_owners_in_c(sandbox: &Sandbox, report: &Value) {
    for (function, mebibytes) in [("new_field", 72.0), ("add_nodes", 57.2), ("add_text", 40.0)] {
        assert_mebibytes(&owner(sandbox, report, "memory.c", function)["bytes"], mebibytes);
    }
    assert_mebibytes(&report["heaps"][0]["held_bytes"], 169.2);
}

#[test]
fn the_owners_at_the_peak_are_those_of_heaptrack() {
    let Some(sandbox) = built(BUILD).filter(|_| have("heaptrack")) else { return };
    let report = measure(&sandbox, "$RUN ./fields owners").report;
    assert_owners_in_c(&sandbox, &report);
    sandbox.sh("heaptrack -o track ./fields owners && heaptrack_print -f track.* --flamegraph-cost-type peak -F peak");
    let stacks = sandbox.read("peak");
    let theirs = |function: &str| {
        let own = stacks.lines().filter(|stack| stack.contains(function));
        own.map(|stack| stack.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>()
            / MIB
    };
    for function in ["new_field", "add_nodes", "add_text"] {
        assert_mebibytes(
            &owner(&sandbox, &report, "memory.c", function)["bytes"],
            theirs(function),
        );
    }
    let paths = &owner(&sandbox, &report, "memory.c", "new_field")["paths"];
    for (at, caller) in ["add_pressure", "add_density"].into_iter().enumerate() {
        assert_eq!(paths[at]["callers"][0], place(&sandbox, "memory.c", caller));
        assert_mebibytes(&paths[at]["bytes"], theirs(caller));
    }
}

#[test]
fn an_allocator_that_is_preloaded_or_linked_stays_in_place_and_has_owners() {
    let Some(sandbox) = built(&format!("{BUILD} && c++ -O1 -g -o cells memory.cpp")) else {
        return;
    };
    let assert_cells = |script: &str, allocator: &str| {
        let Measured { report, ran } = measure(&sandbox, script);
        assert_eq!(report["heaps"][0]["allocator"], allocator, "{script}");
        assert_mebibytes(&owner(&sandbox, &report, "memory.cpp", "add_cells")["bytes"], 61.0);
        assert_mebibytes(&owner(&sandbox, &report, "memory.cpp", "add_rows")["bytes"], 38.1);
        ran.stdout
    };
    assert_eq!(assert_cells("$RUN ./cells too-much", "glibc"), "refused\n");
    for (name, file, package) in ALLOCATORS {
        let Some(path) = library(&sandbox, file, package) else { continue };
        sandbox.sh(&format!("c++ -O1 -g -o linked memory.cpp -Wl,-z,now,--no-as-needed {path}"));
        // mimalloc aborts where the others throw.
        assert_cells(
            if name == "mimalloc" { "$RUN ./linked" } else { "$RUN ./linked too-much" },
            name,
        );
        assert_cells(&format!("$RUN env LD_PRELOAD={path} ./cells"), name);
        let report = measure(&sandbox, &format!("LD_PRELOAD={path} $RUN ./fields owners")).report;
        assert_owners_in_c(&sandbox, &report);
    }
}

#[test]
fn where_allocations_cannot_be_seen_growth_is_found_and_no_owner_is_made_up() {
    let Some(sandbox) = built(&format!("{BUILD} && cc -O1 -g -pthread -static -o static memory.c"))
    else {
        return;
    };
    let mut cases = vec![
        ("$RUN --set samples.heap=false ./fields growth", "samples.heap is false"),
        ("$RUN ./static growth", "static"),
    ];
    if let Some(archive) = library(&sandbox, "libjemalloc_pic.a", "libjemalloc-dev") {
        sandbox.sh(&format!("cc -O1 -g -pthread -o linked memory.c {archive} -lm -ldl"));
        cases.push(("$RUN ./linked growth", "link it as a shared library"));
    }
    for (script, why) in cases {
        let measured = measure(&sandbox, script);
        measured.assert_cause("memory_growth", &["No owner is named", why]);
        assert_eq!(measured.report["heaps"][0]["held_bytes"], Value::Null);
    }
}

#[test]
fn without_the_option_nothing_stands_between_a_program_and_its_allocator() {
    let Some(sandbox) = built("true") else { return };
    let functions = "void malloc(void), __libc_malloc(void), (*volatile found)(void) = malloc;";
    sandbox
        .put("bound.c", format!("{functions} int main(void) {{ return found == __libc_malloc; }}"));
    sandbox.sh("cc -fno-builtin -fPIE -pie -o bound bound.c");
    as_user(&sandbox, "$RUN ./bound").expect(0);
    as_user(&sandbox, "$RUN --set samples.heap=false ./bound").expect(1);
}

#[test]
fn of_reserved_memory_only_what_is_touched_counts() {
    let Some(sandbox) = built(BUILD) else { return };
    let report = measure(&sandbox, "$RUN ./fields reserved").report;
    let reserve = owner(&sandbox, &report, "memory.c", "reserve");
    assert_mebibytes(&reserve["bytes"], 2048.0);
    // Huge pages round it up.
    assert_near(number(&reserve["touched_bytes"]) / MIB, 9.0, 2.0);
    assert_eq!(&report["heaps"][0]["owners"][0], owner(&sandbox, &report, "memory.c", "map_table"));
    assert_mebibytes(&report["heaps"][0]["owners"][0]["bytes"], 64.0);
}

#[test]
fn a_flood_of_short_lived_blocks_makes_no_peak_and_forks_free_nothing_of_their_parents() {
    let Some(sandbox) = built(BUILD) else { return };
    assert_mebibytes(
        &measure(&sandbox, "$RUN ./fields flood").report["heaps"][0]["held_bytes"],
        24.0,
    );
    let report = measure(&sandbox, "$RUN ./fields forks").report;
    assert_mebibytes(&owner(&sandbox, &report, "memory.c", "new_field")["bytes"], 4.0);
    assert_mebibytes(&owner(&sandbox, &report, "memory.c", "add_nodes")["bytes"], 57.2);
}

#[test]
fn growth_is_named_with_its_owner_and_neither_loading_nor_filling_is_one() {
    let Some(sandbox) = built(BUILD) else { return };
    let owner = place(&sandbox, "memory.c", "record_step");
    let growing = measure(&sandbox, "SLURM_MEM_PER_NODE=4096 $RUN ./fields growth");
    growing.assert_cause("memory_growth", &[&owner, "would meet the limit of"]);
    assert_has(&growing.ran.stderr, "Who held the memory");
    for twin in ["growth healthy", "filling"] {
        let twin = measure(&sandbox, &format!("$RUN ./fields {twin}"));
        twin.assert_healthy();
        assert!(!twin.ran.stderr.contains("Who held the memory"));
    }
}

#[test]
fn of_several_ranks_the_one_that_grows_is_named() {
    let Some(sandbox) = built(BUILD).filter(|_| have("mpirun.openmpi")) else { return };
    let rank = r#"[ $OMPI_COMM_WORLD_RANK = 1 ] || twin=healthy; exec ./fields growth $twin"#;
    sandbox.put("rank.sh", rank);
    let report = measure(&sandbox, "$RUN -- mpirun.openmpi --oversubscribe -n 2 sh rank.sh").report;
    let first = &report["findings"][0];
    assert_eq!(first["check"], "memory_growth", "{first}");
    assert_has(first["evidence"].as_str().unwrap(), "the memory of rank 1 rose");
}

/// As the kernel would, when the program has 300 MiB. `victims` are the processes' ids.
fn killed(sandbox: &Sandbox, victims: &str) -> Value {
    let script = format!(
        r#"SLURM_MEM_PER_NODE=320 $RUN -q sh -c 'echo $$ >pid; exec ./fields long-growth' & perfrig=$!
        until [ -s pid ]; do sleep 0.01; done; program=$(cat pid); rm pid
        while [ $(awk '/VmRSS/ {{print $2}}' /proc/$program/status) -lt 307200 ]; do sleep 0.01; done
        kill -9 {victims}; wait; true"#
    );
    as_user(sandbox, &script).expect(0);
    sandbox
        .perfrig_unprivileged("report out --format json")
        .output()
        .map(|it| serde_json::from_slice(&it.stdout).unwrap())
        .unwrap()
}

#[test]
fn after_a_kill_the_report_says_who_held_the_memory() {
    let Some(sandbox) = built(BUILD) else { return };
    let report = killed(&sandbox, "$program");
    assert!(number(&owner(&sandbox, &report, "memory.c", "record_step")["bytes"]) > 270.0 * MIB);
    let first = report["findings"][0].to_string();
    for part in
        ["memory_limit", "why the job was killed", &place(&sandbox, "memory.c", "record_step")]
    {
        assert_has(&first, part);
    }
    // Then it is what the last save has.
    let report = killed(&sandbox, "$perfrig $program");
    assert!(number(&owner(&sandbox, &report, "memory.c", "record_step")["bytes"]) > 100.0 * MIB);
    assert_has(&report["findings"][0].to_string(), &place(&sandbox, "memory.c", "record_step"));
}

#[test]
fn pages_that_are_taken_again_are_found_and_both_remedies_end_that() {
    let Some(sandbox) = built(BUILD) else { return };
    let rounds = |measured: &Measured| {
        number(&measured.report["heaps"][0]["faulted_bytes"])
            / number(&measured.report["heaps"][0]["resident_bytes"])
    };
    let planted = measure(&sandbox, "$RUN ./fields renew");
    planted.assert_cause("page_faults", &[&place(&sandbox, "memory.c", "renew"), "can save"]);
    let advice = planted.report["findings"][0]["advice"].as_str().unwrap();
    let settings = advice.split_once("export ").unwrap().1.split_once(". ").unwrap().0;
    for script in [format!("{settings} $RUN ./fields renew"), "$RUN ./fields renew healthy".into()]
    {
        let cured = measure(&sandbox, &script);
        cured.assert_healthy();
        assert!(rounds(&planted) > 20.0 && rounds(&cured) < 1.5, "{script}");
    }
}

#[test]
fn pages_that_a_small_process_takes_again_are_found() {
    let Some(sandbox) = built(BUILD) else { return };
    let planted = measure(&sandbox, "$RUN ./fields renew-small");
    planted.assert_cause("page_faults", &[&place(&sandbox, "memory.c", "renew_small"), "MALLOC_"]);
    assert!(number(&planted.report["heaps"][0]["resident_bytes"]) < 16.0 * MIB);
}

#[test]
fn time_in_the_allocator_is_named_with_its_line() {
    let Some(sandbox) = built(BUILD) else { return };
    let line = place(&sandbox, "memory.c", "churn");
    measure(&sandbox, "$RUN ./fields churn")
        .assert_cause("allocating", &[&format!("Begin with {line}"), "can save"]);
    measure(&sandbox, "$RUN ./fields churn healthy").assert_healthy();
}

#[test]
fn pythons_arrays_objects_and_mappings_belong_to_the_scripts_lines() {
    let Some((sandbox, python)) = built("true").zip(python::with_numpy()) else { return };
    let report = python.measure(&sandbox, "$RUN -- $PYTHON memory.py owners").report;
    // A pair takes 64 bytes, and each of its numbers 32.
    for (function, mebibytes) in [("make_arrays", 96.0), ("make_pairs", 73.2), ("map_buffer", 48.0)]
    {
        assert_mebibytes(&owner(&sandbox, &report, "memory.py", function)["bytes"], mebibytes);
    }
}

#[test]
fn a_script_that_grows_while_it_mostly_waits_is_told_of_the_growth_first() {
    let Some((sandbox, python)) = built("true").zip(python::system()) else { return };
    let growing = python.measure(&sandbox, "$RUN -- $PYTHON memory.py grow");
    assert_eq!(growing.faults(), ["memory_growth", "sleep"], "{}", growing.ran.stderr);
    assert_has(&growing.report["findings"][0].to_string(), &place(&sandbox, "memory.py", "grow"));
    assert_mebibytes(&growing.report["heaps"][0]["owners"][0]["bytes"], 800.0);
    let twin = python.measure(&sandbox, "$RUN -- $PYTHON memory.py grow healthy");
    assert!(!twin.faults().contains(&"memory_growth"), "{}", twin.ran.stderr);
}

#[test]
fn every_python_names_the_line_of_a_large_buffer() {
    let Some(sandbox) = built("true") else { return };
    for python in python::all() {
        let report = python.measure(&sandbox, "$RUN -- $PYTHON memory.py buffer").report;
        assert_mebibytes(&owner(&sandbox, &report, "memory.py", "map_buffer")["bytes"], 48.0);
    }
}
