//! Hardware counters for each call path. Whenever a thread's innermost node changes, what has been
//! counted since the last time goes to the node that it leaves.
#![allow(unsafe_code)]

use core::ffi::c_int;

use crate::layout::{Byte, Counter, Counts, Half, MAX_COUNTERS, Node, Word, kind, uncounted};
use crate::{process, shared, sys};

const PERF_EVENT_OPEN: i64 = if cfg!(target_arch = "x86_64") {
    298
} else if cfg!(target_arch = "aarch64") {
    241
} else {
    319
};
const IOC_ID: u64 = if cfg!(target_arch = "powerpc64") { 0x4008_2407 } else { 0x8008_2407 };
const IOC_ENABLE: u64 = if cfg!(target_arch = "powerpc64") { 0x2000_2400 } else { 0x2400 };
const FD_CLOEXEC: i64 = 8;
/// The time enabled, the time running, and all members.
const READ_FORMAT: u64 = 1 | 2 | 8;
const EMFILE: c_int = 24;

unsafe extern "C" {
    /// In `preload/descriptors.c`. Negative if there is no copy.
    safe fn copy_out_of_the_way(file: c_int) -> c_int;
    fn syscall(number: i64, ...) -> i64;
    fn ioctl(file: c_int, request: u64, ...) -> c_int;
    fn read(file: c_int, buffer: *mut u64, length: usize) -> isize;
}

struct Open {
    /// A group's leader keeps its descriptor, which must still have this id.
    file: Half,
    id: Word,
    /// What keeps any other alive, unless there is no memory to lock.
    page: Word,
    latest: Word,
}

const UNOPENED: u8 = 0;
const COUNTING: u8 = 1;
const FAILED: u8 = 2;

#[repr(C)]
pub struct ThreadCounters {
    state: Byte,
    enabled: Word,
    open: [Open; MAX_COUNTERS],
}

pub fn wanted() -> &'static [Counter] {
    shared::header()
        .and_then(|header| header.counters.get(..header.counter_count.get() as usize))
        .unwrap_or(&[])
}

/// With counters, each node but the spare is followed by its counts.
fn counts_of(node: &Node) -> Option<&Counts> {
    let node = if node.kind.get() == kind::SPARE { node.parent.get()? } else { node };
    // SAFETY: `Arena::add_node` has put one there.
    Some(unsafe { &*core::ptr::from_ref(node).add(1).cast() })
}

impl ThreadCounters {
    /// The root's `total` gets the nanoseconds for which the thread was counting.
    pub fn charge(&self, node: &Node, root: &Node) {
        let outcome = sys::unnoticed(|| match self.state.get() {
            UNOPENED => self.open_all(),
            COUNTING => self.read_all(counts_of(node).zip(Some(root))),
            _ => Ok(()),
        });
        if let Err(why) = outcome {
            process::this().inspect(|process| process.uncounted.set(why));
            self.close();
            self.state.set(FAILED);
        }
    }

    /// Forgets what has been counted so far.
    pub fn start_again(&self, root: &Node) {
        if self.state.get() == COUNTING {
            self.close();
            root.total.set(0);
            counts_of(root).iter().flat_map(|counts| &counts.values).for_each(|value| value.set(0));
        }
    }

    fn open_all(&self) -> Result<(), u8> {
        self.state.set(COUNTING);
        for (position, (counter, open)) in wanted().iter().zip(&self.open).enumerate() {
            let leader = self.open.get(counter.leader.get() as usize).ok_or(uncounted::REFUSED)?;
            let leads = counter.leader.get() as usize == position;
            // The first words of a `perf_event_attr`. A leader starts out disabled, or members of
            // another kind would begin only at the next context switch.
            let (kind, flags) = (
                u64::from(counter.pmu_type.get()) | 72 << 32,
                counter.flags.get() | u64::from(leads),
            );
            let [config, config1, config2] = counter.configs.each_ref().map(Word::get);
            let attributes = [kind, config, 0, 0, READ_FORMAT, flags, 0, config1, config2];
            let group = if leads { -1 } else { i64::from(leader.file.get()) };
            // SAFETY: the attributes have their stated size, and the new descriptor is ours.
            let file = unsafe {
                sys::File::own(syscall(
                    PERF_EVENT_OPEN,
                    attributes.as_ptr(),
                    0i64,
                    -1i64,
                    group,
                    FD_CLOEXEC,
                ) as c_int)
            };
            let file = file.ok_or_else(|| match sys::errno() {
                EMFILE => uncounted::NO_DESCRIPTOR,
                _ => uncounted::REFUSED,
            })?;
            open.latest.set(0);
            if let Some(page) = (!leads).then(|| file.map(0, sys::page_size())).flatten() {
                open.page.set(page.as_ptr() as u64);
            } else {
                open.id.set(id_of(file.number()).ok_or(uncounted::REFUSED)?);
                let copy = u32::try_from(copy_out_of_the_way(file.number()));
                open.file.set(copy.map_err(|_| uncounted::NO_DESCRIPTOR)?);
            }
        }
        for file in self.open.iter().map(|open| open.file.get() as c_int).filter(|file| *file != 0)
        {
            // SAFETY: it has just been opened, and the request takes no pointer.
            unsafe { ioctl(file, IOC_ENABLE, 0u64) };
        }
        self.read_all(None)
    }

    fn read_all(&self, sums: Option<(&Counts, &Node)>) -> Result<(), u8> {
        let all = (0..).zip(wanted().iter().zip(&self.open));
        let leaders = all.filter(|(position, (counter, _))| counter.leader.get() == *position);
        for (leader, (_, Open { file, id, .. })) in leaders {
            // The program may have closed it, and opened a file that must not be read.
            let (file, mut words) = (file.get() as c_int, [0; 3 + MAX_COUNTERS]);
            // SAFETY: the buffer has that size.
            let mut fill = || unsafe { read(file, words.as_mut_ptr(), size_of_val(&words)) } > 0;
            if id_of(file) != Some(id.get()) || !fill() {
                return Err(uncounted::REFUSED);
            }
            let [_, enabled, running, values @ ..] = words;
            if running < enabled - enabled / 100 {
                return Err(uncounted::SHARED);
            }
            if leader == 0 {
                sums.inspect(|(_, root)| root.total.add(enabled.wrapping_sub(self.enabled.get())));
                self.enabled.set(enabled);
            }
            let all = wanted().iter().zip(&self.open).enumerate();
            let members = all.filter(|(_, (counter, _))| counter.leader.get() == leader);
            for ((position, (_, open)), value) in members.zip(values) {
                let sum = sums.and_then(|(counts, _)| counts.values.get(position));
                sum.inspect(|sum| sum.add(value.wrapping_sub(open.latest.get())));
                open.latest.set(value);
            }
        }
        Ok(())
    }

    pub fn close(&self) {
        for Open { file, id, page, .. } in &self.open {
            // SAFETY: both are still ours, and are forgotten below.
            unsafe {
                if file.get() != 0 && id_of(file.get() as c_int) == Some(id.get()) {
                    drop(sys::File::own(file.get() as c_int));
                }
                if page.get() != 0 {
                    sys::unmap(page.get() as *mut u8, sys::page_size());
                }
            }
            file.set(0);
            page.set(0);
        }
        self.state.set(UNOPENED);
    }
}

fn id_of(file: c_int) -> Option<u64> {
    let mut id = 0u64;
    // SAFETY: only a perf event knows this request, which writes one word.
    (unsafe { ioctl(file, IOC_ID, &raw mut id) } == 0).then_some(id)
}
