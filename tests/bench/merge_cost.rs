//! What merging many ranks' call paths takes.

use std::fs::File;
use std::path::Path;

use perfrig_profile::{Merge, RankFile, Tally, counted_metrics};
use perfrig_sdk::account::Account;
use perfrig_sdk::profile::{Frame, Profile, Thread, file};

use crate::timing::{Target, print, run};

/// The benchmark starts itself with this, the directory and a number of ranks, to see the memory.
pub const CHILD: &str = "merge-in";
const PATHS: u32 = 10_000;
const REGIONS: u32 = 2000;

pub fn child(directory: &Path, ranks: u32) {
    let file = |rank| RankFile {
        rank,
        node: format!("n{}", rank / 100),
        path: directory.join(rank.to_string()),
    };
    let out = File::create(directory.join("profile.cubex")).unwrap();
    let files: Vec<_> = (0..ranks).map(file).collect();
    Merge::of(&files, None, &mut Default::default())
        .unwrap()
        .unwrap()
        .write(out, directory)
        .unwrap();
}

/// Each has a function of its own, so that no two trees are alike.
pub fn generate(rank: u32, paths: u32, account: Option<Account>, to: &Path) {
    let (mut profile, mut thread) = (Profile::default(), Thread::default());
    let shared = REGIONS.min(paths - 1);
    let tally = |path: u32| {
        let number = if path + 1 == paths { shared + rank } else { path % shared };
        let frame = Frame::native(&format!("solver::function_{number}(double*, long)"));
        profile.enter(path.checked_sub(1).map(|earlier| earlier / 4), &frame, None);
        let seconds = f64::from(rank + 1) / f64::from(path + 1).powi(2);
        (
            path,
            Tally {
                visits: 3,
                seconds,
                min_seconds: seconds / 4.0,
                max_seconds: seconds / 2.0,
                ..Tally::default()
            },
        )
    };
    Tally::add_all((0..paths).map(tally).collect(), &profile, &mut thread);
    (thread.is_exact, profile.details.exact) = (true, Some(Default::default()));
    (profile.metrics, profile.threads) = (counted_metrics(&[]).into(), vec![thread]);
    profile.details.account = account;
    file::write(&profile, File::create(to).unwrap()).unwrap();
}

pub fn many_ranks() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for rank in 0..1000 {
        generate(rank, PATHS, None, &directory.path().join(rank.to_string()));
    }
    std::os::unix::fs::symlink(std::env::current_exe().unwrap(), directory.path().join("suite"))
        .unwrap();
    let [half, all] =
        [500, 1000].map(|ranks| run(&format!("./suite {CHILD} . {ranks}"), directory.path()));
    print(
        "merging 1,000 ranks, our own 500",
        "s",
        all.wall_seconds,
        half.wall_seconds,
        Target::Ratio(2.4),
    );
    print("the same, memory", "MB", all.peak_megabytes, half.peak_megabytes, Target::Value(500.0));
}
