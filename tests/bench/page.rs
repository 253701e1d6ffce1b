//! How long a browser takes to open the page of a large job.

use std::path::Path;
use std::process::Command;

use crate::ranks_cost::{make_job, record_patterns};
use crate::timing::{Target, print, run};

pub fn ten_thousand_ranks() {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (tests, directory) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests"),
        tempfile::tempdir_in(scratch).unwrap(),
    );
    assert!(Command::new(tests.join("rigs/browser-tools")).status().unwrap().success());
    record_patterns(directory.path());
    let pages = [10_000, 200].map(|ranks| {
        let job = make_job(directory.path(), ranks, true);
        run(&format!("perfrig report {ranks}"), directory.path());
        job.join("report.html")
    });
    let [all, few] = pages.each_ref().map(|page| page.metadata().unwrap().len() as f64 / 1e6);
    print("the page of 10,000 ranks, our own of 200", "MB", all, few, Target::Value(5.0));
    for browser in ["chromium", "firefox-esr"] {
        let mut node = Command::new("node");
        node.env("NODE_PATH", scratch.join("../browser-tools/node_modules"));
        let output =
            node.arg(tests.join("browser/open.js")).arg(browser).args(&pages).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let text = String::from_utf8_lossy(&output.stdout);
        let seconds: Vec<f64> = text.lines().map(|line| line.parse().unwrap()).collect();
        print(
            &format!("opening them in {browser}"),
            "s",
            seconds[0],
            seconds[1],
            Target::Value(2.0),
        );
    }
}
