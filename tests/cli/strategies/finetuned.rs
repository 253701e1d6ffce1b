use super::*;

const RUN: &str = "--strategy finetuned";
const HEAVY: &str = "main=1 main/setup=1 main/run_round=20 main/run_round/heavy_sort=20 main/run_round/heavy_smooth=20";

#[test]
fn a_generated_filter_keeps_exact_counts_of_all_but_the_throttled() {
    let sandbox = after_initial_run();
    let (ran, tree) = measure(&sandbox, &format!("{RUN} --overhead 20% -- ./calls 20"), 0);
    let all = format!("{HEAVY} main/run_round/hash_block=2000");
    tree.assert_paths(&all);
    assert_has(&ran.stderr, "generated from perfrig_calls_initial_1x1 excludes 3 functions");
    let filter = sandbox.read("out/scorep.filter");
    assert_has(&filter, "MANGLED mix_leaf");
    assert_eq!(filter.matches("throttled: it was called so often").count(), 3);

    // A tighter budget, on top of the newest run's filter.
    let ran = sandbox.run(&format!("run {RUN} --overhead 0.05% -o tight -- ./calls 20"));
    assert_has(&ran.stderr, "generated from out excludes");
    assert_eq!(
        ["hash_block", "mix_leaf", "main"]
            .map(|name| Tree::read(&sandbox, "tight").visits_of(name)),
        [0, 0, 1]
    );

    // The repetition has the first filter, although other runs are newer and its source is gone.
    sandbox.sh(
        "rm -r perfrig_calls_initial_1x1; mv out moved; cd /; $HOME/moved/reproduce.sh -o again",
    );
    Tree::read(&sandbox, "again").assert_paths(&all);
}

#[test]
fn scorep_scores_rule_can_choose_instead() {
    let sandbox = after_initial_run();
    let from = "--from perfrig_calls_initial_1x1";
    let (_, tree) = measure(
        &sandbox,
        &format!("{RUN} {from} --score-options timepervisit=100000,visits=5000 -- ./calls 20"),
        0,
    );
    tree.assert_paths(HEAVY);
    let ran = sandbox.perfrig(&format!("run {RUN} --score-options visit=1 -- ./calls")).expect(2);
    assert_has(&ran.stderr, "--score-options");
}

#[test]
fn without_an_earlier_run_of_the_same_program_it_asks_for_one() {
    let sandbox = after_initial_run();
    sandbox.sh("cp calls other");
    let before = sandbox.list(".");
    for strategy in ["finetuned", "detailed"] {
        let ran = sandbox.perfrig(&format!("run --strategy {strategy} -- ./other 1")).expect(125);
        assert_has(&ran.stderr, "do an initial run first");
        assert_eq!((ran.stdout, sandbox.list(".")), (String::new(), before.clone()));
    }
    sandbox.says(&format!("run {RUN} --dry-run -- env A=1 ./calls"), 0, "generated from");
    for (flags, message) in
        [("--from src", "--from: "), ("--overhead 2", "such as 2%"), ("--filter none", "none")]
    {
        sandbox.says(&format!("run {RUN} {flags} -- ./calls"), 2, message);
    }
    sandbox.says("run --filter f -- ./calls", 2, "finetuned");
}

#[test]
fn a_users_filter_works_by_file_and_by_name_and_is_checked() {
    let sandbox = after_initial_run();
    let filter = excluding("*_leaf fib hash_blok hash_*").replace('\n', "\r\n");
    sandbox.put("it's $x.filter", format!("\u{feff}{filter}"));
    let ran = sandbox
        .perfrig(&format!("run {RUN} -o own --filter"))
        .args(["it's $x.filter", "./calls", "20"])
        .expect(0);
    Tree::read(&sandbox, "own").assert_paths(HEAVY);
    assert_has(ran.warnings()[0], "line 2: 'hash_blok'");

    sandbox.put("files", "SCOREP_FILE_NAMES_BEGIN EXCLUDE */src/calls.c SCOREP_FILE_NAMES_END");
    measure(&sandbox, &format!("{RUN} --filter files -- ./calls 20"), 0).1.assert_paths("");
    sandbox.put("bad", "\nEXCLUDE x");
    sandbox.says(&format!("run {RUN} --filter bad -- ./calls"), 2, "line 2");
}

