//! Where each thread's nodes belong in the rank's one call tree.

use std::collections::HashMap;

use perfrig_profile::marks::{COLLAPSE_REGION, RECORDING_OFF, THREADS};
use perfrig_sdk::profile::{CallPath, Frame, Profile};

use super::processes::Processes;
use super::regions::Regions;
use crate::memory::Records;
use perfrig_runtime::layout::{Node, kind};

#[derive(Clone, Copy)]
pub struct Position {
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
    /// Whether recording is off, so that its callees are hidden.
    is_off: bool,
}

impl Position {
    /// The path under which its callees go, with THREADS if need be.
    fn callers(self, profile: &mut Profile) -> u32 {
        match self.starts_thread {
            true => profile.enter(Some(self.under), &Frame::artificial(THREADS), None),
            false => self.under,
        }
    }
}

/// By node. `None` for what is not shown.
pub struct Positions(HashMap<u64, Option<Position>>);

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

impl Positions {
    /// Adds their paths to `profile`.
    pub fn find(
        records: &Records,
        ids: &[u64],
        processes: &Processes,
        regions: &Regions,
        profile: &mut Profile,
    ) -> Self {
        let mut positions = Self(HashMap::with_capacity(ids.len()));
        for id in ids {
            let mut waiting = vec![*id];
            while let Some(&id) = waiting.last() {
                // Listed at once, so that a cycle ends here.
                let known = *positions.0.entry(id).or_default();
                let node = records.node(id).filter(|_| known.is_none());
                let relatives = node.into_iter().flat_map(relatives).flatten();
                if let Some(unknown) =
                    relatives.into_iter().find(|id| !positions.0.contains_key(id))
                {
                    waiting.push(unknown);
                    continue;
                }
                if let Some(node) = node {
                    let position = positions.place(id, node, processes, regions, profile);
                    positions.0.insert(id, position);
                }
                waiting.pop();
            }
        }
        positions
    }

    pub fn of(&self, id: u64) -> Option<Position> {
        *self.0.get(&id)?
    }

    fn place(
        &self,
        id: u64,
        node: &Node,
        processes: &Processes,
        regions: &Regions,
        profile: &mut Profile,
    ) -> Option<Position> {
        if node.kind.get() == kind::THREAD {
            let life = processes.lives.get(&node.origin.get())?;
            let root = profile.enter(None, &Frame::program(&life.program), None);
            let is_first = node.first.get() != 0;
            let own = is_first.then_some((root, true));
            return Some(Position {
                thread: id,
                own,
                end: life.end,
                under: root,
                starts_thread: !is_first,
                is_part: false,
                is_off: false,
            });
        }
        let [parent, other] = relatives(node).map(|id| self.of(id?));
        let joint = Position { own: None, ..parent? };
        if joint.is_off || other.is_some_and(|other| other.is_off) {
            return Some(Position { is_off: true, ..joint });
        }
        let at = |path| Position {
            own: Some((path, true)),
            under: path,
            starts_thread: false,
            is_part: false,
            ..joint
        };
        Some(match node.kind.get() {
            kind::HANDLERS => joint,
            kind::INTERRUPTED => Position { own: None, ..at(other?.callers(profile)) },
            kind::WORKER => {
                let end = Some(node.first.get()).filter(|time| *time != 0).unwrap_or(joint.end);
                Position { end, ..at(other?.callers(profile)) }
            }
            kind::SPARE if node.visits.get() == 0 => return None,
            kind::SPARE | kind::TOO_DEEP | kind::TOO_MANY => {
                let under = joint.callers(profile);
                let path = profile.enter(Some(under), &Frame::artificial(COLLAPSE_REGION), None);
                Position { own: Some((path, node.kind.get() != kind::SPARE)), ..at(path) }
            }
            _ => {
                let (meaning, under) = (regions.meaning(node)?, joint.callers(profile));
                let caller = profile.paths[under].frame;
                let in_parallel = profile.frames[caller].role == "parallel";
                let is_split = meaning.is_part && !joint.is_part && meaning.region == caller;
                if is_split || (meaning.may_be_parallel_body && in_parallel) {
                    return Some(Position { is_part: meaning.is_part, ..joint });
                }
                let path = profile.paths.number(&CallPath::new(Some(under), meaning.region));
                // As after its erasure: its time and its callees go to the caller. Its return
                // sites went one by one, so its last visits may not have ended when they seem to.
                match regions.throttled.contains(&meaning.region) {
                    true => Position { own: Some((path, false)), ..joint },
                    false => {
                        let is_off = profile.frames[meaning.region].name == RECORDING_OFF;
                        Position { is_part: meaning.is_part, is_off, ..at(path) }
                    }
                }
            }
        })
    }
}
