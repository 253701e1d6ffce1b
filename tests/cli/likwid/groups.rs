//! Shipped groups, users' group files and CPU files, and LIKWID's own groups.

use perfrig_counters::results::{Column, Evaluation};
use perfrig_sdk::{Count, Event, Group};
use serde_json::Value;

use super::simulated::*;
use crate::support::*;

const STOCK: &str = "/usr/share/likwid/perfgroups";
const NEXT: &str = ".local/share/perfrig/cpus/next.toml";
const MODELS: &str = "broadwell-ep skylake-sp cascadelake icelake icelake-sp sapphirerapids \
    emeraldrapids graniterapids zen2 zen3 zen4 zen5 neoverse-n1 neoverse-n2 neoverse-v1 \
    neoverse-v2 a64fx power8 power9 power10 power11 generic";

#[test]
fn every_shipped_group_and_event_resolves() {
    let sandbox = Sandbox::new();
    for model in MODELS.split_whitespace() {
        let list = |flag| sandbox.run(&format!("counters --arch {model} {flag}")).stdout;
        let listed = list("-a") + &list("-e");
        assert!(!listed.contains("Cannot be used"), "{listed}");
        if model != "generic" {
            let groups = "--dry-run -g SOFTWARE -g CLOCK -g BRANCH -g DATA -g L2CACHE -g TLB_DATA";
            assert!(!list(groups).contains("Note:"));
        }
    }
}

#[test]
fn likwids_groups_resolve_for_the_models_that_it_has() {
    let (sandbox, stock) = (Sandbox::new(), std::path::Path::new(STOCK));
    if !stock.exists() {
        return skip("package likwid");
    }
    for model in
        "broadwellEP skylakeX CLX ICL ICX zen2 zen3 arm8_n1 arm64fx power8 power9".split(' ')
    {
        let files = perfrig_machine::entries(stock.join(model));
        let mut command = sandbox.perfrig("counters --dry-run --format json --arch");
        command.arg(model).args(files.iter().flat_map(|(_, path)| ["-g".as_ref(), path.as_path()]));
        assert_eq!(command.expect(0).json().as_array().unwrap().len(), files.len());
    }
}

/// Each metric, for counts that depend on nothing but their events' encodings.
fn metrics_by_encoding(model: &str, request: &str) -> Vec<(String, Option<f64>)> {
    let sandbox = Sandbox::new();
    let mut command = sandbox.perfrig("counters --dry-run --format json --arch");
    let group = command.args([model, "-g", request]).expect(0).json()[0].take();
    let group: Group = serde_json::from_value(group).unwrap();
    let count = |event: &Event| Some(Count::new(event, 1 + event.perf.first()?.config % 9973));
    let counts = group.events.iter().filter_map(count).collect();
    let columns = [Column { seconds: 1.0, counts, ..Column::default() }];
    let rows = Evaluation { group: &group, columns: &columns }.metrics();
    rows.into_iter().map(|row| (row.name, row.cells[0].value())).collect()
}

#[test]
fn cache_metrics_with_likwids_names_have_its_meanings() {
    let stock = std::path::Path::new(STOCK);
    if !stock.exists() {
        return skip("package likwid");
    }
    let cases = "broadwellEP/L2 broadwellEP/L3 CLX/L2 CLX/L3 CLX/L3CACHE ICL/L2 ICL/L3CACHE ICX/L2 \
        ICX/L3 zen3/L2CACHE zen3/L3 arm8_n1/L2";
    for (model, group) in cases.split(' ').filter_map(|case| case.split_once('/')) {
        let file = stock.join(format!("{model}/{group}.txt"));
        let theirs = metrics_by_encoding(model, file.to_str().unwrap());
        let ours = metrics_by_encoding(model, group);
        for (name, value) in ours.iter().filter(|(name, _)| name.starts_with('L')) {
            match theirs.iter().find(|(other, _)| other == name) {
                Some((_, other)) => assert_near(value.unwrap() / other.unwrap(), 1.0, 1e-9),
                None => assert_has(name, "demand"),
            }
        }
    }
}

#[test]
fn published_metrics_follow_from_their_counts() {
    for (file, sandbox) in [
        ("mem-broadwell-ep.json", intel_server(79, 1, &[0, 1, 2, 3, 6])),
        ("flops-dp-rocketlake-marker.json", intel_server(167, 1, &[])),
    ] {
        let Ok(text) = std::fs::read(checkout().join("../shared/data/counters").join(file)) else {
            return skip("../shared/data/counters");
        };
        let published: Value = serde_json::from_slice(&text).unwrap();
        let mut group = resolve(&sandbox, published["group"].as_str().unwrap());
        let fitted = |name: &str| published["fitted"][name].as_f64().unwrap();
        group.constants.insert("INVERSECLOCK".into(), fitted("clock_hz").recip());
        let count = |given: &Value| {
            let event =
                group.events.iter().find(|event| given["counter"] == event.counter).unwrap();
            assert_eq!(given["event"], event.name);
            Some(Count::new(event, given["value"].as_u64()?))
        };
        let counts = published["counts"].as_array().unwrap().iter().filter_map(count).collect();
        let columns = [Column { seconds: fitted("runtime_s"), counts, ..Column::default() }];
        let ours = Evaluation { group: &group, columns: &columns }.metrics();
        assert_eq!(ours.len(), published["metrics"].as_object().unwrap().len());
        for row in ours {
            let theirs = published["metrics"][&row.name].as_f64().unwrap();
            assert_near(row.cells[0].value().unwrap(), theirs, 0.00015);
        }
    }
}