#[test]
fn the_editor_gets_a_filter_with_hints_and_its_result_is_checked() {
    let sandbox = built("gcc -O2 src/calls.c -o calls");
    let edit = |editor: &str, flags: &str| {
        let mut command =
            sandbox.perfrig(&format!("run {RUN} --edit-filter {flags} -- ./calls 20"));
        command.env("EDITOR", editor);
        command
    };
    edit("sed -i 's/^  EXCLUDE$/EXCLUDE *_leaf fib hash_block/'", "-o first").expect(0);
    Tree::read(&sandbox, "first").assert_paths(HEAVY);
    assert_has(&sandbox.read("calls.filter"), "the last pattern that matches decides");
    sandbox.sh("EDITOR=false first/reproduce.sh -o again");

    let ran = edit("echo oops >>", "--filter calls.filter").expect(2);
    assert_has(&ran.stderr, "calls.filter, line ");
    assert!(ran.stdout.is_empty() && sandbox.read("calls.filter").ends_with("oops\n"));
    assert_has(&edit("false", "").expect(125).stderr, "edit calls_2.filter yourself");
    assert_has(&sandbox.read("calls_2.filter"), "# MANGLED heavy_sort");
}

#[test]
fn ranks_share_the_filter() {
    for mpi in crate::calls::installed_mpis().take(1) {
        let sandbox = built(&format!("mpicc.{mpi} -O2 -fopenmp src/stencil.c -o stencil"));
        sandbox.perfrig("run -n 2 -t 1 -- ./stencil").with_mpi().expect(0);
        let (_, tree) = measure(
            &sandbox,
            &format!("{RUN} --overhead 50% -t 1 -- mpirun.{mpi} -np 2 ./stencil"),
            0,
        );
        assert_eq!(
            ["relax_row", "average4", "MPI_Allreduce"].map(|name| tree.visits_of(name)),
            [12_800, 0, 100]
        );
    }
}

