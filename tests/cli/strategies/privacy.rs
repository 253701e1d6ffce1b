//! Secrets and private files stay out of what others can read.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// The files under `place` that have `hush` in them, and that the group or others can read.
pub fn leaks(sandbox: &Sandbox, place: &str) -> String {
    let search = r#"find "$0" -type d ! -path "$0" ! -perm /011 -prune -o -type f -perm /044 \
        -exec sh -c 'gzip -cdf "$0" | grep -qa hush' {} \; -print; find "$0" -name '*hush*'"#;
    sandbox.shell(search).arg(place).expect(0).stdout
}

pub fn mode(sandbox: &Sandbox, file: &str) -> String {
    format!("{:o}", sandbox.path(file).metadata().unwrap().permissions().mode() & 0o777)
}

fn shell(sandbox: &Sandbox, script: &str) -> Ran {
    sandbox.sh(&format!("umask 022; {script}"))
}

#[track_caller]
fn assert_reports_are_masked(sandbox: &Sandbox, experiment: &str) {
    for words in ["report", "report --format json", "report --format html", "compare --format json"]
    {
        let twice = if words.starts_with("compare") { experiment } else { "" };
        let ran = sandbox.run(&format!("{words} {experiment} {twice}"));
        assert!(!(ran.stdout + &ran.stderr).contains("hush"), "{words}");
    }
}

