//! The generated code of one process, until its end or its next `exec`.

use std::sync::Arc;

use perfrig_symbols::unwind::{Cursor, Layout, Memory, Step};
use rustix::time::ClockId;

use super::files::{Birth, Owner};
use super::objects::{Descriptors, Objects};
use super::runtime::Host;
use super::sites::{MOST_BYTES, Name, OpenSites, Place, REUSED, Site, Sites};
use super::writings::{Inherited, Writings};
use crate::gather::living::Process;
use crate::gather::modules::Modules;
use crate::gather::space::Origin;
use crate::kernel::nanoseconds;

/// Between two checks whether code without a name has changed. They take a 500th of the time at most.
const LEAST_GAP: u64 = 250_000_000;
const GAP_BY_COST: u64 = 500;
const SURVEY_GAP: u64 = 50_000_000;
/// No stub of Python's is longer.
const AROUND: usize = 16;
/// Python makes its stubs in blocks of this size.
const STUB_BLOCK: u64 = 64 << 10;

/// What all processes have in common.
#[derive(Default)]
pub struct Shared {
    pub sites: Sites,
    descriptors: Descriptors,
    /// The sum of each life's.
    pub bytes: usize,
}

/// Whose stack is walked, as of when, and in which mapping.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub pid: u32,
    pub process: &'a Process,
    pub origin: &'a Origin,
    pub time: u64,
}

pub struct Life {
    /// What its listing and its objects take.
    pub bytes: usize,
    writings: Writings,
    /// `None` once they have taken too much memory.
    objects: Option<Objects>,
    open: OpenSites,
    host: Option<Arc<Host>>,
    /// The time of the sample for which its mappings were last searched.
    surveyed: u64,
    /// When its files and objects were last read.
    refreshed: u64,
    next_check: u64,
    /// The latest call in a stub of Python's.
    stub: Option<(u64, Layout)>,
}

fn now() -> u64 {
    nanoseconds(ClockId::Monotonic)
}

impl Life {
    pub fn new(pid: u32, birth: Birth, inherited: Inherited) -> Self {
        Self {
            bytes: 0,
            writings: Writings::new(Owner::of(pid, birth), inherited),
            objects: Some(Objects::default()),
            open: OpenSites::default(),
            host: None,
            surveyed: 0,
            refreshed: 0,
            next_check: 0,
            stub: None,
        }
    }

    fn count_bytes(&mut self, shared: &mut Shared) {
        let bytes = self.writings.bytes() + self.objects.as_ref().map_or(0, |it| it.bytes);
        shared.bytes = shared.bytes - std::mem::replace(&mut self.bytes, bytes) + bytes;
    }

    pub fn read_files(&mut self, shared: &mut Shared) {
        let room = self.writings.bytes() + MOST_BYTES.saturating_sub(shared.bytes);
        self.writings.read(&mut self.open, &mut shared.sites, room);
        self.count_bytes(shared);
    }

    /// For a child that it has forked at `time`.
    pub fn bequeath(&mut self, time: u64, shared: &mut Shared) -> Inherited {
        if time > self.writings.read_at {
            self.read_files(shared);
        }
        self.writings.bequeath(time)
    }

    /// Looks among its mappings for what can tell names.
    fn survey(&mut self, visit: Visit, shared: &mut Shared, modules: &mut Modules) {
        let Visit { pid, process, .. } = visit;
        self.surveyed = visit.time.max(visit.origin.time);
        if self.host.is_none() {
            self.host = Host::of(pid, &process.space).map(Arc::new);
        }
        self.writings.look_for_dump(&process.space, &mut shared.sites);
        if let Some(objects) = &mut self.objects {
            objects.look_for_lists(pid, process, modules, &mut shared.descriptors);
        }
    }

    /// Samples are read in batches, and this is needed once for each.
    fn refresh(&mut self, Visit { pid, process, .. }: Visit, shared: &mut Shared) {
        self.refreshed = now();
        if self.refreshed >= self.next_check && !self.writings.has_dump() {
            self.open.close_changed(&shared.sites, |address| process.memory.bytes(pid, address));
            self.next_check = now() + LEAST_GAP.max(GAP_BY_COST * (now() - self.refreshed));
        }
        if let Some(objects) = &mut self.objects {
            let room = objects.bytes + MOST_BYTES.saturating_sub(shared.bytes);
            let has_lost = objects.read(&process.memory, pid, room).unwrap_or_else(|why| {
                shared.sites.refusals.insert(why);
                self.objects = None;
                true
            });
            if has_lost {
                self.open.close_all();
            }
            self.count_bytes(shared);
        }
        self.read_files(shared);
    }

