//! New plugins, built as their README says, away from the checkout.

use std::path::Path;

use crate::support::*;

/// `perfrig` is an installed one.
pub fn try_new_plugins(perfrig: &Path) {
    let sandbox = Sandbox::new();
    let path =
        format!("{}:{}", perfrig.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let is_for_cargo = |name: &str| {
        ["CARGO_HOME", "RUSTUP_", "CARGO_HTTP_", "CARGO_NET_", "CARGO_REGISTR"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    for (role, name, shown) in [
        ("source", "fan-speed", "FanSpeed.Count"),
        ("backend", "test", "Counters: TEST from test"),
        ("strategy", "best", "run 3"),
    ] {
        let told = sandbox.command(perfrig).args(["plugins", "new", role, name]).expect(0).stderr;
        let steps: Vec<_> = told.lines().filter_map(|line| line.strip_prefix("    ")).collect();
        // One directory and one profile for all three, so that the SDK's dependencies are built once.
        let script = format!("set -ex\nln -s ../target {name}/target\n{}", steps.join("\n"));
        let script = script.replace("cargo test", "cargo test --release");
        let mut shell = sandbox
            .shell(&format!("mkdir -p target; {script}; cargo fmt --check -p {name}-plugin"));
        shell.env("PATH", &path).env("HOME", std::env::var_os("HOME").unwrap());
        shell.envs(std::env::vars().filter(|(name, _)| is_for_cargo(name)));
        shell.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
        let ran = shell.expect(0);
        assert_has(&ran.stdout, "2 passed");
        assert_has(&ran.stderr, shown);
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    }
}

#[test]
#[ignore = "second tier: it builds three crates"]
fn new_plugins_build_pass_their_tests_and_run() {
    let sandbox = Sandbox::new();
    std::fs::copy(PERFRIG, sandbox.path("perfrig")).unwrap();
    try_new_plugins(&sandbox.path("perfrig"));
}
