//! Plugins that are built away from the checkout, each with its own copy of the SDK.

use std::process::Command;

use crate::release::{assert_plugin_works, kept};
use crate::support::*;

/// A shell with cargo and an installed perfrig. All crates share one directory and one profile, so
/// that the SDK's dependencies are built once.
fn shell(sandbox: &Sandbox, name: &str, script: &str) -> Command {
    let script = script.replace("cargo test", "cargo test --release");
    let mut shell = sandbox.shell(&format!("set -ex; ln -s ../target {name}/target; {script}"));
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    shell.env("PATH", path).env("HOME", std::env::var_os("HOME").unwrap());
    let for_cargo = ["CARGO_HOME", "RUSTUP_", "CARGO_HTTP_", "CARGO_NET_", "CARGO_REGISTR"];
    shell.envs(
        std::env::vars()
            .filter(|(name, _)| for_cargo.iter().any(|prefix| name.starts_with(prefix))),
    );
    shell.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
    shell
}

#[test]
#[ignore = "second tier: it builds a crate of each kind"]
fn new_plugins_work_as_they_are_and_so_does_one_from_the_first_release() {
    let sandbox = Sandbox::new();
    sandbox.sh(r#"mkdir bin target kept; cp "$PERFRIG" bin"#);
    for (role, name, shown) in [
        ("source", "fan-speed", "FanSpeed.Count"),
        ("backend", "test", "Counters: TEST from test"),
        ("profiler", "waits", "nanosleep"),
        ("strategy", "best", "run 3"),
        ("check", "kernel-time", "Much time goes to the kernel"),
    ] {
        let told =
            sandbox.command("bin/perfrig").args(["plugins", "new", role, name]).expect(0).stderr;
        let steps: Vec<_> = told.lines().filter_map(|line| line.strip_prefix("    ")).collect();
        let script = format!("{}; cargo fmt --check -p {name}-plugin", steps.join("; "));
        let ran = shell(&sandbox, name, &script).expect(0);
        assert_has(&ran.stdout, "2 passed");
        assert_has(&(ran.stderr.clone() + &ran.stdout), shown);
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    }

    let build = r#"cd kept; tar -xzf "$0"/crate.tar.gz; cp -r "$0"/src .; cargo build --release
        mkdir ../plugins; cp target/release/libkept_plugin.so ../plugins"#;
    shell(&sandbox, "kept", build).arg(kept().join("plugin")).expect(0);
    assert_plugin_works(&sandbox);
}