#[test]
fn a_doubtful_source_and_a_shared_name_get_warnings() {
    let sandbox = with_sources();
    let helper = "#include \"src/common.h\"\nKEPT static void helper(void) { sink++; }\n";
    sandbox.put(
        "a.c",
        format!("{helper}void often(void) {{ for (int i = 0; i < 9999999; i++) helper(); }}"),
    );
    sandbox.put(
        "b.c",
        format!("{helper}void often(void); int main(void) {{ often(); helper(); _exit(0); }}"),
    );
    sandbox.sh(r#""$PERFRIG" instrument cc -O2 a.c b.c && "$PERFRIG" run -o first ./a.out"#);
    let ran = sandbox.run(&format!("run {RUN} -o out -- ./a.out"));
    assert_has(ran.warnings()[0], "first is incomplete");
    assert_has(ran.warnings()[1], "several files have a function 'helper'");
    assert_has(&sandbox.read("out/scorep.filter"), "b.c goes with it");
    sandbox.says(&format!("run {RUN} --from first -- true"), 0, "first is a run of");
}

#[test]
fn a_run_that_ended_badly_is_taken_only_if_there_is_no_other() {
    let sandbox = with_sources();
    sandbox.put(
        "a.c",
        r#"#include "src/common.h"
        int main(int argc, char **argv) {
            if (MODE("abort")) abort();
            if (MODE("_exit")) _exit(0);
            if (MODE("late")) sleep(2);
            return argc > 1;
        }"#,
    );
    sandbox.run("instrument cc -O2 a.c");
    let choice = |strategy: &str| {
        sandbox.run(&format!("run --strategy {strategy} --dry-run ./a.out")).stderr
    };
    sandbox.run("run -o good ./a.out");
    for (how, status) in [("late", 1), ("abort", 134), ("_exit", 0), ("usage", 1)] {
        sandbox.perfrig(&format!("run -o {how} ./a.out {how}")).expect(status);
    }
    sandbox.sh("cp -r good cut && truncate -s 1000 cut/profile.cubex");
    sandbox.sh(r#"cp -r good killed && sed -i 's/"complete"/"recovered"/' killed/experiment.json"#);
    assert_has(&choice("finetuned"), "generated from good ");
    assert_has(&choice("detailed"), "generated from good ");
    sandbox.sh("rm -r good");
    assert_has(&choice("finetuned"), "late is of a run that failed");
}

#[test]
fn a_filter_from_score_ps_profile_excludes_what_that_lacks() {
    let sandbox = with_sources();
    let source = sandbox.read("src/calls.c");
    sandbox.put(
        "src/calls.c",
        source + "static inline __attribute__((noinline)) void unseen(void) { __asm__ volatile(\"\"); }
        __attribute__((constructor)) static void early(void) { for (int i = 0; i < 1000; i++) unseen(); }",
    );
    sandbox.run("instrument gcc -O2 src/calls.c -o calls");
    assert_eq!(measure(&sandbox, "./calls 1", 0).1.visits_of("unseen"), 1000);
    let from = crate::samples::own("calls");
    let (_, tree) = measure(&sandbox, &format!("{RUN} --from {} ./calls 20", from.display()), 0);
    let visits = ["unseen", "mix_leaf", "main", "heavy_sort"].map(|name| tree.visits_of(name));
    assert_eq!(visits, [0, 0, 1, 20]);
}

#[test]
fn a_stripped_programs_functions_are_filtered_by_their_addresses() {
    let sandbox = built("gcc -O2 -s src/calls.c -o calls");
    let visits = |tree: &Tree| {
        let counts =
            tree.paths().into_iter().map(|path| path.rsplit('=').next().unwrap().parse().unwrap());
        let mut counts: Vec<u64> = counts.collect();
        counts.sort_unstable();
        counts
    };
    sandbox.run("run ./calls 100");
    let (ran, tree) = measure(&sandbox, &format!("{RUN} --overhead 20% ./calls 20"), 0);
    assert_eq!(visits(&tree), [1, 1, 20, 20, 20, 2000]);
    assert_has(&ran.stderr, "Filtered");

    let main = tree.paths()[0].split('=').next().unwrap().to_owned();
    sandbox.put("only", excluding(&format!("* INCLUDE {main}")));
    measure(&sandbox, &format!("{RUN} --filter only ./calls 20"), 0)
        .1
        .assert_paths(&format!("{main}=1"));
    let (ran, tree) = measure(&sandbox, &format!("--exclude {main} ./calls 1"), 0);
    assert!(
        tree.visits_of(&main) == 0 && !ran.stderr.contains("has no function"),
        "{}",
        ran.stderr
    );

    sandbox.sh("touch -d tomorrow calls");
    let ran = sandbox.run(&format!("run {RUN} --dry-run ./calls"));
    assert_has(ran.warnings()[0], "the addresses of an earlier build");
}

#[test]
fn a_filter_that_excludes_nothing_is_said_to() {
    let sandbox = built("gcc -O2 src/calls.c -o calls");
    sandbox.put("idle", excluding("absent"));
    for flags in [&format!("{RUN} --filter idle"), "--exclude absent"] {
        let (ran, _) = measure(&sandbox, &format!("{flags} ./calls 1"), 0);
        assert_has(&ran.stderr, "excluded none of the functions");
        assert!(!ran.stderr.contains("Filtered"), "{}", ran.stderr);
    }
}
