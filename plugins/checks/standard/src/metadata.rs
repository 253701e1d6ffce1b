//! Very many calls that look files up, open them or remove them.

use std::collections::BTreeMap;

use perfrig_sdk::Options;
use perfrig_sdk::account::{FileCalls, FileOperation};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{counted, grouped};

use crate::file_calls::{Calls, file_name, files_of, finding};
use crate::group::heaviest;
use crate::reopening::FEWEST_OPENS;
use crate::times::Times;
use crate::words::{is_own_code, name, place};

export_check!(Metadata, "metadata", "Very many lookups or small files");

const FEWEST_CALLS: f64 = 1000.0;
/// So many calls for each path ask for the same again and again.
const REPEATS: u64 = 20;
/// Of the calls' time. The deepest directory that has this much is named.
const MOST: f64 = 0.6;

/// The file or the group with most of the time, or else a directory.
fn subject(all: &Calls) -> Option<String> {
    let mut seconds = BTreeMap::<&str, f64>::new();
    for path in &all.paths {
        let directories = path.path.match_indices('/').map(|(slash, _)| &path.path[..=slash]);
        for part in directories.chain([path.path.as_str()]) {
            *seconds.entry(part).or_default() += path.calls.seconds;
        }
    }
    seconds.retain(|_, seconds| *seconds >= MOST * all.sum().seconds);
    let part = seconds.into_keys().max_by_key(|part| part.len())?;
    Some(match all.paths.iter().find(|path| path.path == part) {
        Some(path) => file_name(all.file(path)?),
        None => format!("files under {}", name(part)),
    })
}

fn find(times: &Times, all: &Calls) -> Option<Finding> {
    // Where files are made and removed, the remedy is at the line that makes them.
    let opens = all.filter(|path| path.operation == FileOperation::Open);
    let main = opens.main().filter(|_| opens.sum().count > all.sum().count / 5).or(all.main());
    let main = main.filter(|_| all.count_for_each_start(times) >= FEWEST_CALLS)?;
    let (stake, file, at) = (all.stake(times)?, all.file(main)?, place(&main.place));
    let mut kinds = BTreeMap::<FileOperation, FileCalls>::new();
    all.paths.iter().for_each(|path| kinds.entry(path.operation).or_default().add(&path.calls));
    kinds.retain(|kind, calls| *kind != FileOperation::Close && calls.count > all.sum().count / 20);
    let (kind, calls) = heaviest(&kinds, |(_, calls)| calls.seconds)?;
    let counts =
        Vec::from_iter(kinds.iter().map(|(kind, calls)| counted(calls.count, kind.noun())));
    let mut what = format!("It makes {}", counts.join(" and "));
    if all.sum().failed > all.sum().count / 10 {
        what += &format!(", of which {} fail", grouped(all.sum().failed));
    }
    let is_repeated =
        file.calls_of(*kind).count >= REPEATS * file.files.saturating_mul(file.ranks.count());
    let is_search = *kind == FileOperation::Status || calls.failed > calls.count / 2;
    let advice = match () {
        _ if !is_own_code(&main.place) => {
            format!(
                "Give {at} fewer files or paths to search, such as one archive, or use a local disk."
            )
        }
        _ if is_search && is_repeated => {
            format!(
                "In {at}, ask once for each file and keep the answer. If it polls, look less often."
            )
        }
        _ if is_search => format!("In {at}, list each directory once instead of trying each name."),
        _ => format!(
            "In {at}, keep many records in one file, such as an archive or an HDF5 file, instead of a \
             file for each."
        ),
    };
    let verb = if is_search { "looks up" } else { "opens, makes or removes" };
    Some(finding(
        times,
        stake,
        main,
        [format!("The program {verb} {}", subject(all)?), what, advice],
    ))
}

struct Metadata;

impl Check for Metadata {
    const ORDER: u32 = 37;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        let all = Calls::select(files_of(&times)?, |path, file| {
            path.operation.is_metadata() && file.most_opens < FEWEST_OPENS
        });
        Ok(Vec::from_iter(find(&times, &all)))
    }
}
