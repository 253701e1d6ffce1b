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
#[ignore = "second tier: it builds a release"]
fn cargo_install_gives_a_binary_that_works_alone() {
    if !checkout().join(".git").exists() {
        return skip("this is not a git checkout");
    }
    let sandbox = Sandbox::new();
    // Only the dependencies' builds may be reused: cargo takes an earlier commit's for current.
    let lock = std::fs::read_to_string(checkout().join("Cargo.lock")).unwrap();
    let names = lock.lines().filter_map(|line| line.strip_prefix("name = \"")?.strip_suffix('"'));
    let own = names.filter(|name| name.starts_with("perfrig"));
    cargo("clean --release").args(own.flat_map(|name| ["-p", name])).expect(0);
    let mut install = cargo("install --locked perfrig --git");
    install
        .arg(format!("file://{}", checkout().display()))
        .arg("--root")
        .arg(sandbox.path("prefix"));
    // Apart from the checkout's own release, whose binary it would replace.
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
