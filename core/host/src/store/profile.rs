//! Makes one profile of a pass's ranks.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use perfrig_experiment::{CallPaths, Durability, Error, PassRecord, replace_file};
use perfrig_machine::cpus;
use perfrig_runtime::{RankFile, merge};

use super::Directory;

/// Where a rank leaves its call paths.
pub fn calls_file(journal: &Path) -> PathBuf {
    let mut name = journal.as_os_str().to_owned();
    name.push(".calls");
    name.into()
}

/// Waits for the guards of ranks that were killed, as long as their files keep coming.
pub fn await_calls(mut journals: Vec<PathBuf>, patience: Duration) {
    let mut latest = Instant::now();
    while let Some(journal) = journals.last() {
        if calls_file(journal).exists() {
            journals.pop();
            latest = Instant::now();
        } else if latest.elapsed() < patience {
            std::thread::sleep((latest.elapsed() / 4).max(Duration::from_millis(2)));
        } else {
            return;
        }
    }
}

/// Leaves the profile in the journal directory. `None` if no rank has one.
pub fn merge_calls(directory: &Directory, pass: &PassRecord) -> Result<Option<CallPaths>, Error> {
    let (mut files, mut missing) = (Vec::new(), pass.missing_ranks());
    for rank in pass.ranks.iter().filter(|rank| rank.instrumented) {
        let path = calls_file(&directory.journal(pass.number, rank.rank));
        match path.metadata().map(|it| it.len()) {
            Ok(0) => {}
            Ok(_) => files.push(RankFile { rank: rank.rank, node: rank.node.clone(), path }),
            Err(_) => missing.extend([rank.rank]),
        }
    }
    if files.is_empty() {
        return Ok(None);
    }
    let mut overview = None;
    replace_file(&directory.merged_profile(pass.number), Durability::Synced, |draft| {
        let missing: Vec<_> =
            name_ranks(&missing).map(|it| format!("{it} left no call paths")).into_iter().collect();
        merge(&files, &missing, File::create(draft)?, &directory.journals())
            .map(|it| overview = Some(it))
    })?;
    Ok(overview)
}

/// As in "ranks 2-3,7". `None` for none.
pub fn name_ranks(ranks: &BTreeSet<u32>) -> Option<String> {
    let plural = if ranks.len() > 1 { "s" } else { "" };
    (!ranks.is_empty()).then(|| format!("rank{plural} {}", cpus::format(ranks)))
}
