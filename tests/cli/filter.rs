//! Filters as Score-P 9 reads them, and `perfrig filter check`.

use std::fs;

use serde_json::{Value, json};

use crate::made_profile::MadeProfile;
use crate::samples::{self, sandbox_with_throttled_run};
use crate::support::{CommandExtras, Ran, Sandbox, assert_has, assert_near, checkout};

#[test]
fn every_case_has_score_ps_verdict_except_that_a_bom_is_accepted() {
    let cases = fs::read_to_string(checkout().join("tests/data/filters/cases.jsonl")).unwrap();
    assert_eq!(cases.lines().count(), 121);
    let sandbox = Sandbox::new();
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let text = |key: &str| case[key].as_str().unwrap().to_owned();
        let mut made = MadeProfile::new(1, 1);
        made.call(None, &text("name"), &[(1, 1.0)]);
        let region = made.region(&text("name"));
        (region.mangled_name, region.file, region.paradigm) =
            (text("mangled"), text("file"), text("paradigm"));
        made.write(&sandbox.path("p.cubex"));
        fs::write(sandbox.path("f"), text("filter")).unwrap();

        let ran =
            Ran::from(sandbox.perfrig("score -r -f f --format json p.cubex").output().unwrap());
        let verdict = match ran.status {
            Some(1) if ran.stderr.starts_with("perfrig: f, line ") => "error",
            _ if ran.json()["regions"][0]["filtered"] == true => "filtered",
            _ => "kept",
        };
        assert_eq!(
            verdict,
            if case["case"] == "err-bom" { "filtered".into() } else { text("expect") },
            "{line}"
        );
    }
}

fn check(sample: &str, filter: &str) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.put(
        "f",
        filter
            .replace("FILES", "SCOREP_FILE_NAMES_BEGIN")
            .replace("REGIONS", "SCOREP_REGION_NAMES_BEGIN"),
    );
    sandbox.perfrig("filter check --format json f").arg(samples::own(sample)).expect(0)
}

#[test]
fn check_shows_what_each_rule_matches_and_what_is_left() {
    let ran = check("calls", "REGIONS\nEXCLUDE *_leaf fib\nINCLUDE mix*");
    let json = ran.json();
    assert_eq!(ran.stderr, "");
    assert_eq!(json["rules"][0]["matches"], json!(["clamp_leaf", "mix_leaf"]));
    assert_eq!(
        [&json["rules"][0]["decides"], &json["rules"][0]["visits"], &json["rules"][2]["line"]],
        [1, 2_000_000, 3]
    );
    assert_eq!(json["excluded"].as_array().unwrap().len(), 2);
    assert_eq!(json["after"]["estimate"]["visits"], 2_002_063);
    assert_near(json["after"]["overhead"]["seconds"].as_f64().unwrap(), 2_002_063.0 * 70e-9, 1e-9);
    assert_eq!(json["after"]["overhead"]["calibrated"], false);
}

#[test]
fn a_useless_rule_gets_a_warning_with_the_likely_fix() {
    for (sample, filter, advice) in [
        ("calls", "FILES EXCLUDE calls.c", "write */calls.c"),
        ("calls", "FILES EXCLUDE /home/me/src/calls.c", "write */calls.c"),
        ("calls", "FILES EXCLUDE fib", "move it to a SCOREP_REGION_NAMES_BEGIN block"),
        ("calls", "REGIONS EXCLUDE calls.c", "write */calls.c in a SCOREP_FILE_NAMES_BEGIN block"),
        ("calls", "REGIONS EXCLUDE \"fib\"", "write fib"),
        ("calls", "REGIONS EXCLUDE fib,setup", "not commas"),
        ("calls", "REGIONS EXCLUDE FIB", "case matters"),
        ("calls", "REGIONS EXCLUDE heavy.*", "write heavy*"),
        ("calls", "REGIONS EXCLUDE hash_blcok", "did you mean hash_block?"),
        ("calls", "REGIONS EXCLUDE * include main", "write INCLUDE"),
        ("calls", "REGIONS INCLUDE fib\nEXCLUDE *", "overruled by '*' in line 2"),
        (
            "calls",
            "FILES EXCLUDE * SCOREP_FILE_NAMES_END REGIONS INCLUDE fib",
            "either its file or its name",
        ),
        ("calls", "# nothing", "no rules"),
        ("calls_filtered", "REGIONS EXCLUDE mix_leaf", "that were filtered"),
        ("particles", "REGIONS EXCLUDE sim::wrap*", "write *sim::wrap*"),
        ("particles", "REGIONS EXCLUDE int sim::wrap(int)", r"write int\ sim::wrap(int)"),
        ("particles", "REGIONS EXCLUDE _ZN3sim4wrapEl", "put MANGLED before it"),
        ("stencil", "REGIONS EXCLUDE MPI_Sendrecv", "only what cannot be filtered"),
    ] {
        assert_has(&check(sample, filter).stderr, advice);
    }
}

#[test]
fn check_says_at_least_while_a_throttled_function_is_kept() {
    let sandbox = sandbox_with_throttled_run();
    sandbox.put("f", "SCOREP_REGION_NAMES_BEGIN EXCLUDE main");
    let ran = sandbox.run("filter check f run");
    assert_has(&ran.stdout, "line 1: EXCLUDE main\n    matches 1 region, with 2 visits: main\n");
    assert_has(&ran.stdout, "at least 2,020\n");
    assert_has(&ran.stdout, "(20.2 us)\n");
    assert_has(&ran.stdout, "20 ns (calibrated)");
    assert_has(&ran.stdout, "Note: throttled during the run: tiny");
    assert_has(&ran.stderr, "the filter keeps what was throttled: tiny");
}

#[test]
fn errors_name_the_line_and_the_remedy() {
    let sandbox = sandbox_with_throttled_run();
    for (filter, problem) in [
        (
            &b"# a\r\n\r\nSCOREP_REGION_NAMES_BEGIN\r\nexclude a"[..],
            "f, line 4: 'exclude' belongs to no rule; did you mean EXCLUDE?",
        ),
        (b"SCOREP_REGION_NAME_BEGIN", "did you mean SCOREP_REGION_NAMES_BEGIN?"),
        (b"SCOREP_FILE_NAMES_BEGIN\nEXCLUDE a \\\r\nb", "line 2: a line cannot be continued"),
        (b"SCOREP_FILE_NAMES_BEGIN EXCLUDE x\\*#comment", "put a space after it"),
        (b"S\0C\0", "UTF-16"),
    ] {
        fs::write(sandbox.path("f"), filter).unwrap();
        sandbox.says("filter check f run", 1, problem);
    }
    sandbox.says("filter check run f", 2, "the filter comes first");
}
