//! Finds one profiler's frames, paths and threads in the joint profile.

use std::collections::HashMap;

use perfrig_sdk::profile::{Frame, FrameKind, Profile, Thread};

/// A hook knows a function by an address up to this far past its start.
const LONGEST_PROLOGUE: u64 = 12;

pub struct Part<'a> {
    pub profile: &'a Profile,
    /// For each of its frames, that of the joint profile, if that has it so far.
    known: Vec<Option<u32>>,
}

/// Profilers know more or less about a function, but must not contradict each other.
fn agree(own: &Frame, other: &Frame) -> bool {
    let fits = |own: &str, other: &str| own == other || own.is_empty() || other.is_empty();
    own.kind == other.kind && fits(&own.file, &other.file) && fits(&own.module, &other.module)
}

impl<'a> Part<'a> {
    pub fn new(profile: &'a Profile, whole: &Profile) -> Self {
        let (mut by_name, mut by_address) = (HashMap::<_, Vec<u32>>::new(), HashMap::new());
        for (number, frame) in whole.frames.iter() {
            by_name.entry(&frame.mangled_name).or_default().push(number);
            by_address.extend(frame.address.map(|address| ((&frame.module, address), number)));
        }
        let find = |frame: &Frame| {
            let mut named = by_name.get(&frame.mangled_name).into_iter().flatten().copied();
            named.find(|number| agree(frame, &whole.frames[*number])).or_else(|| {
                let mut near = frame.address?..=frame.address?.saturating_add(LONGEST_PROLOGUE);
                near.find_map(|address| by_address.get(&(&frame.module, address)).copied())
            })
        };
        Self { profile, known: profile.frames.list().iter().map(find).collect() }
    }

    /// The path and its callers, outermost first.
    pub fn stack(&self, path: u32) -> Vec<u32> {
        let mut stack: Vec<u32> = self.profile.stack(path).collect();
        stack.reverse();
        stack
    }

    /// The joint profile's frame for the end of a path, if it had that before this part.
    pub fn known_frame(&self, path: u32, frames_before: u32) -> Option<u32> {
        let known = self.known[self.profile.paths[path].frame as usize];
        let is_inlined = self.profile.frame_of(path).kind == FrameKind::Inlined;
        known.filter(|frame| *frame < frames_before && !is_inlined)
    }

    pub fn frame(&mut self, whole: &mut Profile, own: u32) -> u32 {
        let frames = &self.profile.frames;
        *self.known[own as usize].get_or_insert_with(|| whole.frames.number(&frames[own]))
    }

    /// Puts the ends of these paths under each other, and gives the last.
    pub fn copy(&mut self, whole: &mut Profile, under: Option<u32>, stack: &[u32]) -> Option<u32> {
        stack.iter().fold(under, |caller, own| {
            let mut path = self.profile.paths[*own];
            (path.caller, path.frame) = (caller, self.frame(whole, path.frame));
            path.resource =
                path.resource.map(|own| whole.resources.number(&self.profile.resources[own]));
            Some(whole.paths.number(&path))
        })
    }

    pub fn add_sentences(&self, whole: &mut Profile) {
        let (own, all) = (self.profile.details.clone(), &mut whole.details);
        all.incomplete.extend(own.incomplete);
        all.collapsed.extend(own.collapsed);
        all.caveats.extend(own.caveats);
        all.trace_is_cut |= own.trace_is_cut;
    }
}

/// After `exec`, the latest with these ids.
pub fn find_thread(whole: &Profile, like: &Thread) -> Option<usize> {
    let is_same = |known: &Thread| (known.pid, known.tid) == (like.pid, like.tid);
    whole.threads.iter().rposition(is_same).filter(|_| like.pid != 0)
}

/// The position of the same thread. It is added if it is new, with names that are free.
pub fn thread_like(whole: &mut Profile, like: &Thread) -> usize {
    if let Some(position) = find_thread(whole, like) {
        return position;
    }
    let threads = &whole.threads;
    let mut new = Thread::default();
    (new.pid, new.tid, new.mpi) = (like.pid, like.tid, like.mpi);
    match threads.iter().rfind(|known| known.pid == like.pid && like.pid != 0) {
        Some(sibling) => {
            (new.process, new.process_name) = (sibling.process, sibling.process_name.clone())
        }
        None => {
            new.process = threads.iter().map(|known| known.process + 1).max().unwrap_or(0);
            let is_special = like.mpi.is_some() || like.pid == 0;
            let numbered = (new.process > 0).then(|| format!("Process {}", new.process));
            new.process_name = like.process_name.clone().filter(|_| is_special).or(numbered);
        }
    }
    let usual = (like.pid == like.tid).then(|| "Master thread".into());
    let numbered = (1..).map(|number| format!("Pthread thread {number}"));
    let mut names = [like.name.clone()].into_iter().chain(usual).chain(numbered);
    let is_taken = |name: &String| {
        threads.iter().any(|known| known.process == new.process && known.name == *name)
    };
    new.name = names.find(|name| !name.is_empty() && !is_taken(name)).unwrap_or_default();
    whole.threads.push(new);
    whole.threads.len() - 1
}
