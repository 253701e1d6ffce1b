//! Follows what one process writes into its jitdump file, or else into its map.

use std::fs::File;
use std::sync::Arc;

use perfrig_symbols::generated::{DumpReader, Event, Listed, Listing, MapReader, Unreadable};
use rustix::time::ClockId;

use super::files::Owner;
use super::sites::{OpenSites, Sites, TOO_MANY};
use crate::gather::space::Space;
use crate::kernel::nanoseconds;

/// Samples wait while a file is read.
const LARGEST_FILE: u64 = 1 << 30;

pub const TOO_LARGE: &str = "a file of names was left off at 1 GiB";
const DAMAGED: &str = "a file of names is damaged";

/// What a process's forebears had listed, each with the time of its fork.
pub type Inherited = Vec<(Arc<Listing>, u64)>;

enum Source {
    Map(MapReader),
    Dump(File, DumpReader),
    /// An address may have been reused since, so what it has said no longer counts either.
    GivenUp,
}

pub struct Writings {
    owner: Owner,
    source: Source,
    listing: Arc<Listing>,
    inherited: Inherited,
    /// When the latest reading began.
    pub read_at: u64,
}

impl Writings {
    pub fn new(owner: Owner, inherited: Inherited) -> Self {
        let source = Source::Map(MapReader::default());
        Self { owner, source, listing: Arc::default(), inherited, read_at: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.listing.bytes()
    }

    pub fn has_dump(&self) -> bool {
        matches!(self.source, Source::Dump(..))
    }

    pub fn bequeath(&self, time: u64) -> Inherited {
        self.inherited.iter().cloned().chain([(self.listing.clone(), time)]).collect()
    }

    /// Python never reuses a stub's address, so for a stub it does not matter when it was listed.
    pub fn find(&self, address: u64, is_python_stub: bool) -> Option<&Listed> {
        let mut inherited = self.inherited.iter().rev().filter_map(|(listing, fork)| {
            listing.find(address).filter(|listed| is_python_stub || listed.latest <= *fork)
        });
        self.listing.find(address).or_else(|| inherited.next())
    }

    /// A runtime maps its jitdump file as code, so that profilers hear of it.
    pub fn look_for_dump(&mut self, space: &Space, sites: &mut Sites) {
        let Source::Map(_) = self.source else { return };
        let name = self.owner.dump_name();
        let Some((_, origin)) = space.origins().find(|(_, it)| it.path.ends_with(&name)) else {
            return;
        };
        match self.owner.dump(origin) {
            Ok(Some(file)) => self.source = Source::Dump(file, DumpReader::default()),
            other => sites.refusals.extend(other.err()),
        }
    }

    /// The listing may grow to `room` bytes.
    pub fn read(&mut self, open: &mut OpenSites, sites: &mut Sites, room: usize) {
        let before = std::mem::replace(&mut self.read_at, nanoseconds(ClockId::Monotonic));
        let map = match self.source {
            Source::Map(_) => self.owner.map().map_err(|why| sites.refusals.insert(why)),
            _ => Ok(None),
        };
        let listing = &mut self.listing;
        let take = |event| {
            let listing = Arc::make_mut(listing);
            let (start, code, time) = match event {
                Event::Loaded { start, code, time } => (start, Some(Arc::new(code)), time),
                Event::Moved { from, to, time } => (to, listing.remove(from), time),
                Event::Restarted => {
                    open.doubt();
                    *listing = Listing::default();
                    return Ok(());
                }
            };
            // A later time is that of another clock.
            let now = nanoseconds(ClockId::Monotonic);
            let time = time.filter(|time| (1..=now).contains(time));
            let times = time.map_or([before, now], |time| [time; 2]);
            if let Some(listed) = code.and_then(|code| listing.add(start, code, times)) {
                open.learn(listed, time.is_some(), sites);
            }
            if listing.bytes() <= room { Ok(()) } else { Err(Unreadable) }
        };
        let is_large = |file: &File| file.metadata().is_ok_and(|it| it.len() > LARGEST_FILE);
        let result = match (&mut self.source, map.ok().flatten()) {
            (Source::Map(_), Some(file)) if is_large(&file) => Err(TOO_LARGE),
            (Source::Dump(file, _), _) if is_large(file) => Err(TOO_LARGE),
            (Source::Map(reader), Some(file)) => reader.read(file, take).or(Err(DAMAGED)),
            (Source::Dump(file, reader), _) => reader.read(file, take).or(Err(DAMAGED)),
            _ => Ok(()),
        };
        if let Err(why) = result {
            sites.refusals.insert(if self.listing.bytes() > room { TOO_MANY } else { why });
            (self.source, self.listing) = (Source::GivenUp, Arc::default());
            self.inherited.clear();
            open.close_all();
        }
    }
}
