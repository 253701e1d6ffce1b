//! A program that uses perfrig as a library.

use crate::calls::built;
use crate::support::*;

#[test]
fn a_program_measures_and_reads_an_earlier_experiment() {
    let example = std::path::Path::new(PERFRIG).with_file_name("examples/slowdown");
    if !example.exists() {
        return skip("the example, which 'cargo test' builds without --test");
    }
    let sandbox = built("cc -O2 src/calls.c -o calls");
    sandbox.run("run -o before -- ./calls 20");
    let ran = sandbox.command(&example).args(["before", "./calls", "30"]).expect(0);
    assert_eq!(ran.stderr, "");
    for expected in
        ["wall time: ", "CPU time: ", "heavy_sort: 30 visits", "results: perfrig_calls_"]
    {
        assert_has(&ran.stdout, expected);
    }
    let script = sandbox.sh("cat perfrig_calls_initial_1x1/reproduce.sh").stdout;
    assert!(script.contains("--interval 0.1") && !script.contains("slowdown"), "{script}");
    assert_has(
        &sandbox.command(&example).args(["src", "true"]).expect(1).stderr,
        "not an experiment",
    );
}

#[test]
fn an_opened_experiment_has_the_numbers_of_its_report() {
    let sandbox = Sandbox::with_probe();
    sandbox.install("repeat");
    sandbox.run("run --strategy repeat --times 2 -o out -- ./probe burn 0.1");
    let experiment = perfrig::Experiment::open(sandbox.path("out")).unwrap();
    assert_eq!(experiment.passes().len(), 2);
    let (pass, report) = (experiment.main_pass(), sandbox.report("out"));
    assert_eq!(pass.wall_seconds, value(&report["program"]["wall_time"]));
    assert_near(pass.values["Tasks.CPUTime"], value(&report["program"]["cpu_time"]), 1e-6);
}

#[test]
fn the_built_in_plugins_pass_the_checks_that_authors_are_given() {
    use perfrig::sdk::testkit::{Step, check_endpoint};
    use perfrig::sdk::wire::abi::{BuiltIn, inventory};

    let (mut checks, mut failures) = (0, Vec::new());
    for BuiltIn(connect) in inventory::iter::<BuiltIn> {
        let name = perfrig::sdk::wire::Connection::new(connect()).describe().unwrap().name;
        check_endpoint(&|| connect(), &[], &mut |step| {
            if let Step::Found(finding) = step {
                eprintln!("{name}: {finding}");
                checks += 1;
                failures.extend(finding.is_failure().then(|| format!("{name}: {finding}")));
            }
        });
    }
    assert!(checks > 40 && failures.is_empty(), "{checks} checks: {failures:#?}");
}