#[test]
fn a_group_file_is_found_by_name_however_it_was_saved() {
    let sandbox = intel_server(85, 7, &[]);
    let text = "SHORT Mine\n\nEVENTSET\nPMC0:EDGEDETECT L1D_REPLACEMENT\n\nMETRICS\nLines [1/s] PMC0:EDGEDETECT/time\n\nLONG\nText";
    sandbox.put(".likwid/groups/CLX/MINE.txt", text);
    sandbox.put("saved.txt", format!("\u{feff}{}", text.replace('\n', "\r\n").replace(' ', "\t")));
    let (clean, saved) = (resolve(&sandbox, "mine"), resolve(&sandbox, "saved.txt"));
    assert_eq!(
        (clean.events[0].perf[0].config, &clean.metrics[0].name[..]),
        (0x4_0151, "Lines [1/s]")
    );
    assert_eq!((clean.events, clean.metrics), (saved.events, saved.metrics));

    for (old, new, message) in [
        (
            "REPLACEMENT",
            "REPLACEMNT",
            "line 4: CPU model cascadelake has no event L1D_REPLACEMNT; did you mean",
        ),
        ("/time", "/(time", "line 7: formula"),
        ("PMC0:EDGEDETECT L", "MBOX0C0 L", "line 4: L1D_REPLACEMENT needs a counter such as PMC0"),
        ("EDGEDETECT L", "THRESHOLD=0x100 L", "line 4: cmask takes a number that fits bits 24-31"),
    ] {
        sandbox.put("bad.txt", text.replace(old, new));
        sandbox.says("counters --arch CLX --dry-run -g bad.txt", 2, &format!("bad.txt, {message}"));
    }
}

#[test]
fn an_admin_adds_a_cpu_without_compiling() {
    let sandbox = intel_server(250, 0, &[]);
    let file = "title = 'Next Lake'\nextends = ['sapphirerapids']\nmatch = [{ model = '249-250' }]\n\
        [events.PMC]\nNEW = 'event=0x12,umask=3'\n\
        [groups.NEW]\nshort = 'New'\nwith = ['BASE']\nevents = 'NEW:PMC0'\nmetrics = 'Rate PMC0/FIXC0'";
    sandbox.put(NEXT, file);
    sandbox.put(".local/share/perfrig/cpus/._next.toml", "\0 What macOS puts beside a file");
    assert_eq!(resolve(&sandbox, "NEW").events[3].perf[0].config, 0x312);
    sandbox.put(NEXT, file.replace("FIXC0", "FIXC0 # at most 4"));
    assert_eq!(resolve(&sandbox, "NEW").metrics.last().unwrap().formula, "PMC0/FIXC0");
    for (old, new, message) in [
        ("short", "shrt", "next.toml, line 7"),
        ("sapphirerapids", "none", "it extends 'none'"),
        ("'249-250'", "250", "line 3: invalid type: integer `250`, expected a string; write one"),
        ("249-250", "249\u{2013}250", "next.toml: in 'match', model is"),
        ("title", "#", "next.toml: without a title"),
        ("'New'", "\u{201c}New\u{201d}", "replace U+201C"),
        ("title ", "title\u{a0}", "replace U+00A0"),
    ] {
        sandbox.put(NEXT, file.replace(old, new));
        sandbox.says("counters --sysroot root -a", 2, message);
    }
    for (old, new, message) in [
        (",umask", ";umask", "'umask=3' would be a caveat"),
        ("'BASE'", "'1', '2', '3', '4', '5', '6', '7', '8', '9'", "up to 8 groups"),
    ] {
        sandbox.put(NEXT, file.replace(old, new));
        sandbox.says("counters --sysroot root --dry-run -g NEW", 2, message);
    }
    sandbox.put(NEXT, file.replace("title", "#"));
    sandbox.says("counters --arch next -a", 2, "without a title");
}

#[test]
fn a_correction_to_a_shipped_cpu_file_holds_on_that_cpu() {
    let sandbox = intel_server(85, 7, &[]);
    let file = "extends = ['cascadelake']\n[events.PMC]\nL1D_REPLACEMENT = 'event=0x12,umask=3'";
    sandbox.put(".local/share/perfrig/cpus/cascadelake.toml", file);
    sandbox.put(".likwid/groups/CLX/MINE.txt", "EVENTSET\nPMC0 L1D_REPLACEMENT");
    assert_eq!(resolve(&sandbox, "MINE").events[0].perf[0].config, 0x312);
}

#[test]
fn a_repetition_finds_the_same_group() {
    let sandbox = Sandbox::new();
    sandbox.put("groups/SOFTWARE.txt", "EVENTSET\nSW0 MINOR_FAULTS");
    let mut run = sandbox.perfrig("run -o out -g SOFTWARE -- true");
    run.env("PERFRIG_GROUP_PATH", "groups").expect(0);
    assert_has(&sandbox.sh("cat out/reproduce.sh").stdout, "PERFRIG_GROUP_PATH=");
}

#[test]
fn a_wrong_cpu_file_is_named_where_it_costs_groups() {
    let sandbox = Sandbox::new();
    sandbox.put(".local/share/perfrig/cpus/bad.toml", "words");
    let ran = sandbox.run("run --strategy detailed --dry-run -- true");
    assert_has(&ran.stderr, "bad.toml, line 1");
    assert_has(&sandbox.run("doctor").stdout, "bad.toml, line 1");
}
