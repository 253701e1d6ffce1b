use super::{cargo, target_directory, without_test_variables};
use crate::support::*;

#[test]
#[ignore = "second tier: it builds a release"]
fn the_readmes_first_command_measures_an_example() {
    let sandbox = Sandbox::new();
    let mut quickstart =
        without_test_variables(std::process::Command::new(checkout().join("quickstart")));
    let ran = quickstart.current_dir(sandbox.path(".")).expect(0);
    assert_has(&ran.stdout, "checksum ");
    assert_has(&ran.stderr, "visits  heavy_sort");
    assert_has(&ran.stderr, "Results are in perfrig_calls_initial_1x1");
    assert!(target_directory().join("release/perfrig").exists());
}

#[test]
#[ignore = "second tier: it builds perfrig again"]
fn cargo_install_gives_a_binary_that_works_alone() {
    if !checkout().join(".git").exists() {
        return skip("this is not a git checkout");
    }
    let sandbox = Sandbox::new();
    // Each commit gets an address of its own, or cargo would take an earlier one's build for it.
    let commit = std::process::Command::new("git").args(["rev-parse", "HEAD"]).expect(0).stdout;
    let repository = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(commit.trim());
    let _ = std::os::unix::fs::symlink(checkout(), &repository);
    // A debug build has its dependencies ready, and the other tests cover the release.
    let mut install = cargo("install --debug --locked perfrig --git");
    install
        .arg(format!("file://{}", repository.display()))
        .arg("--root")
        .arg(sandbox.path("prefix"));
    // Apart from the checkout's own build, whose binary it would replace.
    install.env("CARGO_BUILD_BUILD_DIR", target_directory());
    install.env("CARGO_TARGET_DIR", sandbox.path("target")).expect(0);

    let libraries = sandbox.command("ldd").arg("prefix/bin/perfrig").expect(0).stdout;
    assert!(!libraries.contains("hdf5") && !libraries.contains("libz"), "{libraries}");
    let script =
        "mv prefix/bin/perfrig alone; rm -r prefix; ./alone run -o out -- true; ./alone report out";
    assert_has(&sandbox.shell(script).expect(0).stdout, "CPU time");
    let script = r#"./alone instrument cc -O2 "$0" -o calls && ./alone run -q -- ./calls &&
        ./alone run --strategy finetuned -- ./calls"#;
    let ran = sandbox.shell(script).arg(checkout().join("tests/workloads/calls.c")).expect(0);
    assert_has(&ran.stderr, "100 visits  heavy_sort");
    if have("sh5util") {
        assert_eq!(sandbox.extract("out", "Tasks")["CPUTime"].len(), 2);
    }
}
