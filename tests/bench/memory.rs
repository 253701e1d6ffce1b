//! What the remedies for memory gain, beside the most that their findings promise.

use crate::account::at_once;
use crate::timing::{Target, median, print, run};

const ROUNDS: usize = 5;
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/programs/planted/memory.c");

pub fn remedies() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let directory = directory.path();
    run(&format!("gcc -O1 -g -pthread -o fields {SOURCE}"), directory);
    for case in ["renew", "churn"] {
        let plain = format!("./fields {case}");
        run(&format!("perfrig run -o {case} -- {plain}"), directory);
        let mut report = std::process::Command::new(env!("CARGO_BIN_EXE_perfrig"));
        let report = report.args(["report", case, "--format", "json"]).current_dir(directory);
        let report: serde_json::Value =
            serde_json::from_slice(&report.output().unwrap().stdout).unwrap();
        let finding = &report["findings"][0];
        let settings = finding["advice"].as_str().unwrap().split_once("export ");
        let settings = settings.and_then(|(_, rest)| rest.split_once(". "));
        let settings =
            settings.map(|(settings, _)| ("settings", format!("env {settings} {plain}")));
        for (remedy, cured) in settings.into_iter().chain([("code", format!("{plain} healthy"))]) {
            let rounds = (0..ROUNDS).map(|_| at_once([plain.clone(), cured.clone()], directory));
            let saved =
                median(rounds.map(|[plain, cured]| 100.0 * (1.0 - cured / plain)).collect());
            let promised = 100.0 * finding["share"].as_f64().unwrap();
            print(
                &format!("{case}, {remedy}: saved, promised"),
                "%",
                saved,
                promised,
                Target::Within(15.0),
            );
        }
    }
}
