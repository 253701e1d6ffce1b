//! The host stays small, and knows no plugin.

use std::fs::read_to_string;

use perfrig_machine::entries;

use crate::support::*;

fn lines_of_rust(path: &std::path::Path) -> usize {
    match path.extension() {
        Some(extension) if extension == "rs" => read_to_string(path).unwrap().lines().count(),
        _ => entries(path).iter().map(|(_, inner)| lines_of_rust(inner)).sum(),
    }
}

#[test]
fn the_host_has_at_most_4000_lines() {
    let lines = lines_of_rust(&checkout().join("core/host"));
    assert!((1..=4000).contains(&lines), "{lines} lines; move a job to its subject's library");
}

#[test]
fn the_host_names_no_plugin_and_nothing_that_runs_inside_a_program() {
    let manifest = read_to_string(checkout().join("core/host/Cargo.toml")).unwrap();
    let kinds = "source backend profiler strategy check tuning runtime sampler preload injected";
    for kind in kinds.split(' ') {
        assert!(!manifest.contains(&format!("perfrig-{kind}")), "it names perfrig-{kind}");
    }
    assert!(!manifest.contains("path ="), "it names a crate outside the workspace's list");
}
