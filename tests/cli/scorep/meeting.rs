//! perfrig's profiles beside those that Score-P 6.0 made of the same programs.

use super::*;
use crate::samples;

/// Ours is in `out`, and Score-P's in `theirs`.
fn particles() -> (Sandbox, Tree) {
    let sandbox = built("g++ -O2 src/particles.cpp -o app");
    let (_, tree) = measure(&sandbox, "--no-throttle -- ./app 100", 0);
    std::os::unix::fs::symlink(samples::own("particles"), sandbox.path("theirs")).unwrap();
    (sandbox, tree)
}

#[test]
fn compare_pairs_functions_by_their_symbols() {
    let (sandbox, _) = particles();
    let comparison = sandbox.run("compare --format json theirs out").json();
    let rows = comparison["comparisons"][0]["rows"].as_array().unwrap();
    let functions = Vec::from_iter(rows.iter().filter(|row| row["group"] == "functions"));
    let paired = functions
        .iter()
        .filter(|row| row["cells"].as_array().unwrap().iter().all(|cell| !cell.is_null()));
    assert!(
        paired.clone().any(|row| row["name"].as_str().unwrap().starts_with("sim::")),
        "{functions:#?}"
    );
    assert_eq!(paired.count(), functions.len(), "{functions:#?}");
    assert_has(&sandbox.run("compare theirs/profile.cubex theirs").stdout, "int main(int, char**)");
    let difference = sandbox.perfrig("compare out").arg(samples::own("difference.cubex")).expect(1);
    assert_has(&difference.stderr, "describes no run");
    sandbox.says("compare --fail-above 5% theirs out", 1, "not every experiment has measured it");
}

#[test]
fn aligned_profiles_have_one_tree_with_the_same_visits_and_their_own_times() {
    let (sandbox, ours) = particles();
    sandbox.run("profile align theirs out -o both");
    sandbox.sh(
        "for side in first second; do mkdir $side; mv both/$side.cubex $side/profile.cubex; done",
    );
    let [first, second] = ["first", "second"].map(|side| Tree::read(&sandbox, side));
    assert!(first.paths().len() > 4);
    assert_eq!(first.paths(), second.paths());
    for region in &first.definitions.regions {
        let own = second.region(&region.name);
        assert_eq!(
            (&own.file, own.first_line, own.last_line),
            (&region.file, region.first_line, region.last_line)
        );
    }
    assert_near(second.sum("total", ""), ours.sum("total", ""), 1e-9);
}

#[test]
fn filters_that_scorep_score_wrote_or_that_have_its_names_exclude_the_same() {
    let (sandbox, _) = particles();
    let theirs = perfrig_profile::Profile::open(sandbox.path("theirs")).unwrap();
    let functions =
        theirs.definitions().regions.iter().filter(|region| region.paradigm == "compiler");
    let escaped = |name: &str| String::from_iter(name.chars().flat_map(|letter| ['\\', letter]));
    put_filter(
        &sandbox,
        "names",
        &Vec::from_iter(functions.map(|region| escaped(&region.name))).join("\n"),
    );
    let left = ["names", "theirs/max.filter"].map(|filter| {
        let (_, tree) =
            measure(&sandbox, &format!("--strategy finetuned --filter {filter} -- ./app 100"), 0);
        tree.paths().into_iter().filter(|path| !path.ends_with("=0")).collect::<Vec<_>>()
    });
    assert_eq!(left[0], left[1]);
    assert!(!left[0].concat().contains("main"), "{left:#?}");
}

#[test]
fn the_names_that_gccs_are_matched_with_are_those_that_perfrig_gives() {
    let (_, tree) = measure(&built("g++ -O2 src/names.cpp -o app"), "-- ./app", 0);
    let pairs =
        std::fs::read_to_string(checkout().join("tests/data/filters/gcc-names.tsv")).unwrap();
    pairs.lines().for_each(|line| _ = tree.region(line.split_once('\t').unwrap().1));
}

#[test]
fn the_file_has_score_ps_name_for_the_node_and_a_remapping_of_every_metric() {
    let (sandbox, tree) = particles();
    let member = |name: &str| sandbox.sh(&format!("tar -xOf out/profile.cubex {name}")).stdout;
    let host = &tree.definitions.nodes[0].name;
    assert_eq!(*host, perfrig_journal::this_node().name);
    assert_has(&member("anchor.xml"), &format!("<name>node {host}</name>"));
    let specification = member("remapping.spec");
    for name in tree.definitions.metrics.iter().map(|metric| &*metric.name).chain(["comp", "mpi"]) {
        assert_eq!(specification.matches(&format!("<uniq_name>{name}<")).count(), 1, "{name}");
    }
}
