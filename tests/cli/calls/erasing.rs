//! Filtered and throttled functions lose their hooks.

use super::*;

#[test]
#[cfg(target_arch = "x86_64")]
fn call_sites_are_overwritten_while_threads_run_them() {
    let sandbox = built("gcc -O2 -fcf-protection=none -pthread src/own_code.c -o own");
    assert_eq!(sandbox.sh("./own").stdout, "16000004 2 2\n");
    assert_eq!(measure(&sandbox, "--no-throttle -- ./own", 0).0.stdout, "16000004 0 0\n");
    for flags in ["", "--no-throttle --exclude tiny"] {
        let (ran, tree) = measure(&sandbox, &format!("{flags} -- ./own"), 0);
        assert_eq!(ran.stdout, "16000004 0 2\n");
        assert_eq!(tree.visits_of("THREADS/work/kept"), 4);
        assert_eq!(tree.visits_of("tiny") > 0, flags.is_empty());
        tree.assert_unqualified();
    }
}

const FILTERED: &str =
    "main=1 main/setup=1 main/hash_block=2000 main/heavy_sort=20 main/heavy_smooth=20";
const EXCLUDE: &str = "--no-throttle --exclude run_round,fib --exclude mix_leaf,clamp_leaf";

#[test]
fn callees_of_a_filtered_function_go_to_its_caller() {
    for compiler in compilers() {
        let sandbox = built(&format!("{compiler} -O2 src/calls.c -o calls"));
        let (ran, tree) = measure(&sandbox, &format!("{EXCLUDE},mixleaf -- ./calls 20"), 0);
        tree.assert_paths(FILTERED);
        tree.assert_unqualified();
        assert_eq!(
            ran.warnings(),
            ["perfrig: warning: --exclude: the program has no function 'mixleaf'"]
        );
        sandbox.sh("out/reproduce.sh -o again");
        Tree::read(&sandbox, "again").assert_paths(FILTERED);
    }
}

#[test]
fn cpp_functions_are_excluded_by_any_of_their_names() {
    let sandbox = built("g++ -O2 src/particles.cpp -o particles");
    let mut run =
        sandbox.perfrig("run -o out --exclude sim::step,_ZN3sim4wrapEi,sim::operator/ --exclude");
    let ran = run.args(["sim::check(long)", "./particles", "2"]).expect(0);
    assert_eq!(ran.warnings(), [""; 0]);
    let paths = Tree::read(&sandbox, "out").paths().join("\n");
    assert!(
        ["step", "wrap(int)", "operator/", "check"].iter().all(|name| !paths.contains(name)),
        "{paths}"
    );
    assert_has(&paths, "main/sim::wrap(long)=4000");
}

#[test]
fn where_code_cannot_be_written_the_hook_checks_and_the_profile_says_so() {
    for compiler in compilers() {
        let sandbox = built(&format!("{compiler} -O2 src/calls.c -o calls"));
        let ran = Ran::from(
            sandbox.shell("cc src/sealed.c -o sealed && ./sealed ./calls 20").output().unwrap(),
        );
        if ran.status == Some(77) {
            return skip("Linux 6.3");
        }
        assert_eq!(ran.stdout, "checksum eebb28fa74debda6\n");
        let (ran, tree) = measure(&sandbox, &format!("{EXCLUDE} -- ./sealed ./calls 20"), 0);
        tree.assert_paths(FILTERED);
        assert_has(tree.says("caveats"), "could not be written to");
        assert_has(&ran.stderr, "could not be written to");
        let (_, tree) = measure(&sandbox, "-- ./sealed ./calls 20", 0);
        assert!(tree.region("mix_leaf").is_throttled() && tree.visits_of("mix_leaf") < 1_000_000);
        assert_eq!(tree.row("visits", "main/run_round/hash_block"), [2000.0]);
    }
}

#[test]
fn a_short_burst_of_tiny_calls_is_not_throttled() {
    let sandbox = built("gcc -O2 -pthread src/flow.c -o flow");
    let (_, tree) = measure(&sandbox, "-- ./flow leaves 100000", 0);
    assert_eq!((tree.region("leaf").is_throttled(), tree.visits_of("leaf")), (false, 100_000));
}