#[test]
fn a_secret_on_the_command_line_is_only_in_the_private_script() {
    let sandbox = Sandbox::new();
    let command = r#"env TOKEN=hush1 sh -c 'echo $TOKEN "$@"; : --password=hush2' sh \
        --api-key hush3 https://me:hush4@host/ --max-tokens=5 --keyframes 3"#;
    let ran =
        shell(&sandbox, &format!(r#""$PERFRIG" run --strategy detailed -o out -- {command}"#));
    assert_has(&ran.stdout, "hush1 --api-key hush3 https://me:hush4@host/");
    assert!(!ran.stderr.contains("hush"), "{}", ran.stderr);
    assert_eq!(leaks(&sandbox, "out"), "");
    assert_has(&sandbox.read("out/report.html"), "--max-tokens=5 --keyframes 3");
    assert_eq!(
        ["reproduce.sh", "experiment.json"].map(|file| mode(&sandbox, &format!("out/{file}"))),
        ["700", "644"]
    );
    assert_reports_are_masked(&sandbox, "out");
    assert_eq!(shell(&sandbox, "out/reproduce.sh").stdout, ran.stdout);
    let listed = shell(&sandbox, &format!(r#""$PERFRIG" run --dry-run -- {command}"#)).stdout;
    assert!(!listed.contains("hush"), "{listed}");
    assert_has(&sandbox.perfrig_unprivileged("report out").expect(0).stdout, "TOKEN=***");

    shell(&sandbox, r#""$PERFRIG" run -o plain -- true --max-tokens=5"#);
    assert_eq!(mode(&sandbox, "plain/reproduce.sh"), "755");
    shell(&sandbox, r#"SCOREP_X_TOKEN=hush "$PERFRIG" run -o variable -- true"#);
    assert_eq!(leaks(&sandbox, "variable"), "");
    shell(&sandbox, r#"echo hush >word; "$PERFRIG" run -o input -- true <word"#);
    assert_eq!(leaks(&sandbox, "input"), "");
    sandbox.says("run -- TOKEN=hush true", 127, "'TOKEN=***'");
}

#[test]
fn a_launchers_secret_is_masked_while_the_ranks_run_and_afterwards() {
    if crate::calls::installed_mpis().next().is_none() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.put("look", r#"find out -type f -perm /044 | xargs grep -l "$TOKEN"; echo "$TOKEN""#);
    let script = r#"umask 022; printf '#!/bin/sh\nfor w; do shift; case $w in TOKEN=*) export "$w";; *) set -- "$@" "$w";; esac; done; exec mpirun "$@"' >start
        chmod +x start; "$PERFRIG" run -o out -n 2 --launcher './start TOKEN=hush' -- sh look"#;
    let ran = sandbox.shell(script).with_mpi().expect(0);
    assert_eq!((ran.stdout.as_str(), leaks(&sandbox, "out").as_str()), ("hush\nhush\n", ""));
    assert_reports_are_masked(&sandbox, "out");
}

#[test]
fn an_old_experiment_is_masked_when_it_is_reported() {
    let sandbox = Sandbox::new();
    let old = checkout().join("tests/data/release-0.1/experiment");
    sandbox.command("cp").arg("-r").arg(old).arg("old").expect(0);
    let mut record = sandbox.read_json("old/experiment.json");
    record["command"] = serde_json::json!(["./app", "--password=hush"]);
    record["passes"][0]["plan"]["environment"]["TOKEN"] = "hush2".into();
    record["passes"][0]["plan"]["label"] = "TOKEN=hush2".into();
    record["warnings"] = serde_json::json!(["the login with 'hush' failed"]);
    sandbox.put("old/experiment.json", record);
    assert_reports_are_masked(&sandbox, "old");
    assert_eq!(sandbox.report("old")["command"][1], "--password=***");
}

#[test]
fn values_of_a_private_recipe_are_masked_and_its_sweep_still_compares() {
    for closing in ["chmod 600 study/r", "chmod 700 study"] {
        let sandbox = Sandbox::new();
        sandbox.put(
            "study/r",
            "[environment]\nA = 'hush'\n[sweep.environment]\nB = ['hush1', 'hush2']",
        );
        let run = r#""$PERFRIG" run --strategy custom --recipe study/r -o out -- printenv A B"#;
        let ran = shell(&sandbox, &format!("chmod -R a+rX study; {closing}; {run}"));
        assert_eq!(ran.stdout, "hush\nhush1\nhush\nhush2\n");
        assert!(!ran.stderr.contains("hush"), "{}", ran.stderr);
        assert_eq!(shell(&sandbox, "out/passes/2/reproduce.sh -o again").stdout, ran.stdout);
        assert_eq!(leaks(&sandbox, "out") + &leaks(&sandbox, "again"), "");
        let compared = sandbox.perfrig_unprivileged("compare out").expect(0).stdout;
        assert!(compared.contains("B=***1") && compared.contains("B=***2"), "{compared}");
    }
}

#[test]
fn a_recipe_that_is_no_more_private_than_the_results_loses_only_its_secrets() {
    for umask in ["022", "077"] {
        let sandbox = Sandbox::new();
        let script = format!(
            r#"umask {umask}; printf '[environment]\nDB_PASSWORD = "hush"\n[sweep.environment]\nSIZE = [10, 20]' >r
            "$PERFRIG" run --strategy custom --recipe r -o out -- true"#
        );
        assert_has(&sandbox.shell(&script).expect(0).stderr, "2 SIZE=20");
        assert_eq!(
            (leaks(&sandbox, "out").as_str(), mode(&sandbox, "out/inputs/recipe").as_str()),
            ("", "600")
        );
    }
}

#[test]
fn a_recipe_in_a_closed_home_shows_its_values_in_a_closed_scratch_directory() {
    for (recipe, shown) in [("644", "SIZE=20"), ("600", "SIZE=***2")] {
        let sandbox = Sandbox::new();
        sandbox.put("home/r", "[sweep.environment]\nSIZE = [10, 20]");
        let script = format!(
            r#"mkdir scratch; chmod 700 home scratch; chmod {recipe} home/r
            "$PERFRIG" run --strategy custom --recipe home/r -o scratch/out -- true"#
        );
        assert_has(&shell(&sandbox, &script).stderr, shown);
    }
}

#[test]
fn a_killed_run_leaks_nothing_before_or_after_it_is_completed() {
    let sandbox = Sandbox::new();
    sandbox.put("r", "filter = 'f'\n[environment]\nA = 'hush'");
    sandbox.put("f", excluding("hush_*"));
    let program = "until grep -qa started out/journal/1.0; do sleep 0.1; done; kill -KILL $PPID";
    let run = format!(r#""$PERFRIG" run --strategy custom --recipe r -o out -- sh -c '{program}'"#);
    shell(&sandbox, &format!("chmod 600 r f; (umask 027; {run}); true"));
    assert_eq!(leaks(&sandbox, "out"), "");
    shell(&sandbox, r#""$PERFRIG" report out"#);
    assert_eq!(leaks(&sandbox, "out"), "");
    assert_has(&sandbox.read("out/scorep.filter"), "hush_*");
    assert_eq!(
        ["series.h5", "report.html"].map(|file| mode(&sandbox, &format!("out/{file}"))),
        ["640"; 2]
    );
}

#[test]
fn private_filters_inputs_and_settings_stay_private() {
    let sandbox = after_initial_run();
    sandbox.put("f", excluding("hush_* *_leaf"));
    sandbox.put("in", "hush");
    sandbox.put(".config/perfrig/config.toml", "[plugins.network]\ninterfaces = 'hush0'");
    let run = r#""$PERFRIG" run --strategy detailed --filter f -o out -- ./calls 20 <in"#;
    let ran = shell(
        &sandbox,
        &format!("chmod 600 f in .config/perfrig/config.toml; {run}; out/reproduce.sh -o again"),
    );
    assert_eq!(leaks(&sandbox, "out") + &leaks(&sandbox, "again"), "");
    shell(&sandbox, "mkdir job; out/reproduce.sh --script job/script");
    assert_eq!(leaks(&sandbox, "job"), "");
    assert!(!ran.warnings().is_empty() && !ran.stderr.contains("hush"), "{}", ran.stderr);
    assert_eq!(Tree::read(&sandbox, "again").visits_of("mix_leaf"), 0);
    sandbox.perfrig_unprivileged("report out").expect(0);
}

#[test]
fn what_is_made_from_a_private_profile_is_private() {
    let sandbox = after_initial_run();
    let script = r#"chmod 700 perfrig_calls_initial_1x1; "$PERFRIG" score -g perfrig_calls_initial_1x1
        EDITOR=true "$PERFRIG" run --strategy finetuned --edit-filter -o edited -- ./calls 1
        "$PERFRIG" run --strategy finetuned --from perfrig_calls_initial_1x1 -o out -- ./calls 1"#;
    shell(&sandbox, script);
    for file in ["initial_scorep.filter", "calls.filter", "out/inputs/filter", "out/scorep.filter"]
    {
        assert_eq!(mode(&sandbox, file), "600", "{file}");
    }
}

#[test]
fn merged_extracted_and_replaced_files_get_no_wider_mode() {
    let sandbox = Sandbox::new();
    sandbox
        .command("cp")
        .arg("-r")
        .arg(checkout().join("tests/data/slurm/real"))
        .arg(".")
        .expect(0);
    let script = r#"chmod -R a+rX,go-w real; "$PERFRIG" series merge -j 2 -o open.h5 real
        touch old.csv counts.txt; chmod 640 old.csv counts.txt
        "$PERFRIG" series extract -s Tasks -o old.csv open.h5
        "$PERFRIG" counters -g SOFTWARE -o counts.txt true
        cp open.h5 closed.h5; chmod 600 closed.h5
        "$PERFRIG" series extract -s Tasks -o new.csv closed.h5"#;
    let closed = r#"chmod 700 real/root; "$PERFRIG" series merge -j 2 -o merged.h5 real"#;
    let copied = checkout().join("tests/data/slurm/real");
    shell(
        &sandbox,
        &format!("set -e; {script}; rm -r real; cp -r '{}' .; {closed}", copied.display()),
    );
    let modes = ["open.h5", "old.csv", "counts.txt", "new.csv", "merged.h5"]
        .map(|file| mode(&sandbox, file));
    assert_eq!(modes, ["644", "640", "640", "600", "600"]);
}
