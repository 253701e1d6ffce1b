//! Follows a wait to the thread that can end it, and on to what that one waits for.

use std::collections::{BTreeMap, HashMap};

use perfrig_sdk::account::Activity;

use super::pipes::{OtherEnd, Pipes};
use super::programs::Programs;
use super::thread::Watched;
use super::waiting::{Awaited, HOLDER_OFFSET};
use crate::gather::{Object, Stacks};

const LONGEST_CHAIN: usize = 64;

/// For each blocked thread whose wait another one can end, that one's id. It may have ended.
#[derive(Default)]
pub struct Links(pub HashMap<u32, u32>);

pub struct Linker<'a> {
    pub programs: &'a Programs,
    pub pipes: &'a mut Pipes,
    pub stacks: &'a mut Stacks,
    /// Where there are several children, each look takes the next.
    pub look: u64,
    pub now: u64,
}

impl Linker<'_> {
    /// Also names the waits for children and pipes after the programs that they wait for.
    pub fn link(&mut self, threads: &mut BTreeMap<u32, Watched>) -> Links {
        let (mut links, mut holders, mut processes) =
            (Links::default(), HashMap::new(), Vec::new());
        let mut gil_holders = HashMap::new();
        for thread in threads.values_mut() {
            let (pid, Some(block)) = (thread.pid, &mut thread.block) else { continue };
            let doing = &mut block.doing;
            let process = match &block.awaited {
                Awaited::Holder(address) => {
                    let read = || self.stacks.memory(pid)?.bytes(pid, address + HOLDER_OFFSET);
                    let holder =
                        holders.entry((pid, *address)).or_insert_with(read).map(u32::from_ne_bytes);
                    links.0.extend(
                        holder.filter(|holder| *holder > 0).map(|holder| (thread.tid, holder)),
                    );
                    None
                }
                Awaited::Gil(address) => {
                    let find = || self.stacks.gil_holder(pid, *address);
                    let holder = gil_holders.entry(pid).or_insert_with(find);
                    links
                        .0
                        .extend(holder.filter(|it| *it != thread.tid).map(|it| (thread.tid, it)));
                    None
                }
                Awaited::Thread(other) => links.0.insert(thread.tid, *other).and(None),
                Awaited::Child(Some(child)) => Some(*child),
                Awaited::Child(None) => self.any_child(pid),
                // Shells and `timeout` wait for their children so.
                Awaited::Unknown if doing.activity == Activity::Signal => {
                    self.any_child(pid).inspect(|_| {
                        (doing.activity, block.awaited) = (Activity::Child, Awaited::Child(None))
                    })
                }
                // As a shell does for `$(command)`.
                Awaited::OtherEnd { is_stdin: false, .. }
                    if doing.activity == Activity::PipeRead && self.programs.runs_commands(pid) =>
                {
                    (doing.activity, block.awaited) = (Activity::Child, Awaited::Child(None));
                    self.any_child(pid)
                }
                Awaited::OtherEnd { pipe, is_polled, .. } => {
                    let reads = doing.activity == Activity::PipeRead;
                    match self.pipes.other_end(
                        pid,
                        pipe,
                        reads,
                        *is_polled,
                        self.programs,
                        self.now,
                    ) {
                        OtherEnd::Process(other) => Some(other),
                        OtherEnd::Own => {
                            (doing.activity, block.awaited) = (Activity::Poll, Awaited::Unknown);
                            None
                        }
                        OtherEnd::Outside => None,
                    }
                }
                Awaited::Unknown => None,
            };
            processes.extend(process.map(|process| (thread.tid, process)));
        }
        let running = threads.values().filter(|thread| thread.block.is_none());
        let running: HashMap<u32, u32> = running.map(|thread| (thread.pid, thread.tid)).collect();
        links.0.extend(processes.iter().map(|(tid, pid)| (*tid, *running.get(pid).unwrap_or(pid))));

        let is_parent =
            |tid: &u32| threads.get(tid).is_some_and(|it| it.doing().activity == Activity::Child);
        let named = |(tid, _): &(u32, u32)| {
            let worker =
                links.chain(*tid).find(|other| !is_parent(other)).or(links.chain(*tid).last())?;
            let name = self.programs.name(threads.get(&worker)?.pid)?;
            Some((*tid, self.stacks.object(&Object::Named(name.into()))))
        };
        for (tid, object) in processes.iter().filter_map(named).collect::<Vec<_>>() {
            let block = threads.get_mut(&tid).and_then(|thread| thread.block.as_mut());
            block.into_iter().for_each(|block| block.doing.object = object);
        }
        links
    }

    fn any_child(&self, pid: u32) -> Option<u32> {
        let mut children = self.programs.children(pid);
        children.sort_unstable();
        children.get(self.look as usize % children.len().max(1)).copied()
    }
}

impl Links {
    /// Whom a thread waits for, whom that one waits for, and so on.
    pub fn chain(&self, tid: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(tid), |waiter| self.0.get(waiter).copied())
            .skip(1)
            .take(LONGEST_CHAIN)
    }

    /// The one at the chain's end. A circle has none.
    pub fn last(&self, tid: u32) -> Option<u32> {
        self.chain(tid).last().filter(|last| !self.0.contains_key(last))
    }
}
