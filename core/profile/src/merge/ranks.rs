//! The one tree of all ranks, which are read one at a time.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufReader};
use std::path::PathBuf;

use perfrig_sdk::profile::{Cost, Details, Metric, Profile, Thread, file};

/// Past so many paths, new ones lose their lines. Those of many ranks' samples seldom agree.
const MOST_PATHS_WITH_LINES: usize = 1 << 20;

pub struct RankFile {
    pub rank: u32,
    pub node: String,
    pub path: PathBuf,
}

/// All of a rank's profile but its tree and its costs.
pub struct Outline {
    pub metrics: Vec<Metric>,
    pub threads: Vec<Thread>,
    pub details: Details,
}

#[derive(Default)]
pub struct Tree {
    pub profile: Profile,
    /// The frames whose calls were counted in some rank, and those that were throttled in some.
    pub counted: BTreeSet<u32>,
    pub throttled: BTreeSet<u32>,
    frames_by_text: HashMap<Box<[u8]>, u32>,
}

/// A rank's file, read up to its costs.
struct Opened {
    input: BufReader<File>,
    own: Profile,
    /// What its numbers are in the tree of all.
    frames: Vec<u32>,
    paths: Vec<u32>,
}

impl RankFile {
    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("{}: {error}", self.path.display()))
    }
}

impl Tree {
    /// Of a run that `only_counts`, what samples have added is left out.
    pub fn add(&mut self, rank: &RankFile, only_counts: bool) -> io::Result<Outline> {
        let Opened { mut own, frames, .. } =
            self.open(rank, only_counts).map_err(|why| rank.named(why))?;
        let anchors = std::mem::take(&mut own.details.anchors);
        if own.details.exact.is_none() && own.metric_named(Metric::VISITS).is_some() {
            let ends = anchors.iter().filter_map(|path| own.paths.list().get(*path as usize));
            let ends = ends.map(|path| frames[path.frame as usize]);
            self.counted.extend(ends.filter(|frame| self.profile.frames[*frame].paradigm == "mpi"));
        }
        if let Some(exact) = &own.details.exact {
            self.counted
                .extend(frames.iter().take(exact.first_sampled.unwrap_or(u32::MAX) as usize));
            let throttled = exact.throttled.iter().filter_map(|own| frames.get(*own as usize));
            self.throttled.extend(throttled.filter(|_| !only_counts));
        }
        Ok(Outline {
            metrics: own.metrics.list().into(),
            threads: own.threads,
            details: own.details,
        })
    }

    /// By thread, with this tree's paths and the rank's own metrics.
    pub fn costs(&mut self, rank: &RankFile, only_counts: bool) -> io::Result<Vec<Vec<Cost>>> {
        let read = |Opened { mut input, own, paths, .. }| {
            let translate = |cost: Cost| Cost { path: paths[cost.path as usize], ..cost };
            let of_thread =
                |_| Ok(file::read_costs(&mut input, &own)?.into_iter().map(translate).collect());
            own.threads.iter().map(of_thread).collect()
        };
        self.open(rank, only_counts).and_then(read).map_err(|why| rank.named(why))
    }

    fn frame(&mut self, text: &[u8]) -> io::Result<u32> {
        if let Some(number) = self.frames_by_text.get(text) {
            return Ok(*number);
        }
        let number = self.profile.frames.number(&file::parse(text)?);
        self.frames_by_text.insert(text.into(), number);
        Ok(number)
    }

    fn open(&mut self, rank: &RankFile, only_counts: bool) -> io::Result<Opened> {
        let mut input = BufReader::with_capacity(1 << 16, File::open(&rank.path)?);
        let mut frames = Vec::new();
        let own =
            file::read_tree(&mut input, |text| self.frame(text).map(|number| frames.push(number)))?;
        let first_sampled = own.details.exact.as_ref().map_or(Some(0), |exact| exact.first_sampled);
        let all = &mut self.profile;
        let mut paths: Vec<u32> = Vec::with_capacity(own.paths.list().len());
        for mut path in own.paths.list().iter().copied() {
            let is_sampled =
                path.line.is_some() || first_sampled.is_some_and(|first| path.frame >= first);
            path.caller = path.caller.map(|caller| paths[caller as usize]);
            if only_counts && is_sampled {
                paths.push(path.caller.unwrap_or_default());
                continue;
            }
            path.frame = frames[path.frame as usize];
            path.resource =
                path.resource.map(|number| all.resources.number(&own.resources[number]));
            if all.paths.list().len() >= MOST_PATHS_WITH_LINES && all.paths.find(&path).is_none() {
                path.line = None;
            }
            paths.push(all.paths.number(&path));
        }
        Ok(Opened { input, own, frames, paths })
    }
}
