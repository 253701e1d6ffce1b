//! A sync after each record.

use perfrig_sdk::Options;
use perfrig_sdk::account::{FileOperation, FileUse};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{counted, grouped, quantity};

use crate::file_calls::{Calls, file_name, files_of, finding};
use crate::times::Times;
use crate::words::{is_own_code, place};

export_check!(Syncs, "syncs", "A sync after each record");

const FEWEST_SYNCS: f64 = 20.0;
/// With more between two syncs, their time is that of the data.
const LARGEST_RECORD: f64 = 256.0 * 1024.0;
/// Larger writes take as long without the syncs.
const LARGEST_WRITE: f64 = 16.0 * 1024.0;

fn record_bytes(file: &FileUse) -> f64 {
    file.calls_of(FileOperation::Write).bytes as f64
        / file.calls_of(FileOperation::Sync).count as f64
}

fn find(times: &Times, all: &Calls) -> Option<Finding> {
    let syncs = all.filter(|path| path.operation == FileOperation::Sync);
    // A directory is synced for the sake of a file.
    let is_written = |path: &_| syncs.file(path).is_some_and(|file| record_bytes(file) > 0.0);
    let main = syncs.filter(is_written).main().or(syncs.main())?;
    let files = &files_of(times).ok()?.by_file;
    let database = files.iter().find(|file| {
        let mut endings = syncs.paths.iter().filter_map(|path| path.path.strip_prefix(&file.path));
        endings.any(|ending| ["-journal", "-wal"].contains(&ending))
    });
    // SQLite makes and removes its journal for each transaction, however quick the storage is.
    let least = if database.is_some() { 0.0 } else { 0.3 * all.sum().seconds };
    if syncs.count_for_each_start(times) < FEWEST_SYNCS || syncs.sum().seconds < least {
        return None;
    }
    let (stake, file, at) = (all.stake(times)?, all.file(main)?, place(&main.place));
    let (count, own) =
        (counted(syncs.sum().count, "sync"), file.calls_of(FileOperation::Sync).count);
    let size = match record_bytes(file) {
        0.0 => String::new(),
        bytes => format!(", one for each {} written", quantity(bytes, "B")),
    };
    let what = match own == syncs.sum().count {
        true => format!("It makes {count}{size}"),
        false => format!("It makes {count}, {} of them on {}{size}", grouped(own), file_name(file)),
    };
    let advice = match &database {
        Some(_) => "SQLite syncs for each transaction. Put many statements into one, between BEGIN and COMMIT.".into(),
        None if is_own_code(&main.place) => format!(
            "Take the sync in {at} out of the loop: sync once for many records, or only at the end. \
             A crash of the node then loses the records since the last sync."
        ),
        None => format!("Have {at} sync once for many records, or keep the file on a local disk."),
    };
    let synced = file_name(database.unwrap_or(file));
    Some(finding(
        times,
        stake,
        main,
        [format!("The program syncs {synced} after each record"), what, advice],
    ))
}

struct Syncs;

impl Check for Syncs {
    const ORDER: u32 = 35;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        let all = Calls::select(files_of(&times)?, |path, file| {
            let is_synced = file.calls_of(FileOperation::Sync).count > 1;
            is_synced
                && record_bytes(file) < LARGEST_RECORD
                && path.calls.mean_bytes() < LARGEST_WRITE
        });
        Ok(Vec::from_iter(find(&times, &all)))
    }
}
