//! Builds the draft of a merged file, one input at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use perfrig_h5::{Address, Label, Writer};

use super::check::{Expected, Fingerprint, fingerprint};
use crate::file::{self, Error, NODES, Object, Rows, STEPS};
use crate::inputs::{JOB_COMMENT, job_in_comment};
use crate::names::job_of;
use crate::writer::checked;
use crate::{FileName, Observer, Step, raw};

const STEP_COUNT: &str = "Number of Steps";
const NODE_COUNT: &str = "Number of Nodes";

pub(super) enum Refusal {
    Input(String),
    Output(io::Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Write(source) => Self::Output(source),
            other => Self::Input(other.to_string()),
        }
    }
}

enum NodeCopy {
    Written(Address),
    /// An object in an unusual file, which libhdf5 copies at the end.
    Later(PathBuf, usize),
}

pub(super) struct Added {
    pub nodes: usize,
    pub has_rows: bool,
    /// Whether it is a node-step file, and the output gets all that is in it.
    pub is_removable: bool,
}

pub(super) struct Assembly<'a> {
    writer: Writer<'a>,
    job: Option<u64>,
    steps: BTreeMap<Step, BTreeMap<String, (Fingerprint, NodeCopy)>>,
    buffer: Vec<u8>,
}

impl<'a> Assembly<'a> {
    pub fn new(draft: &'a File, job: Option<u64>) -> Result<Self, Refusal> {
        Ok(Self { writer: Writer::new(draft)?, job, steps: BTreeMap::new(), buffer: Vec::new() })
    }

    pub fn holds(&self, step: Step, node: &str) -> bool {
        self.steps.get(&step).is_some_and(|nodes| nodes.contains_key(node))
    }

    /// Slurm's sh5util stores no job id, so there the name is all that tells.
    fn keep_to_one_job(&mut self, path: &Path, root: &Object) -> Result<(), Refusal> {
        let job = job_in_comment(root).or_else(|| job_of(path));
        if let Some(other) = job.filter(|job| self.job.is_some_and(|ours| ours != *job)) {
            return Err(Refusal::Input(format!("it holds job {other}")));
        }
        self.job = self.job.or(job);
        Ok(())
    }

    /// All of it must be carried over, since it is about to be replaced.
    pub fn add_earlier_output(&mut self, path: &Path) -> Result<(), Refusal> {
        let (mut rows, root) = file::open(path)?;
        if !file::is_merged(&root) {
            return Err(Refusal::Input("it is not a merged file".into()));
        }
        self.keep_to_one_job(path, &root)?;
        let is_plain = |group: &Object, attribute: &str| {
            group.children().len() == 1
                && group.attributes.iter().all(|(name, _)| *name == attribute)
        };
        let steps = root.children()[0].children();
        if !is_plain(&root, STEP_COUNT) || !steps.iter().all(|step| is_plain(step, NODE_COUNT)) {
            return Err(Refusal::Input(
                "it has groups or attributes that Slurm does not write".into(),
            ));
        }
        self.add_nodes(path, &mut rows, &root, &|_, _| true).map(drop)
    }

    pub fn add(
        &mut self,
        path: &Path,
        wanted: &dyn Fn(Step, &str) -> bool,
        observer: &dyn Observer,
    ) -> Result<Added, Refusal> {
        let (mut rows, root) = file::open(path)?;
        self.keep_to_one_job(path, &root)?;
        if file::is_merged(&root) {
            return self.add_nodes(path, &mut rows, &root, wanted);
        }
        let added = self.add_nodes(path, &mut rows, &root, &|_, _| true)?;
        if FileName::of(path).is_some_and(|name| root.child(&name.node).is_none()) {
            let (path, node) = (path.display(), &root.children()[0].name);
            observer.note(&format!("{path} holds node {node}, and is merged under that name"));
        }
        Ok(Added { is_removable: root.attributes.is_empty(), ..added })
    }

