//! Where each thread's nodes belong in the rank's one call tree.

use std::collections::HashMap;

use perfrig_profile::marks::COLLAPSE_REGION;

use super::processes::Processes;
use super::regions::Regions;
use crate::layout::{Node, kind};
use crate::memory::Records;
use crate::rank::{CallPath, Numbered, RankRegion};

#[derive(Clone, Copy)]
pub struct Place {
    /// The id of its thread's node.
    pub thread: u64,
    /// The path that gets its visits, and whether that gets its time too.
    pub own: Option<(u32, bool)>,
    /// When it ended, if it was left open.
    pub end: u64,
    /// The path under which its callees go.
    pub under: u32,
    /// Whether callees go under the root's THREADS instead.
    starts_thread: bool,
    is_part: bool,
}

pub struct Places {
    pub regions: Regions,
    pub paths: Numbered<CallPath>,
    /// `None` for what is not shown.
    by_node: HashMap<u64, Option<Place>>,
}

/// The nodes whose places a node's depends on: in its own tree, and in another.
fn relatives(node: &Node) -> [Option<u64>; 2] {
    match node.kind.get() {
        kind::THREAD => [None, None],
        kind::HANDLERS => [Some(node.origin.get()), None],
        kind::WORKER | kind::INTERRUPTED => {
            [Some(node.parent_id.get().into()), Some(node.address.get())]
        }
        _ => [Some(node.parent_id.get().into()), None],
    }
}

impl Places {
    pub fn find(records: &Records, ids: &[u64], processes: &Processes, regions: Regions) -> Self {
        let mut places = Self {
            regions,
            paths: Numbered::default(),
            by_node: HashMap::with_capacity(ids.len()),
        };
        for id in ids {
            let mut waiting = vec![*id];
            while let Some(&id) = waiting.last() {
                // Listed at once, so that a cycle ends here.
                let known = *places.by_node.entry(id).or_default();
                let node = records.node(id).filter(|_| known.is_none());
                let relatives = node.into_iter().flat_map(relatives).flatten();
                if let Some(unknown) =
                    relatives.into_iter().find(|it| !places.by_node.contains_key(it))
                {
                    waiting.push(unknown);
                    continue;
                }
                if let Some(node) = node {
                    let place = places.place(id, node, processes);
                    places.by_node.insert(id, place);
                }
                waiting.pop();
            }
        }
        places
    }

    pub fn of(&self, id: u64) -> Option<Place> {
        *self.by_node.get(&id)?
    }

    fn path(&mut self, parent: Option<u32>, region: &RankRegion) -> u32 {
        let region = self.regions.all.number(region);
        self.paths.number(&(parent, region))
    }

    fn under(&mut self, place: Place) -> u32 {
        match place.starts_thread {
            true => self.path(
                Some(place.under),
                &RankRegion::named("THREADS", "measurement", "artificial"),
            ),
            false => place.under,
        }
    }

    fn region_at(&self, path: u32) -> u32 {
        self.paths.list[path as usize].1
    }

    fn place(&mut self, id: u64, node: &Node, processes: &Processes) -> Option<Place> {
        if node.kind.get() == kind::THREAD {
            let life = processes.0.get(&node.origin.get())?;
            let root =
                self.path(None, &RankRegion::named(&life.program, "measurement", "artificial"));
            let is_first = node.first.get() != 0;
            let own = is_first.then_some((root, true));
            return Some(Place {
                thread: id,
                own,
                end: life.end,
                under: root,
                starts_thread: !is_first,
                is_part: false,
            });
        }
        let [parent, other] = relatives(node).map(|id| self.of(id?));
        let joint = Place { own: None, ..parent? };
        let at = |path| Place {
            own: Some((path, true)),
            under: path,
            starts_thread: false,
            is_part: false,
            ..joint
        };
        let collapse = || RankRegion::named(COLLAPSE_REGION, "measurement", "artificial");
        Some(match node.kind.get() {
            kind::HANDLERS => joint,
            kind::INTERRUPTED => Place { own: None, ..at(self.under(other?)) },
            kind::WORKER => {
                let end = Some(node.first.get()).filter(|time| *time != 0).unwrap_or(joint.end);
                Place { end, ..at(self.under(other?)) }
            }
            kind::SPARE if node.visits.get() == 0 => return None,
            kind::SPARE | kind::TOO_DEEP | kind::TOO_MANY => {
                let under = self.under(joint);
                let path = self.path(Some(under), &collapse());
                Place { own: Some((path, node.kind.get() != kind::SPARE)), ..at(path) }
            }
            _ => {
                let (meaning, under) = (self.regions.meaning(node)?, self.under(joint));
                let caller = self.region_at(under);
                let in_parallel = self.regions.all.list[caller as usize].role == "parallel";
                let is_split = meaning.is_part && !joint.is_part && meaning.region == caller;
                if is_split || (meaning.may_be_parallel_body && in_parallel) {
                    return Some(Place { is_part: meaning.is_part, ..joint });
                }
                let path = self.paths.number(&(Some(under), meaning.region));
                // As after its erasure: its time and its callees go to the caller. Its return
                // sites went one by one, so its last visits may not have ended when they seem to.
                match self.regions.throttled.contains(&meaning.region) {
                    true => Place { own: Some((path, false)), ..joint },
                    false => Place { is_part: meaning.is_part, ..at(path) },
                }
            }
        })
    }
}
