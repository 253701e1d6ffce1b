//! Merges node-step files into a job's file, so that nothing is lost whenever it stops.

mod assemble;
mod check;
mod lock;

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfrig_experiment::draft::directory_of;

use crate::output::{draft, same_file};
use crate::{Error, FileName, Inputs, Observer, Step, running};
use assemble::{Assembly, Refusal};
use lock::Lock;

pub struct Merge<'a> {
    pub inputs: &'a Inputs,
    /// If it exists, it is added to.
    pub output: &'a Path,
    /// Whether node-step files are deleted once the output holds them.
    pub delete: bool,
    /// Which steps and nodes are taken from the inputs.
    pub wanted: &'a dyn Fn(Step, &str) -> bool,
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Merged {
    /// The inputs that the output now holds.
    pub merged: usize,
    pub deleted: usize,
    /// In the output, with what it held before. 0 if none was written.
    pub steps: usize,
    pub node_steps: usize,
}

/// Changes whenever a file is written to or replaced.
fn state(path: &Path) -> Option<[u64; 4]> {
    let file = path.metadata().ok()?;
    Some([file.ino(), file.len(), file.mtime() as u64, file.mtime_nsec() as u64])
}

pub fn merge(request: &Merge, observer: &dyn Observer) -> Result<Merged, Error> {
    let output = &request.output.canonicalize().ok().filter(|_| request.output.is_symlink());
    let output = output.as_deref().unwrap_or(request.output);
    let (shown, failed) = (output.display(), |source| Error::write(output, source));
    if output.exists() && !output.is_file() {
        return Err(Error::Usage(format!("{shown} is not an ordinary file; name another output")));
    }
    running::wait_for_ended_steps(&request.inputs.files);
    let lock = Lock::take(output, observer).map_err(failed)?;
    let draft = draft(output, &request.inputs.files).map_err(failed)?;
    let stop = |refusal| match refusal {
        Refusal::Output(source) => failed(source),
        Refusal::Input(why) => Error::Refused(format!(
            "cannot add to {shown}: {why}; move it away or name another output. Nothing was changed"
        )),
    };
    let mut assembly = Assembly::new(draft.as_file(), request.inputs.job).map_err(stop)?;
    let before = state(output);
    if before.is_some_and(|[_, size, ..]| size > 0) {
        assembly.add_earlier_output(output).map_err(stop)?;
    }

    let files = &request.inputs.files;
    // Checking the output is about a third of the work.
    let total = files.len() as u64 * 3 / 2;
    let (mut merged, mut removable) = (Merged::default(), Vec::new());
    for (done, path) in files.iter().enumerate().filter(|(_, path)| !same_file(path, output)) {
        observer.progress(done as u64, total);
        let (name, found) = (FileName::of(path), state(path));
        let wanted = |name: &FileName| (request.wanted)(name.step, &name.node);
        // Another merge may have taken it while this one waited.
        let taken = |name: &FileName| found.is_none() && assembly.holds(name.step, &name.node);
        if name.as_ref().is_some_and(|name| !wanted(name) || taken(name)) {
            continue;
        }
        match assembly.add(path, request.wanted, observer) {
            Ok(added) => {
                merged.merged += usize::from(added.nodes > 0);
                if added.is_removable && name.is_some() {
                    removable.push(Removable { path, found, has_rows: added.has_rows });
                }
            }
            Err(Refusal::Input(_))
                if running::outlasts_this_process(path) || running::is_open(path) =>
            {
                observer.note(&format!(
                    "{} is kept: its step still runs; merge again after the job to add it",
                    path.display()
                ));
            }
            Err(Refusal::Input(why)) => {
                observer.skipped(&format!("skipped {}: {why}", path.display()))
            }
            Err(refusal) => return Err(stop(refusal)),
        }
    }
    if merged.merged == 0 {
        return Ok(merged);
    }

    let expected = assembly.finish(draft.path()).map_err(stop)?;
    (merged.steps, merged.node_steps) =
        (expected.len(), expected.values().map(|nodes| nodes.len()).sum());
    draft.as_file().sync_all().map_err(failed)?;
    let progress = |done: usize| {
        observer.progress((files.len() + done * files.len() / 2 / merged.node_steps) as u64, total);
    };
    check::output(draft.path(), &expected, progress).map_err(|why| {
        Error::Refused(format!(
            "the new {shown} failed its check: {why}. Nothing was changed; try another disk"
        ))
    })?;
    // Some file systems give each node locks of its own.
    if state(output) != before {
        return Err(Error::Refused(format!("{shown} was changed by another merge; merge again")));
    }
    let renamed =
        if before.is_some() { draft.persist(output) } else { draft.persist_noclobber(output) };
    renamed.map_err(|error| failed(error.error))?;
    match File::open(directory_of(output)).and_then(|directory| directory.sync_all()) {
        // Some file systems have no such call for a directory.
        Err(error) if error.kind() != std::io::ErrorKind::InvalidInput => {
            return Err(failed(error));
        }
        _ if !request.delete => {}
        _ if lock.is_held() => merged.deleted = delete(&removable, observer),
        _ => observer.note(&format!(
            "the inputs are kept: {shown} cannot be locked, so another merge could replace it"
        )),
    }
    Ok(merged)
}

/// An input that the output holds whole.
struct Removable<'a> {
    path: &'a Path,
    /// Its state before it was read.
    found: Option<[u64; 4]>,
    has_rows: bool,
}

fn delete(inputs: &[Removable], observer: &dyn Observer) -> usize {
    let mut deleted = 0;
    for &Removable { path, found, has_rows } in inputs.iter().filter(|input| input.path.exists()) {
        let shown = path.display();
        if state(path) != found {
            observer
                .skipped(&format!("{shown} changed during the merge, and is kept; merge again"));
        } else if !has_rows {
            // Its lock tells them apart only where locks reach from one node to another.
            observer.note(&format!(
                "{shown} is kept: it has no rows, just like the file of a step that still runs"
            ));
        } else if let Err(error) = fs::remove_file(path) {
            observer.note(&format!("{shown} was merged, but cannot be deleted: {error}"));
        } else {
            deleted += 1;
        }
    }
    deleted
}
