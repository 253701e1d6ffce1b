//! Generated filters. A visit costs 1 us here, so 2% of a second is 20,000 visits.

use perfrig_profile::*;

use crate::made_profile::MadeProfile;
use crate::{open, sample};

/// `main` runs for a second on each location, and calls each function.
fn program(ranks: usize, threads: usize, functions: &[(&str, &[u64])]) -> MadeProfile {
    let mut made = MadeProfile::new(ranks, threads);
    made.mark(marks::SECONDS_PER_VISIT, "0.000001");
    let main = made.call(None, "main", &[(1, 1.0)]);
    for (name, visits) in functions {
        made.call(
            Some(main),
            name,
            &visits.iter().map(|count| (*count, *count as f64 * 1.5e-6)).collect::<Vec<_>>(),
        );
    }
    made
}

fn two_percent(made: &MadeProfile) -> Generated {
    filter_for_budget(&open(made), 0.02, None).unwrap()
}

#[test]
fn as_many_functions_stay_as_the_budget_pays_for() {
    let functions =
        [("a", &[9_000][..]), ("huge", &[5_000_000]), ("b", &[12_000]), ("c", &[10_000])];
    let generated = two_percent(&program(1, 1, &functions));
    assert_eq!(generated.excluded, ["huge", "b"]);
    assert!(generated.meets_budget && !generated.overhead.at_least);
    // The budget is a share of the one second, not of the 8.5 that the run took.
    assert!((generated.overhead.fraction.unwrap() - 0.019).abs() < 1e-5);
    assert!(
        generated.text.contains(
            "# 5,000,000 visits would add 500% of the run time, more than the whole budget"
        )
    );
    assert!(
        generated
            .text
            .contains("# 12,000 visits would add 1.2% of the run time, and the budget went")
    );
}

#[test]
fn the_function_that_does_the_work_is_not_crowded_out() {
    let mut made = program(1, 1, &[("a", &[50_000]), ("b", &[51_000]), ("c", &[52_000])]);
    made.call(Some(0), "kernel", &[(100_000, 9.0)]);
    assert_eq!(two_percent(&made).excluded, ["c", "b"]);
}

#[test]
fn the_busiest_rank_counts_and_parallel_threads_count_once() {
    assert!(two_percent(&program(4, 4, &[("even", &[15_000])])).excluded.is_empty());
    assert_eq!(two_percent(&program(4, 1, &[("skewed", &[0, 0, 30_000, 0])])).excluded, ["skewed"]);
}

#[test]
fn short_lived_threads_that_follow_one_another_add_up() {
    for (seconds, excluded) in [(1.0, 0), (0.25, 1)] {
        let mut made = MadeProfile::new(1, 5);
        made.mark(marks::SECONDS_PER_VISIT, "0.000001");
        made.definitions.locations[1..]
            .iter_mut()
            .for_each(|location| location.name = "Pthread thread".into());
        let worker = (10_000, seconds);
        let main = made.call(None, "main", &[(1, 1.0), (0, 0.0), (0, 0.0), (0, 0.0), (0, 0.0)]);
        made.call(Some(main), "work", &[(0, 0.0), worker, worker, worker, worker]);
        assert_eq!(two_percent(&made).excluded.len(), excluded);
    }
}

#[test]
fn a_budget_that_mpi_alone_exceeds_is_reported() {
    let generated =
        two_percent(&program(2, 1, &[("MPI_Test", &[50_000]), ("f", &[10_000]), ("g", &[10])]));
    assert_eq!(generated.excluded, ["f"]);
    assert!(!generated.meets_budget && generated.text.contains("The budget cannot be met"));
}

#[test]
fn both_generators_exclude_what_was_throttled_and_keep_earlier_rules() {
    let mut made =
        program(1, 1, &[("cheap", &[10]), ("old_too", &[9_000_000]), ("COLLAPSE", &[10])]);
    made.throttle("cheap");
    let profile = open(&made);
    assert!(estimate(&profile, None).unwrap().at_least);
    let base = Filter::parse("SCOREP_REGION_NAMES_BEGIN\r\nEXCLUDE old*\r\nINCLUDE cheap # no end")
        .unwrap();
    let by_rule =
        filter_by_rule(&profile, &"timepervisit=2,visits=100".parse().unwrap(), Some(&base));
    for generated in [filter_for_budget(&profile, 0.02, Some(&base)).unwrap(), by_rule.unwrap()] {
        assert_eq!(generated.excluded, ["cheap"]);
        let filter = Filter::parse(&generated.text).unwrap();
        assert!(filter.excludes("", "cheap", "") && filter.excludes("", "old_and_unseen", ""));
        let left = estimate(&profile, Some(&filter)).unwrap();
        assert_eq!((left.visits, left.at_least, generated.overhead.at_least), (11, false, false));
    }
}

#[test]
fn awkward_names_are_excluded_and_their_lookalikes_stay() {
    let awkward = ["a b", "f#1", "f?", "f*", "f[1]", "end\\", "EXCLUDE", "two\nlines"];
    let lookalikes = ["a", "b", "f", "f1", "end", "two", "lines"];
    let frequent = awkward.map(|name| (name, &[100_000][..]));
    let functions: Vec<_> =
        frequent.into_iter().chain(lookalikes.map(|name| (name, &[1][..]))).collect();
    let profile = open(&program(1, 1, &functions));
    let by_rule = filter_by_rule(&profile, &"timepervisit=2".parse().unwrap(), None);
    for generated in [filter_for_budget(&profile, 0.02, None), by_rule] {
        let filter = Filter::parse(&generated.unwrap().text).unwrap();
        assert!(awkward.iter().all(|name| filter.excludes("", name, "")));
        assert!(!lookalikes.iter().any(|name| filter.excludes("", name, "")));
    }
}

#[test]
fn functions_of_one_name_share_their_fate() {
    let mut made = program(1, 1, &[("init", &[15_000]), ("other", &[15_000])]);
    made.region("other").mangled_name = "init".into();
    let generated = two_percent(&made);
    assert_eq!((generated.excluded.len(), generated.overhead.seconds), (1, 1e-6));
}

#[test]
fn a_profile_that_is_mostly_overhead_still_gives_about_the_true_run_time() {
    let generated =
        filter_for_budget(&Profile::open(sample("calls")).unwrap(), 0.02, None).unwrap();
    assert_eq!(generated.excluded, ["clamp_leaf", "mix_leaf", "fib"]);
    // The same run with those three filtered out, which is 36 times as fast.
    let filtered = region_summary(&Profile::open(sample("calls_filtered")).unwrap()).unwrap();
    let seconds: f64 = filtered.iter().map(|region| region.own_seconds).sum();
    assert!((0.5..1.5).contains(&(generated.overhead.run_seconds / seconds)), "{generated:?}");
    assert_eq!((&*filtered[0].name, filtered[0].visits), ("hash_block", 2000));
}

#[test]
fn the_template_excludes_nothing_until_a_hint_is_uncommented() {
    let profile = Profile::open(sample("calls")).unwrap();
    let visits =
        |text: &str| estimate(&profile, Some(&Filter::parse(text).unwrap())).unwrap().visits;
    let template = filter_template(Some(&profile)).unwrap();
    assert_eq!([visits(&filter_template(None).unwrap()), visits(&template)], [4_169_283; 2]);
    assert_eq!(visits(&template.replacen("# MANGLED", "MANGLED", 2)), 169_283);
}
