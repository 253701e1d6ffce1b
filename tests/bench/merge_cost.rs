//! What merging many ranks' call paths takes.

use std::fs::File;
use std::path::Path;

use perfrig_runtime::{Cell, RankFile, RankProfile, RankRegion, RankThread, merge};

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
    merge(&(0..ranks).map(file).collect::<Vec<_>>(), &[], &[], out, directory).unwrap();
}

/// Each has a function of its own, so that no two trees are alike.
pub fn generate(rank: u32, paths: u32) -> RankProfile {
    let shared = REGIONS.min(paths - 1);
    let region = |number| {
        RankRegion::named(
            &format!("solver::function_{number}(double*, long)"),
            "compiler",
            "function",
        )
    };
    let path = |path: u32| {
        (
            path.checked_sub(1).map(|it| it / 4),
            if path + 1 == paths { shared } else { path % shared },
        )
    };
    let cell = |path| {
        let seconds = f64::from(rank + 1) / f64::from(path + 1).powi(2);
        Cell {
            path,
            visits: 3,
            seconds,
            min_seconds: seconds / 4.0,
            max_seconds: seconds / 2.0,
            ..Cell::default()
        }
    };
    let regions = (0..shared).chain([shared + rank]).map(region).collect();
    let mut profile =
        RankProfile { regions, paths: (0..paths).map(path).collect(), ..RankProfile::default() };
    profile
        .details
        .threads
        .push(RankThread { cells: (0..paths).map(cell).collect(), ..RankThread::default() });
    profile
}

pub fn many_ranks() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for rank in 0..1000 {
        generate(rank, PATHS)
            .write(File::create(directory.path().join(rank.to_string())).unwrap())
            .unwrap();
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
