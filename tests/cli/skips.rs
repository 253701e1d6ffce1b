//! The rule that a skipped test fails `tests/run` unless `tests/skips.txt` excuses it.

use crate::support::*;

const LIST: &str = "root | Not ours | echo | true
package * | No apt | [ -e no-apt ]
no reason | | true
no condition | Because |";

fn check(sandbox: &Sandbox, output: &str, status: i32) -> String {
    sandbox.put("list", LIST);
    sandbox.put("output", output);
    let mut check = sandbox.shell(r#""$0"/tests/rigs/check-skips list <output"#);
    check.arg(checkout()).expect(status).stdout
}

#[test]
fn a_need_is_excused_only_with_a_reason_and_where_its_condition_holds() {
    let sandbox = Sandbox::new();
    assert_eq!(check(&sandbox, "test a ... ok\ntest b ... ignored, second tier: slow", 0), "");
    assert_eq!(check(&sandbox, &skip_line("a", "root"), 0), "excused: a: needs root. Not ours\n");
    for need in ["package strace", "rooted", "no reason", "no condition", "$(true)root"] {
        let output = format!("test z ... {}{}", skip_line("a::b", need), skip_line("c", "root"));
        assert_has(
            &check(&sandbox, &output, 1),
            &format!("NOT EXCUSED by list: a::b: needs {need}"),
        );
    }
    for output in ["SKIPPED in other words", "test a ... ignored", "test a ... ignored, flaky"] {
        check(&sandbox, output, 1);
    }
    sandbox.put("no-apt", "");
    check(&sandbox, &skip_line("a", "package strace"), 0);
}

/// With stand-ins for all that `tests/run` starts.
#[test]
fn the_run_fails_for_a_skip_a_failure_or_a_failed_install() {
    let sandbox = Sandbox::new();
    let copy = r#"mkdir -p tests/rigs .ci bin target/python-tools/bin; touch package quickstart .ci/run
        for file in run skips.txt rigs/check-skips; do cp "$0"/tests/$file tests/$file; done"#;
    sandbox.shell(copy).arg(checkout()).expect(0);
    let stand_in = "#!/bin/sh\ncase \"${0##*/} $*\" in $WHERE) eval \"$THEN\" ;; esac";
    let programs = "install-packages tests/rigs/nvidia-wheels tests/rigs/pythons bin/cargo \
        tests/rigs/browser-tools bin/shellcheck bin/python3 bin/rustfmt \
        target/python-tools/bin/pip target/python-tools/bin/ruff";
    programs.split(' ').for_each(|program| sandbox.put(program, stand_in));
    sandbox.sh(&format!("chmod +x {programs}"));
    for (place, action, status) in [
        ("*", "true", 0),
        ("cargo test*", "echo 'SKIPPED a: needs events in libpfm4: X' >&2", 0),
        ("cargo test*space", "echo 'SKIPPED a: needs luck' >&2", 1),
        ("*--ignored*::scaffold:: ::old*", "echo 'SKIPPED a: needs luck' >&2", 1),
        ("cargo test*space", "exit 101", 1),
        ("*--ignored*::scaffold:: ::old*", "exit 101", 1),
        ("cargo clippy --locked*", "exit 101", 1),
        ("rustfmt*templates*", "exit 1", 1),
        ("pip*", "exit 7", 7),
    ] {
        let mut run = sandbox.shell("PATH=$PWD/bin:$PATH tests/run --full");
        run.env("WHERE", place).env("THEN", action).expect(status);
    }
}

/// The second tier builds with the workspace's.
#[test]
fn the_least_rust_version_is_the_same_wherever_it_is_stated() {
    let least = env!("CARGO_PKG_RUST_VERSION");
    let read = |file| std::fs::read_to_string(checkout().join(file)).unwrap();
    for file in ["sdk/Cargo.toml", "cli/scaffold/templates/manifest.toml"] {
        assert_has(&read(file), &format!("rust-version = \"{least}\""));
    }
    for file in ["README.md", "docs/install.md", "docs/plugins.md", "install-packages"] {
        assert_has(&read(file), &format!("Rust {least}"));
    }
}