    /// Takes all of the wanted nodes, or none.
    fn add_nodes(
        &mut self,
        path: &Path,
        rows: &mut Rows,
        root: &Object,
        wanted: &dyn Fn(Step, &str) -> bool,
    ) -> Result<Added, Refusal> {
        let mut added = Added { nodes: 0, has_rows: false, is_removable: false };
        let mut new = Vec::new();
        for node in file::nodes(path, root).map_err(Refusal::Input)? {
            let unnamed = || {
                Refusal::Input("its name does not give its step; call it JOB_STEP_NODE.h5".into())
            };
            let (step, name) = (node.step.ok_or_else(unnamed)?, &node.group.name);
            if !wanted(step, name) {
                continue;
            }
            let print = fingerprint(rows, node.group, &mut self.buffer)?;
            added.nodes += 1;
            added.has_rows |= print.rows > 0;
            match self.steps.get(&step).and_then(|nodes| nodes.get(name)) {
                Some((known, _)) if *known == print || print.rows == 0 => continue,
                // A node without rows may have been merged while its step still ran.
                Some((known, _)) if known.rows > 0 => {
                    return Err(Refusal::Input(format!(
                        "the output has other rows for node {name} in step {step}, as after a \
                         requeue; merge this file into another output"
                    )));
                }
                _ => {}
            }
            let copy = match rows {
                Rows::Direct(reader) => NodeCopy::Written(self.writer.copy(reader, node.group)?),
                Rows::Library(_) => NodeCopy::Later(path.into(), node.group.id),
            };
            new.push((step, name.clone(), (print, copy)));
        }
        for (step, name, entry) in new {
            self.steps.entry(step).or_default().insert(name, entry);
        }
        Ok(added)
    }

    /// Gives what the draft must now hold.
    pub fn finish(mut self, draft: &Path) -> Result<Expected, Refusal> {
        let (mut steps, mut expected) = (BTreeMap::new(), Expected::new());
        let mut later: BTreeMap<PathBuf, Vec<(usize, String)>> = BTreeMap::new();
        for (step, nodes) in self.steps {
            let count = Label::Number(NODE_COUNT, nodes.len() as i32);
            let mut written = BTreeMap::new();
            for (name, (print, copy)) in nodes {
                expected.entry(step).or_default().insert(name.clone(), print);
                match copy {
                    NodeCopy::Written(address) => drop(written.insert(name, address)),
                    NodeCopy::Later(path, id) => {
                        let to = format!("{STEPS}/{}/{NODES}/{name}", step.group_name());
                        later.entry(path).or_default().push((id, to));
                    }
                }
            }
            let nodes = [(NODES.into(), self.writer.group(&[], &written)?)].into();
            steps.insert(step.group_name(), self.writer.group(&[count], &nodes)?);
        }
        let comment = self.job.map(|job| format!("{JOB_COMMENT}{job}"));
        let mut labels = vec![Label::Number(STEP_COUNT, steps.len() as i32)];
        labels.extend(comment.as_deref().map(Label::Comment));
        let top = [(STEPS.into(), self.writer.group(&[], &steps)?)].into();
        let root = self.writer.group(&labels, &top)?;
        self.writer.finish(root)?;
        if !later.is_empty() {
            checked(|| copy_with_library(draft, &later)).map_err(Refusal::Output)?;
        }
        Ok(expected)
    }
}

fn copy_with_library(
    draft: &Path,
    copies: &BTreeMap<PathBuf, Vec<(usize, String)>>,
) -> hdf5::Result<()> {
    let draft = raw::open_file(draft, raw::Mode::Change)?;
    for (path, groups) in copies {
        let Ok((Rows::Library(library), _)) = file::open(path) else {
            return Err(format!("{} has changed; merge again", path.display()).into());
        };
        groups.iter().try_for_each(|(id, to)| library.copy(*id, &draft, to))?;
    }
    draft.flush()?;
    draft.close()
}
