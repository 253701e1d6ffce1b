//! What making one experiment of many ranks' journals takes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use perfrig_sdk::account::{Account, Course, Kind};
use serde_json::{Value, json};

use crate::merge_cost::generate;
use crate::timing::{Cost, Target, median, print, run};

const RANKS_ON_NODE: u32 = 100;
const PATHS: u32 = 500;

/// Two of three ranks, so that their journals stay. Each has about 100 rows in each series.
pub fn record_patterns(directory: &Path) {
    let start = |rank: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_perfrig"));
        command.args("run -o pattern --interval 10ms -- sleep 1".split(' '));
        command.envs([("SLURM_JOB_ID", "1"), ("SLURM_STEP_ID", "0"), ("SLURM_PROCID", rank)]);
        command.env("SLURM_STEP_NUM_TASKS", "3").current_dir(directory).stderr(Stdio::null());
        assert!(command.status().unwrap().success());
    };
    ["0", "1"].into_iter().for_each(start);
}

fn frame(event: &Value) -> Vec<u8> {
    let text = format!("J{event}");
    [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
}

/// The pattern's journal, as another rank on another node would have written it.
fn journal_of(pattern: &[u8], rank: u32, ranks: u32) -> Vec<u8> {
    let header = pattern.iter().position(|byte| *byte == b'\n').unwrap() + 1;
    let (mut journal, mut rest) = (pattern[..header].to_vec(), &pattern[header..]);
    while let Some(length) = rest.first_chunk().map(|bytes| u32::from_le_bytes(*bytes) as usize) {
        let whole = rest.split_off(..4 + length).unwrap();
        if !whole[4..].starts_with(br#"J{"begin""#) {
            journal.extend(whole);
            continue;
        }
        let mut event: Value = serde_json::from_slice(&whole[5..]).unwrap();
        let begin = &mut event["begin"];
        (begin["rank"], begin["plan"]["processes"]) = (json!(rank), json!(ranks));
        begin["node"]["name"] = json!(format!("n{}", rank / RANKS_ON_NODE));
        journal.extend(frame(&event));
    }
    [journal, frame(&json!("instrumented")), frame(&json!("calls_settled"))].concat()
}

/// It has as many phases as a long run, and no two ranks' are alike.
fn account_of(rank: u32) -> Account {
    let (mut account, mut course) = (Account::default(), Course::default());
    for phase in 1..=128 {
        let part = |kind, step: u32| (kind, f64::from(1 + (phase * step + rank / 7) % 23));
        let parts = [part(Kind::Compute, 3), part(Kind::Mpi, 5), part(Kind::Io, 7)];
        course.push(f64::from(phase) / 128.0, &parts.into());
    }
    (account.time_spent, account.courses) = ([(Kind::Compute, 1.0)].into(), vec![course]);
    account
}

/// An experiment whose ranks have ended, and which `report` will complete.
pub fn make_job(directory: &Path, ranks: u32, has_accounts: bool) -> PathBuf {
    let (pattern, job) = (directory.join("pattern"), directory.join(ranks.to_string()));
    fs::create_dir_all(job.join("journal")).unwrap();
    fs::copy(pattern.join("experiment.json"), job.join("experiment.json")).unwrap();
    let [leader, other] =
        ["1.0", "1.1"].map(|rank| fs::read(pattern.join("journal").join(rank)).unwrap());
    for rank in 0..ranks {
        let journal =
            journal_of(if rank % RANKS_ON_NODE == 0 { &leader } else { &other }, rank, ranks);
        fs::write(job.join(format!("journal/1.{rank}")), journal).unwrap();
        let account = has_accounts.then(|| account_of(rank));
        generate(rank % 10, PATHS, account, &job.join(format!("journal/1.{rank}.profile")));
    }
    job
}

fn merge(directory: &Path, ranks: u32) -> Cost {
    let job = make_job(directory, ranks, false);
    // Otherwise perfrig's syncs wait for the gigabytes that were just generated.
    run("sync -f .", directory);
    let cost = run(&format!("perfrig report {ranks}"), directory);
    let experiment = perfrig_experiment::Experiment::read(&job).unwrap();
    let pass = experiment.main().unwrap();
    assert_eq!(
        (pass.ranks.len() as u32, experiment.nodes.len() as u32),
        (ranks, ranks / RANKS_ON_NODE)
    );
    assert_eq!(pass.call_paths.as_ref().unwrap().threads as u32, ranks);
    fs::remove_dir_all(job).unwrap();
    cost
}

pub fn ten_thousand() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    record_patterns(directory.path());
    let rounds = [(); 3].map(|()| [2500, 10_000].map(|ranks| merge(directory.path(), ranks)));
    let medians = |figure: fn(&Cost) -> f64| {
        [0, 1].map(|size| median(rounds.iter().map(|round| figure(&round[size])).collect()))
    };
    let [quarter, all] = medians(|cost| cost.wall_seconds);
    let what = "merging 10,000 ranks on 100 nodes, our own 2,500";
    print(what, "s", all, quarter, Target::Ratio(4.8));
    let [quarter, all] = medians(|cost| cost.user_seconds);
    print("the same, CPU time outside the kernel", "s", all, quarter, Target::Ratio(4.8));
    let [quarter, all] = medians(|cost| cost.peak_megabytes);
    print("the same, memory", "MB", all, quarter, Target::Value(1000.0));
}
