//! Turns journals into an experiment's final files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::Path;

use perfrig_experiment::{Durability, Error, Experiment, PassRecord, Rank, replace_file};
use perfrig_experiment::{
    FILES_DIRECTORY, FILTER_FILE, REPRODUCE_FILE, SERIES_FILE, TRACE_FILE, copy_file,
    is_hidden_filter, write_file,
};
use perfrig_machine::cpus;
use perfrig_profile::{Filter, PROFILE_FILE};
use perfrig_sdk::Remarks;
use perfrig_series::{NodeInfo, SeriesWriter, SlurmTable};

use super::elsewhere::check_rest;
use super::parallel::{open_run, write_trace};
use super::profile::{complete_ranks, merge_profiles, merge_with, overview};
use super::{Directory, timeline};
use crate::Recording;
use crate::format::{Entry, Event, JournalReader};

/// Writes what can be written. The rest is listed in `unwritten`, and still needs the journals.
pub fn publish(directory: &Directory, experiment: &mut Experiment) {
    experiment.unwritten.clear();
    let problem = |result: Result<(), Error>| result.err().map(|error| error.to_string());
    let several = experiment.passes.len() > 1;
    let place_of = |pass: &PassRecord| match several {
        true => directory.pass(pass.number),
        false => directory.path.clone(),
    };
    experiment.unwritten.extend(problem(directory.bring_out_private()));
    let main = experiment.main().map(|pass| pass.number);
    for pass in &mut experiment.passes {
        let place = place_of(pass);
        let mut written = vec![
            write_bulk(directory, pass, &place),
            write_filter(directory, pass, &place, experiment.masked.filter),
            write_profile(directory, pass, &place),
        ];
        let was_killed = pass.ranks.iter().any(|rank| !rank.is_finished());
        if was_killed && pass.call_paths.is_none() && written.iter().all(Result::is_ok) {
            let mut remarks = Remarks::default();
            let why =
                perfrig_sdk::Error::unavailable("perfrig was killed before it had saved them", "");
            remarks.unavailable("call paths", &why);
            experiment.unavailable.retain(|lack| lack.what != remarks.unavailable[0].what);
            experiment.unavailable.append(&mut remarks.unavailable);
        }
        if let Some(limit) = pass.plan.trace_bytes {
            let run = open_run(directory, pass).unwrap_or_else(|source| {
                written.push(Err(Error::Read { path: directory.journals(), source }));
                None
            });
            // It may be too large to have twice.
            let top = if main == Some(pass.number) { &directory.path } else { &place };
            written.extend(run.as_ref().map(|run| write_trace(directory, run, top)));
            written.push(replace_file(&place.join(TRACE_FILE), Durability::Synced, |draft| {
                let limits = timeline::write(directory, pass, run.as_ref(), limit, draft)?;
                let is_new = |text: &String| !experiment.warnings.contains(text);
                let limits = limits.filter(is_new);
                experiment.warnings.extend(limits);
                Ok(())
            }));
        }
        experiment.unwritten.extend(written.into_iter().filter_map(problem));
    }
    if let Some(main) = experiment.main().filter(|_| several) {
        let written = show_at_top(directory, main, &experiment.passes);
        experiment.unwritten.extend(problem(written));
    }
    experiment.mask();
    directory.free_space_for_json();
    for pass in experiment.passes.iter().filter(|_| several) {
        let written = experiment.only_pass(pass).write(&place_of(pass), Durability::Synced);
        let written = written.and_then(|()| copy(REPRODUCE_FILE, &directory.path, &place_of(pass)));
        experiment.unwritten.extend(problem(written));
    }
    // Last, because it says that the rest is there.
    let written = experiment.write(&directory.path, Durability::Synced);
    experiment.unwritten.extend(problem(written));
    let _ = File::open(&directory.path).and_then(|directory| directory.sync_all());
}

/// Copies the main pass's files. Its profile gets the counters of passes that ran alike.
fn show_at_top(
    directory: &Directory,
    main: &PassRecord,
    passes: &[PassRecord],
) -> Result<(), Error> {
    let place = directory.pass(main.number);
    let show = |name: &str| match place.join(name).exists() {
        true => copy(name, &place, &directory.path),
        false => Ok(()),
    };
    [SERIES_FILE, FILTER_FILE, TRACE_FILE].into_iter().try_for_each(show)?;
    let likeness = |PassRecord { plan, .. }: &PassRecord| {
        (plan.processes, plan.threads, plan.environment.clone(), plan.filter.clone(), plan.throttle)
    };
    let adds_counters = |pass: &&PassRecord| {
        pass.plan.counts_call_paths
            && pass.number != main.number
            && likeness(pass) == likeness(main)
    };
    let counted: Vec<_> = passes.iter().filter(adds_counters).collect();
    // Score-P's profile has no ranks' files to merge anew.
    match !counted.is_empty() && main.ranks.iter().any(|rank| rank.instrumented) {
        true => merge_with(
            directory,
            main,
            &counted,
            &directory.path.join(PROFILE_FILE),
            &mut Default::default(),
        ),
        false => show(PROFILE_FILE),
    }
}

