//! `reproduce.sh` gives the program the input and the variables that it had.

use super::*;

const RUN: &str = r#""$PERFRIG" run -q -o first --"#;

fn again(sandbox: &Sandbox, before: &str, status: i32) -> Ran {
    sandbox.shell(&format!("rm -rf again; {before} first/reproduce.sh -q -o again")).expect(status)
}

#[test]
fn a_small_input_is_kept_from_where_the_run_began_to_read() {
    let sandbox = Sandbox::new();
    sandbox.put("it's in", "header\n1000");
    let ran = sandbox.sh(&format!(r#"{{ read -r _; {RUN} cat; }} <"it's in""#));
    assert_eq!(ran.stdout, "1000\n");
    // As for a colleague, who cannot read the copy.
    assert_eq!(again(&sandbox, "mv first/inputs/stdin.dat copy;", 0).stdout, "1000\n");
    sandbox.sh("mv copy first/inputs/stdin.dat");
    sandbox.put("it's in", "changed");
    assert_eq!(again(&sandbox, "", 0).stdout, "1000\n");
    assert_eq!(sandbox.sh("again/reproduce.sh -q").stdout, "1000\n");
    assert_eq!(again(&sandbox, r#"PERFRIG_INPUT="it's in""#, 0).stdout, "changed\n");
    assert_has(&again(&sandbox, r#"<"it's in""#, 0).stderr, "name another file in PERFRIG_INPUT");
}

#[test]
fn a_large_input_is_read_in_place_unless_it_has_changed() {
    let sandbox = Sandbox::new();
    sandbox.put("$big", format!("header\n{}", "x".repeat(2_000_000)));
    let ran = sandbox.sh(&format!("{{ read -r _; {RUN} wc -c; }} <'$big'"));
    assert_eq!([ran.stdout, again(&sandbox, "", 0).stdout], ["2000001\n"; 2]);
    assert!(!sandbox.path("first/inputs").exists());
    sandbox.sh("touch -d '1 hour ago' '$big'");
    let refused = again(&sandbox, "", 2);
    assert_has(&refused.stderr, "$big, has changed or is gone");
    assert_eq!(refused.stdout, "");
}

#[test]
fn a_pipe_must_be_given_again() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("echo 1 | {RUN} cat"));
    assert_has(&again(&sandbox, "", 0).stderr, "came from a pipe");
    let fed = again(&sandbox, "echo 2 |", 0);
    assert_eq!((fed.stdout.as_str(), fed.stderr.contains("a pipe")), ("2\n", false));
}

#[test]
fn the_variables_are_those_of_the_run() {
    let sandbox = Sandbox::new();
    let had =
        "SCOREP_TOTAL_MEMORY=2G UCX_TLS='a b\nc=d' CUDA_VISIBLE_DEVICES=1 SIZE=hush SLURM_X=1";
    let show = "env | grep -E '^(SCOREP|UCX|CUDA|SIZE|SLURM|OMP|LD_BIND|EXTRA|c=)' | sort";
    sandbox.sh(&format!(r#"{had} {RUN} sh -c "{show}""#));
    assert!(!sandbox.read("first/reproduce.sh").contains("hush"));

    let kept = "SCOREP_TOTAL_MEMORY=2G\nSLURM_X=2\nUCX_TLS=a b\nc=d\n";
    for shell in ["", "bash"] {
        let now = "OMP_NUM_THREADS=5 LD_BIND_NOW=1 EXTRA=1 SCOREP_TOTAL_MEMORY=1M SLURM_X=2";
        let ran = again(&sandbox, &format!("{now} {shell}"), 0);
        assert_eq!(ran.stdout, format!("CUDA_VISIBLE_DEVICES=1\n{kept}"));
        assert_has(&ran.stderr, "set those that matter: SIZE\n");
        assert_has(&ran.stderr, " OMP_NUM_THREADS");
    }
    let key = again(&sandbox, "KEY='a\nhush=='", 0).stderr;
    assert!(key.contains(" KEY") && !key.contains("hush"), "{key}");
    let in_job = again(&sandbox, "SLURM_JOB_ID=3 CUDA_VISIBLE_DEVICES=0 SIZE=2", 0);
    assert_has(&in_job.stdout, "CUDA_VISIBLE_DEVICES=0\nSCOREP_TOTAL_MEMORY=2G\nSIZE=2\n");
    assert!(!again(&sandbox, "OMPI_MCA_pmix=x", 0).stdout.contains("OMPI_"));
    assert_has(
        &again(&sandbox, "OMPI_MCA_pmix=x PMI_RANK=0 PMI_SIZE=1", 0).stdout,
        "OMPI_MCA_pmix=x",
    );
    if have("shellcheck") {
        sandbox.sh("shellcheck --severity=warning first/reproduce.sh");
    }
}

#[test]
fn a_suggested_run_has_the_input_and_no_secret() {
    let sandbox = built("gcc -O2 src/calls.c -o calls");
    sandbox.put("in put", "1");
    let suggestion = |command: &str| {
        sandbox.sh(&format!("rm -rf first; {RUN} {command} <'in put'"));
        let mut record = sandbox.read_json("first/experiment.json");
        // Advice needs a run of some length.
        record["passes"][0]["ranks"][0]["wall_seconds"] = 100.into();
        record["passes"][0]["call_paths"]["overhead_seconds"] = 1000.into();
        sandbox.put("first/experiment.json", record);
        let findings = sandbox.report("first")["findings"].clone();
        let mut commands =
            findings.as_array().unwrap().iter().filter_map(|finding| finding["command"].as_str());
        commands.find(|command| command.contains("finetuned")).unwrap().to_owned()
    };
    assert!(suggestion("./calls 20").ends_with("/in put'"));
    let masked = suggestion("env TOKEN=hush ./calls 20");
    assert_eq!(masked, r#"first/reproduce.sh --strategy finetuned --from first"#);
    sandbox.sh(&format!("{masked} -o tuned"));
    assert_eq!(sandbox.report("tuned")["strategy"], "finetuned");
}