    /// Also tells whether it is a stub of Python's.
    fn layout(&mut self, visit: Visit, cursor: &Cursor) -> (Option<Layout>, bool) {
        let (Visit { pid, process, .. }, address) = (visit, cursor.address());
        let (mut code, is_call) = ([0; 2 * AROUND], !cursor.has_left_signal());
        // The page before may not be there.
        let found = [AROUND, (address % 4096) as usize % AROUND].into_iter().find(|back| {
            process.memory.read(pid, address.wrapping_sub(*back as u64), &mut code) > *back
        });
        let stub = match found {
            Some(offset) => Layout::of_python_stub(&code, offset),
            // The process has ended since its sample.
            None => (self.stub.filter(|(at, _)| is_call && at.abs_diff(address) < STUB_BLOCK))
                .map(|(_, layout)| layout),
        };
        if let Some(layout) = stub {
            self.stub = is_call.then_some((address, layout)).or(self.stub);
            return (stub, true);
        }
        let has_prologue = || {
            let start = self.writings.find(address, false).map(|listed| listed.start);
            let code = start.and_then(|start| process.memory.bytes::<8>(pid, start));
            code.is_some_and(|code| Layout::is_prologue(&code))
        };
        let is_kept = self.host.as_ref().map_or_else(has_prologue, |it| it.keeps_frame_pointers);
        let next = found.filter(|_| !is_call).map_or(&[][..], |offset| &code[offset..]);
        (is_kept.then(|| Layout::before(next)), false)
    }

    fn begin_site(
        &mut self,
        visit: Visit,
        module: u32,
        sites: &mut Sites,
        cursor: &Cursor,
    ) -> Place {
        let (Visit { pid, process, time, .. }, address) = (visit, cursor.address());
        let described = self.objects.as_ref().and_then(|objects| objects.describe(address));
        let (layout, is_python_stub) = match self.objects.as_mut().filter(|_| described.is_some()) {
            Some(objects) => (objects.layout(&process.memory, pid, cursor), false),
            None => self.layout(visit, cursor),
        };
        let listed = self.writings.find(address, is_python_stub).filter(|_| described.is_none());
        // The sample may be of the function that was there before.
        let is_unclear = listed.is_some_and(|listed| listed.has_replaced && time < listed.latest);
        sites.refusals.extend(is_unclear.then_some(REUSED));
        let name = match (described, listed) {
            (Some(described), _) => Name::Described(described.into()),
            (None, Some(listed)) if !is_unclear => sites.name(listed, address),
            _ => Name::Unknown,
        };
        let site = Site { name, module, host: self.host.clone() };
        let Some(number) = (!is_unclear).then(|| sites.begin(&site)).flatten() else {
            return Place { site: sites.nameless(site), is_python_stub, layout };
        };
        let place = Place { site: number, is_python_stub, layout };
        let waits = matches!(site.name, Name::Unknown);
        self.open.open(
            address,
            time,
            place,
            waits.then(|| process.memory.bytes(pid, address)).flatten(),
        );
        place
    }

    /// Also gives the caller's frame.
    pub fn step<'a>(
        &mut self,
        visit: Visit,
        shared: &mut Shared,
        modules: &mut Modules,
        cursor: &Cursor<'a>,
        memory: Memory,
    ) -> (Place, Option<Cursor<'a>>) {
        let (Visit { pid, process, origin, time }, address) = (visit, cursor.address());
        // A search knows only the mappings that were made before its sample.
        let is_due = time > self.surveyed + SURVEY_GAP || origin.time > self.surveyed;
        let is_due = is_due && !self.open.has(address);
        if is_due {
            self.survey(visit, shared, modules);
        }
        if is_due || time > self.refreshed {
            self.refresh(visit, shared);
        }
        let place = self.open.visit(address, time).unwrap_or_else(|| {
            self.begin_site(visit, modules.of(origin, pid).0, &mut shared.sites, cursor)
        });
        let by_table = |objects: &mut Objects| {
            let (table, mut caller) =
                (objects.table(&process.memory, pid, address)?, cursor.clone());
            (caller.step(table, address, memory)?.1 == Step::Caller).then_some(caller)
        };
        let caller = match place.layout {
            Some(layout) => cursor.caller_by(layout, memory),
            None => self.objects.as_mut().and_then(by_table),
        };
        (place, caller)
    }
}