fn write_bulk(directory: &Directory, pass: &PassRecord, place: &Path) -> Result<(), Error> {
    let failed = |source| Error::Write { path: place.into(), source };
    fs::create_dir_all(place).map_err(failed)?;
    let files = directory.plugin_files(pass.number);
    if files.exists() {
        fs::rename(files, place.join(FILES_DIRECTORY)).map_err(failed)?;
    }
    replace_file(&place.join(SERIES_FILE), Durability::Synced, |draft| {
        let writer = SeriesWriter::create(draft, &nodes(pass))?;
        for rank in &pass.ranks {
            copy_rows(&directory.journal(pass.number, rank.rank), rank, &writer)?;
        }
        writer.finish()
    })
}

fn write_filter(
    directory: &Directory,
    pass: &PassRecord,
    place: &Path,
    is_private: bool,
) -> Result<(), Error> {
    let (path, mut filter) = (place.join(FILTER_FILE), pass.plan.filter.clone());
    if let Some(rank) =
        pass.ranks.first().filter(|_| filter.as_deref().is_some_and(is_hidden_filter))
    {
        let journal = directory.journal(pass.number, rank.rank);
        let replayed =
            Recording::replay(&journal).map_err(|source| Error::Read { path: journal, source });
        filter = replayed?.plan.filter;
    }
    let mode = if is_private { 0o600 } else { 0o666 };
    Filter::text_with(filter.as_deref(), &pass.plan.exclude)
        .map_or(Ok(()), |text| write_file(&path, text.as_bytes(), mode, Durability::Synced))
}

/// The ranks have been merged already, unless perfrig was killed or the disk was full.
fn write_profile(directory: &Directory, pass: &mut PassRecord, place: &Path) -> Result<(), Error> {
    let (merged, path) = (directory.merged_profile(pass.number), place.join(PROFILE_FILE));
    if pass.call_paths.is_none() {
        merge_profiles(directory, pass)?;
        pass.call_paths = overview(&merged).ok();
        pass.call_paths.as_mut().map(|call_paths| call_paths.shorten());
    } else {
        // For the timeline.
        complete_ranks(directory, pass)?;
    }
    match merged.exists() {
        true => fs::rename(merged, &path).map_err(|source| Error::Write { path, source }),
        false => Ok(()),
    }
}

fn copy(name: &str, from: &Path, to: &Path) -> Result<(), Error> {
    copy_file(&from.join(name), &to.join(name))
}

/// In the order of their first ranks.
fn nodes(pass: &PassRecord) -> Vec<NodeInfo<'_>> {
    let mut by_name: BTreeMap<&str, Vec<&Rank>> = BTreeMap::new();
    pass.ranks.iter().for_each(|rank| by_name.entry(&rank.node).or_default().push(rank));
    let mut nodes: Vec<_> = by_name.into_iter().collect();
    nodes.sort_by_key(|(_, ranks)| ranks[0].rank);
    let describe = |(name, ranks): (_, Vec<&Rank>)| {
        // Ranks that are not bound share their CPUs.
        let masks: BTreeSet<_> = ranks.iter().map(|rank| &rank.cpus_allowed).collect();
        let cpus: BTreeSet<_> =
            masks.iter().filter_map(|mask| cpus::parse(mask)).flatten().collect();
        let (tasks, start) = (ranks.len(), ranks[0].start);
        NodeInfo { name, tasks, cpus_per_task: cpus.len().div_ceil(tasks), start }
    };
    nodes.into_iter().map(describe).collect()
}

fn copy_rows(journal: &Path, rank: &Rank, writer: &SeriesWriter) -> io::Result<()> {
    check_rest(journal)?;
    let mut reader = JournalReader::open(journal)?;
    // By slot, then by table. A series in which nothing was measured gets no table.
    let mut outputs: BTreeMap<u16, Vec<Option<SlurmTable>>> = BTreeMap::new();
    while let Some(entry) = reader.next_entry()? {
        match entry {
            Entry::Event(Event::Tables { slot, tables }) => {
                let measured =
                    rank.outcomes.get(usize::from(slot)).map_or(&[][..], |outcome| &outcome.series);
                let output = |table: &perfrig_sdk::Table| {
                    let totals = measured.iter().find(|series| series.name == table.name)?;
                    Some(writer.slurm_table(&rank.node, rank.rank, rank.start, table, totals))
                };
                let tables = tables.iter().map(|table| output(table).transpose());
                outputs.insert(slot, tables.collect::<io::Result<_>>()?);
            }
            Entry::Rows { slot, time, rows, .. } => {
                for (output, row) in outputs.get_mut(&slot).into_iter().flatten().zip(&rows) {
                    output.as_mut().map_or(Ok(()), |output| output.push(time, row))?;
                }
            }
            Entry::Event(_) => {}
        }
    }
    outputs.into_values().flatten().flatten().try_for_each(SlurmTable::finish)
}
