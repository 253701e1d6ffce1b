//! Pages in headless Chromium and Firefox. The scripts in `tests/browser` play the user.

use super::cluster::Cluster;
use super::nodes::{APART, submit};
use super::target_directory;
use crate::made_profile::MadeProfile;
use crate::report::write_job;
use crate::support::*;

const BROWSERS: [&str; 2] = ["chromium", "firefox-esr"];

fn has_browsers() -> bool {
    let tools = target_directory().join("browser-tools/node_modules/axe-core");
    BROWSERS.into_iter().chain(["node"]).all(have) && needs("package npm", tools.exists())
}

fn play(sandbox: &Sandbox, script: &str, page: &str) {
    for browser in BROWSERS {
        let mut node = sandbox.command("node");
        node.env("NODE_PATH", target_directory().join("browser-tools/node_modules"));
        node.arg(checkout().join("tests/browser").join(script)).arg(browser);
        assert_has(&node.arg(sandbox.path(page)).expect(0).stdout, "on a phone");
    }
}

#[test]
#[ignore = "second tier"]
fn a_finding_leads_to_its_source_line() {
    if !has_browsers() || !may_count() || !crate::planted::has_two_cpus() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.sh(r#"cp "$0"/tests/programs/planted/* . && cc -O1 -g -pthread -o causes causes.c"#);
    sandbox.run("run -o out -- ./causes lock");
    play(&sandbox, "source.js", "out/report.html");
}

#[test]
#[ignore = "second tier"]
fn charts_zoom_together_and_tell_their_values() {
    if !has_browsers() {
        return;
    }
    let sandbox = Sandbox::new();
    write_job(&sandbox.path("job.h5"), 3, 201);
    sandbox.sh(r#""$PERFRIG" report --format html job.h5 >page.html"#);
    play(&sandbox, "charts.js", "page.html");
}

#[test]
#[ignore = "second tier"]
fn a_deep_tree_can_be_searched_and_zoomed_and_names_stay_text() {
    if !has_browsers() {
        return;
    }
    let (sandbox, mut profile) = (Sandbox::new(), MadeProfile::new(2, 1));
    let vector = "std::vector<double, std::allocator<double> >";
    let main = profile.call(None, "main", &[(1, 0.5)]);
    profile.call(Some(main), "</script><img src=x onerror=alert(1)>operator<<", &[(5, 4.0)]);
    profile.call(Some(main), "often", &[(900, 1.0), (900, 5.0)]);
    profile.call(Some(main), &format!("solver::sweep<{vector} >(grid<{vector} >&)"), &[(2, 0.5)]);
    let level = |caller, depth| profile.call(Some(caller), &format!("level_{depth}"), &[(1, 0.0)]);
    let deepest = (1..=50).fold(main, level);
    profile.call(Some(deepest), "needle", &[(1, 2.0)]);
    profile.write(&sandbox.path("profile.cubex"));
    sandbox.sh(r#""$PERFRIG" report --format html profile.cubex >page.html"#);
    play(&sandbox, "tree.js", "page.html");
}

#[test]
#[ignore = "second tier"]
fn a_comparison_begins_with_what_changed() {
    if !has_browsers() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.run("run -o before -- sleep 0.2");
    sandbox.run("run -o after -- sleep 1.2");
    sandbox.sh(r#""$PERFRIG" compare --format html before after >page.html"#);
    play(&sandbox, "compare.js", "page.html");
}

#[test]
#[ignore = "second tier"]
fn the_odd_node_of_a_slurm_job_is_named() {
    if !has_browsers() || !may_count() || !have("mpicc.openmpi") {
        return;
    }
    let rig = [("NODES", "n1 n2 n3 n4"), ("EXTRA_CONF", "DefMemPerCPU=500")];
    let Some(cluster) = Cluster::start(&rig) else { return };
    cluster.0.sh(r#"mpicc.openmpi -O1 -g -o odd_node "$0"/tests/programs/odd_node.c"#);
    let run = r#""$PERFRIG" run -o out --interval 200ms -- srun --mpi=pmix ./odd_node n3"#;
    submit(
        &cluster,
        "job",
        "--wait --nodes 4 --ntasks 8 --ntasks-per-node 2",
        &format!("{APART}\n{run}"),
    );
    play(&cluster.0, "nodes.js", "out/report.html");
}
