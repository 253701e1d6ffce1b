use super::*;

const RECIPE: &str = r#"repetitions = 2
sources = ["task"]
groups = []
interval = "50ms"
[environment]
FIXED = "it's \"$HOME\""
[sweep]
threads = [1, 3]
[sweep.environment]
SIZE = ["a b", 2]
"#;
const SHOW: &str = r#"echo "$OMP_NUM_THREADS/$SIZE/$FIXED/$0""#;

#[test]
fn a_recipe_runs_every_combination_and_is_repeated_whatever_the_words_hold() {
    let sandbox = Sandbox::new();
    let place = r#"a "b" $c's"#;
    sandbox.put(
        &format!("{place}/my $recipe.toml"),
        format!("\u{feff}{}", RECIPE.replace('\n', "\r\n")),
    );
    let mut run = sandbox.perfrig("run --strategy custom -o out --recipe");
    let ran = run
        .args(["my $recipe.toml", "sh", "-c", SHOW, "`x` \\"])
        .current_dir(sandbox.path(place))
        .expect(0);
    let round = ["1/a b", "1/2", "3/a b", "3/2"]
        .map(|pass| format!("{pass}/it's \"$HOME\"/`x` \\\n"))
        .concat();
    assert_eq!(ran.stdout, round.repeat(2));
    assert_has(&ran.stderr, "the program will run 8 times");
    assert_has(&ran.stderr, "8 threads=3 SIZE=2 #2");
    let plan =
        &sandbox.read_json(&format!("{place}/out/passes/8/experiment.json"))["passes"][0]["plan"];
    assert_eq!(
        (&plan["interval"], plan["sources"].to_string()),
        (&0.05.into(), r#"["task"]"#.into())
    );

    fs::remove_file(sandbox.path(place).join("my $recipe.toml")).unwrap();
    for script in ["out/reproduce.sh", "out/passes/3/reproduce.sh"] {
        assert_eq!(sandbox.command(sandbox.path(place).join(script)).expect(0).stdout, ran.stdout);
    }
}

#[test]
fn a_dry_run_prints_the_passes_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.put("r.toml", RECIPE);
    let ran = sandbox.run("run --strategy custom --recipe r.toml --dry-run -- touch ran");
    assert_has(&ran.stdout, "Pass 8 of 8  threads=3 SIZE=2 #2\n  command      touch ran\n");
    assert_has(&ran.stdout, "SIZE='a b'");
    let passes = sandbox.run("run --dry-run --format json -t 2 -- touch ran").json();
    assert_eq!((passes.as_array().unwrap().len(), &passes[0]["threads"]), (1, &2.into()));
    assert_eq!(sandbox.list("."), ["r.toml"]);
}

#[test]
fn a_mistake_stops_it_before_the_first_pass() {
    let sandbox = Sandbox::new();
    for (recipe, message) in [
        (
            "[environment]\nOMP_NUM_THREADS = 4\n[sweep]\nthreads = [1, 2]",
            "it sets OMP_NUM_THREADS",
        ),
        ("repetitons = 2", "r.toml, line 1: unknown key 'repetitons'; did you mean 'repetitions'?"),
        (r#"sources = ["enrgy"]"#, "did you mean 'energy'?"),
        (r#"filter = "none""#, "r.toml, line 1: "),
        ("[sweep]\nprocesses = [1, 2]", "there is no mpirun"),
        (
            "repetitions = 101\n[sweep.environment]\nA = [1,1,1,1,1,1,1,1,1,1]\nB = [1,1,1,1,1,1,1,1,1,1]",
            "more than 10000",
        ),
    ] {
        sandbox.put("r.toml", recipe);
        let ran = sandbox
            .perfrig("run --strategy custom --recipe r.toml -- /bin/echo ran")
            .env("PATH", "/none")
            .expect(2);
        assert_has(&ran.stderr, message);
        assert_eq!((ran.stdout, sandbox.list(".")), (String::new(), vec!["r.toml".to_owned()]));
    }
    sandbox.says("run --strategy custom -- true", 2, "--recipe");
}

#[test]
fn a_recipes_filter_lies_beside_it_and_is_kept() {
    let sandbox = built("gcc -O2 src/calls.c -o calls");
    sandbox.put("study/r.toml", r#"filter = "f""#);
    sandbox.put("study/f", excluding("*_leaf"));
    measure(&sandbox, "--strategy custom --recipe study/r.toml -- ./calls 20", 0);
    sandbox.sh("rm -r study; out/reproduce.sh -o again");
    assert_eq!(
        ["fib", "mix_leaf"].map(|name| Tree::read(&sandbox, "again").visits_of(name)),
        [167_220, 0]
    );
}

#[test]
fn the_shipped_recipes_work() {
    let sandbox = with_sources();
    let ran = sandbox.run("run --strategy custom --recipe energy -- true");
    assert_has(&ran.stderr, "24 threads=8 OMP_WAIT_POLICY=active #3");
    if crate::calls::installed_mpis().next().is_some() {
        let ran = sandbox.run("run --strategy custom --recipe scaling --dry-run -- true");
        assert_has(&ran.stdout, "Pass 18 of 18  processes=4 threads=2 #3");
        sandbox.put("r.toml", "[sweep]\nprocesses = [1, 3]");
        let ran =
            sandbox.perfrig("run --strategy custom --recipe r.toml -- echo x").with_mpi().expect(0);
        assert_eq!(ran.stdout, "x\n".repeat(4));
    }
}

#[test]
fn a_sweeps_one_process_is_not_left_to_the_launcher() {
    let sandbox = Sandbox::new();
    sandbox.put("r.toml", "[sweep]\nprocesses = [1, 2]");
    let ran = sandbox.run("run --strategy custom --recipe r.toml --dry-run -- srun true");
    assert_has(&ran.stdout, "srun -n 1 true\n");
    assert_has(&ran.stdout, "srun -n 2 true\n");
    assert_has(&sandbox.run("run --dry-run -- srun true").stdout, "srun true\n");
}

#[test]
fn one_process_by_flag_replaces_the_launchers_count() {
    let sandbox = Sandbox::new();
    for launcher in ["srun -n 4", "srun"] {
        let ran = sandbox.run(&format!("run -n 1 --dry-run -- {launcher} true"));
        assert_has(&ran.stdout, "srun -n 1 true\n");
    }
}
