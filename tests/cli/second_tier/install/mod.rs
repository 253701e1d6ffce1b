mod tarball;
mod user;

use self::user::User;
use super::{cargo, target_directory, without_test_variables};
use crate::support::*;

#[test]
#[ignore = "second tier: it builds a release"]
fn a_new_users_first_command_measures_an_example() {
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
        return skip("a git checkout");
    }
    let Some(user) = User::new() else { return };
    // Each commit gets an address of its own, or cargo would take an earlier one's build for it.
    let commit = std::process::Command::new("git").args(["rev-parse", "HEAD"]).expect(0).stdout;
    let repository = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(commit.trim());
    let _ = std::os::unix::fs::symlink(checkout(), &repository);
    // A debug build has its dependencies ready, and the other tests cover the release.
    let mut install = cargo("install --debug --locked perfrig --git");
    install.arg(format!("file://{}", repository.display())).arg("--root").arg(user.0.path("opt"));
    // Apart from the checkout's own build, whose binary it would replace.
    install.env("CARGO_BUILD_BUILD_DIR", target_directory());
    let scratch = Sandbox::new();
    install.env("CARGO_TARGET_DIR", scratch.path("target")).expect(0);
    drop(scratch);
    user.measures_call_paths("$OPT/bin");
    user.finds_hdf5_built_into("$OPT/bin/perfrig");
}
