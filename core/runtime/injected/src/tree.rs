//! Opening and closing the nodes of a thread's call tree. The x86 hooks do the same for the
//! common case, and must be kept in step.

use core::iter::successors;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use crate::layout::{MAX_DEPTH, Node, dropped, kind};
use crate::shared::{self, now};
use crate::thread::Thread;
use crate::{modules, process, sys, throttle};

/// What is called, whoever calls it.
#[derive(Clone, Copy)]
pub struct Callee {
    pub kind: u8,
    pub address: u64,
}

impl Callee {
    pub fn function(address: u64) -> Self {
        Self { kind: kind::FUNCTION, address }
    }

    pub fn of(node: &Node) -> Self {
        Self { kind: node.kind.get(), address: node.address.get() }
    }

    /// A function's is its address, whose top byte is free.
    fn key(self) -> u64 {
        self.address | u64::from(self.kind ^ kind::FUNCTION) << 56
    }
}

pub enum Entered {
    Node(&'static Node),
    /// It is counted in a node that stands for many.
    Collapsed(&'static Node),
    /// It is filtered or throttled.
    Dropped,
}

pub fn is_collapse(node: &Node) -> bool {
    node.kind.get() >= kind::TOO_DEEP
}

impl Thread {
    /// From the innermost, without the root.
    pub fn open_nodes(&self) -> impl Iterator<Item = &'static Node> + use<> {
        successors(self.current.get(), |node| node.parent.get())
            .filter(|node| node.parent.get().is_some())
    }

    /// A place on the stack for what is opened by one callback and closed by another.
    pub fn inherited_stack(&self) -> u64 {
        self.current.get().map_or(u64::MAX, |node| node.stack.get().wrapping_sub(1) | 1)
    }

    #[inline(always)]
    pub fn enter(&self, callee: Callee, stack: u64) -> Option<Entered> {
        let parent = self.current.get()?;
        if is_collapse(parent) {
            parent.visits.add(1);
            return Some(Entered::Collapsed(parent));
        }
        let node = self.index.find(parent, callee.key()).or_else(|| self.grow(parent, callee))?;
        if node.kind.get() == kind::FUNCTION && throttle::is_due(node) {
            throttle::judge(node, &self.spent);
        }
        if node.dropped.get() != 0 {
            return Some(Entered::Dropped);
        }
        self.charge(parent);
        node.visits.add(1);
        node.stack.set(stack);
        self.current.set(Some(node));
        node.start.set(now());
        Some(if is_collapse(node) { Entered::Collapsed(node) } else { Entered::Node(node) })
    }

    /// What a signal handler counts inside a hook goes to the node that it interrupted.
    #[inline(always)]
    fn charge(&self, node: &Node) {
        if shared::HAS_COUNTERS.get() != 0
            && let Some(root) = self.root.get().filter(|root| root.kind.get() == kind::THREAD)
        {
            self.counters.charge(node, root);
        }
    }

    /// Gives a new node, or past the limits the one that stands for it.
    #[cold]
    fn grow(&self, parent: &'static Node, callee: Callee) -> Option<&'static Node> {
        let header = shared::header()?;
        let is_code = matches!(callee.kind, kind::FUNCTION | kind::PARALLEL);
        let module = modules::holding(callee.address).filter(|_| is_code);
        let filtered = callee.kind == kind::FUNCTION
            && module.is_some_and(|module| modules::filters(module, callee.address));
        let (paths, limit) = (header.paths.get(), header.path_limit.get());
        // A filtered function needs its node to be erased, and the tree its joints.
        let is_needed = filtered || matches!(callee.kind, kind::WORKER | kind::INTERRUPTED);
        let callee = match () {
            () if is_needed => callee,
            () if parent.depth.get() >= MAX_DEPTH => Callee { kind: kind::TOO_DEEP, address: 0 },
            () if paths >= limit => Callee { kind: kind::TOO_MANY, address: 0 },
            () => callee,
        };
        let fill = |node: &Node, id| {
            node.id.set(id);
            node.parent_id.set(parent.id.get());
            node.parent.set(Some(parent));
            node.key.set(callee.key());
            node.address.set(callee.address);
            node.origin.set(module.map_or(0, |module| module.id.get().into()));
            node.depth.set(parent.depth.get() + 1);
            node.min.set(u64::MAX);
            node.dropped.set(if filtered { dropped::FILTERED } else { 0 });
        };
        let add = || {
            let node = (paths < limit + limit / 4 + 1000)
                .then(|| self.arena.add_node(callee.kind, fill))??;
            header.paths.0.fetch_add(1, Relaxed);
            self.index.insert(node);
            Some(node)
        };
        let spare = || self.spare.get().inspect(|spare| spare.parent.set(Some(parent)));
        self.index.find(parent, callee.key()).or_else(add).or_else(spare)
    }

    /// Closes the innermost node, at `time` or else now.
    #[inline(always)]
    pub fn close(&self, time: Option<u64>) -> Option<()> {
        let node = self.current.get()?;
        let parent = node.parent.get()?;
        self.charge(node);
        self.current.set(Some(parent));
        let start = node.start.get();
        if start == 0 {
            return Some(());
        }
        let end = time.unwrap_or_else(now).max(start);
        let elapsed = end - start;
        node.start.set(0);
        node.total.add(elapsed);
        parent.inner.add(elapsed);
        node.min.set(node.min.get().min(elapsed));
        node.max.set(node.max.get().max(elapsed));
        if self.trace_next.get() != 0 {
            self.trace(node, start, end);
        }
        Some(())
    }

    /// Closes `node` and what is open inside it. Nothing happens if it is not open.
    pub fn close_through(&self, node: &Node, time: Option<u64>) {
        if let Some(inside) = self.open_nodes().position(|open| ptr::eq(open, node)) {
            let time = time.or_else(|| (inside > 0).then(now));
            (0..=inside).for_each(|_| _ = self.close(time));
        }
    }

    /// A worker's nodes ended with its team, however long ago that was.
    pub fn close_all(&self) {
        if let Some(outermost) = self.open_nodes().last() {
            let team_end = (outermost.kind.get() == kind::WORKER).then(|| outermost.first.get());
            self.close_through(outermost, team_end.filter(|time| *time != 0));
        }
    }

    /// Closes a node whose end no hook saw. For a throttled function that is expected.
    pub fn close_unseen(&self) {
        let function = self.current.get().filter(|node| node.kind.get() == kind::FUNCTION);
        if function.is_some_and(|node| !throttle::has_dropped(node)) {
            process::note_unseen_end();
        }
        self.close(None);
    }

    /// Closes the calls whose stack a new call at `stack` is about to use.
    #[inline(always)]
    pub fn close_overrun(&self, stack: u64) {
        if self.current.get().is_some_and(|node| node.stack.get() <= stack) {
            let signal_stack = sys::signal_stack_in_use().unwrap_or(0..u64::MAX);
            let is_overrun = |at: u64| at <= stack && signal_stack.contains(&at);
            while self.open_nodes().next().is_some_and(|node| is_overrun(node.stack.get())) {
                self.close_unseen();
            }
        }
    }

    /// Has what follows hang under a node of another tree.
    pub fn resume_under(&self, interrupted: &Node) {
        self.current.set(self.root.get());
        let joint = Callee { kind: kind::INTERRUPTED, address: interrupted.id.get().into() };
        if let Some(Entered::Node(node)) = self.enter(joint, u64::MAX) {
            node.start.set(0);
            node.depth.set(interrupted.depth.get());
        } else {
            self.current.set(self.root.get());
        }
    }
}
