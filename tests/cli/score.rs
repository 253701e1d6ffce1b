//! `perfrig score`, beside scorep-score 9.

use std::fs;

use perfrig_profile::marks;

use crate::made_profile::MadeProfile;
use crate::samples::{self, sandbox_with_throttled_run};
use crate::support::{CommandExtras, PERFRIG, Sandbox, assert_has};

fn excluded(filter: &str) -> Vec<&str> {
    filter.lines().filter_map(|line| line.trim().strip_prefix("MANGLED ")).collect()
}

#[test]
fn tables_are_scorep_scores_to_the_letter() {
    let mut compared = 0;
    for sample in samples::all() {
        let sorted = ["name", "timepervisit", "totaltime", "visits"]
            .map(|order| (format!("_s_{order}"), format!("-s {order}")));
        let others = [("", ""), ("_given", "-f given.filter"), ("_m", "-m"), ("_c2", "-c 2")];
        for (suffix, flags) in others.map(|(a, b)| (a.into(), b.into())).into_iter().chain(sorted) {
            let Ok(theirs) = fs::read_to_string(sample.join(format!("score{suffix}.txt"))) else {
                continue;
            };
            let ran = Sandbox::new()
                .perfrig(&format!("score -r {flags} profile.cubex"))
                .current_dir(&sample)
                .expect(0);
            assert_eq!((ran.stdout, ran.stderr), (theirs, String::new()), "{sample:?} {flags}");
            compared += 1;
        }
    }
    assert!(compared >= 28);
}

#[test]
fn generated_filters_exclude_the_same_regions() {
    let mut compared = 0;
    for sample in samples::all() {
        for (theirs, flags, ours) in [
            ("initial.filter", "-g", "initial_scorep.filter"),
            ("max.filter", "-g all", "max_scorep.filter"),
            ("refined.filter", "-f given.filter -g", "initial_scorep.filter"),
            (
                "tuned.filter",
                "-g bufferpercent=0,timepervisit=200,visits=100,type=both",
                "initial_scorep.filter",
            ),
        ] {
            let Ok(theirs) = fs::read_to_string(sample.join(theirs)) else { continue };
            let sandbox = Sandbox::new();
            sandbox.put("given.filter", samples::text(&sample, "given.filter"));
            sandbox.perfrig(&format!("score {flags}")).arg(&sample).expect(0);
            let ours = sandbox.read(ours);
            assert_eq!(excluded(&ours), excluded(&theirs), "{sample:?} {flags}");
            compared += 1;
        }
    }
    assert!(compared >= 14);
}

#[test]
fn each_option_of_g_counts_and_no_earlier_filter_is_lost() {
    let sandbox = Sandbox::new();
    for (list, expected) in [
        ("bufferabsolute=40", &["abs_diff", "average4"][..0]),
        ("bufferabsolute=37.5", &["abs_diff", "average4"]),
        ("type=com,bufferpercent=0,timepervisit=4", &["global_residual", "exchange_halo"]),
    ] {
        sandbox.perfrig("score -g").arg(list).arg(samples::own("stencil")).expect(0);
        assert_eq!(excluded(&sandbox.read("initial_scorep.filter")), expected);
    }
    assert_eq!(sandbox.list("").len(), 3);
}

#[test]
fn it_answers_to_its_old_name() {
    let (sandbox, sample) = (Sandbox::new(), samples::own("calls"));
    std::os::unix::fs::symlink(PERFRIG, sandbox.path("scorep-score")).unwrap();
    let ran = sandbox
        .command(sandbox.path("scorep-score"))
        .arg("-r")
        .arg(sample.join("profile.cubex"))
        .expect(0);
    assert_eq!(ran.stdout, samples::text(&sample, "score.txt"));
}

#[test]
fn wrong_flags_are_usage_errors() {
    let sandbox = sandbox_with_throttled_run();
    for (words, problem) in [
        ("-g visit=3 run", "no key 'visit'"),
        ("-g bufferpercent=101 run", "from 0 to 100"),
        ("-g timepervisit=nan run", "microseconds"),
        ("-g type=mpi run", "usr, com or both"),
        ("-g all", "the profile is missing"),
        ("-s size run", "maxbuffer"),
        ("-c many run", "many"),
    ] {
        sandbox.says(&format!("score {words}"), 2, problem);
    }
    assert_eq!(sandbox.list(""), ["run"]);
}

#[test]
fn what_rests_on_a_throttled_region_says_at_least_until_that_is_filtered() {
    let sandbox = sandbox_with_throttled_run();
    let ran = sandbox.run("score -r -g run");
    for part in [
        "trace:                   at least 49kB",
        "ALL  (at least)\n",
        "tiny  (at least)\n",
        "  main\n",
    ] {
        assert_has(&ran.stdout, part);
    }
    // At 500 us a visit, the rule alone would have kept it.
    assert_eq!(excluded(&sandbox.read("initial_scorep.filter")), ["tiny"]);
    let json = sandbox.run("score -f initial_scorep.filter --format json run").json();
    assert_eq!(json["estimate"]["at_least"], false);
    assert_eq!(
        [&json["estimate"]["visits"], &json["estimate"]["visits_in_largest_process"]],
        [22, 11]
    );
    assert_eq!(json["groups"][0]["at_least"], true);
}

#[test]
fn an_incomplete_profile_and_uncounted_events_are_pointed_out() {
    let mut made = MadeProfile::new(1, 1);
    let main = made.call(None, "main", &[(300_000_000, 1.0)]);
    made.call(Some(main), "MPI_File_write", &[(1, 1.0)]);
    made.mark(marks::INCOMPLETE, "rank 3 left no data");
    let sandbox = Sandbox::new();
    made.write(&sandbox.path("p.cubex"));
    let ran = sandbox.run("score p.cubex");
    assert_has(&ran.stdout, "at least 7GB\n(warning: ");
    assert_has(&ran.stdout, "SCOREP_TOTAL_MEMORY=4095MB");
    assert_has(&ran.stderr, "incomplete: rank 3 left no data");
    assert_has(&ran.stderr, "samples in MPI_File_write");
}
