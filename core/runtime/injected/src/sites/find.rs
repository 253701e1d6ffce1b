//! Finds the site of a call. A known one is recognised by its return addresses, which are still
//! where they were.
#![allow(unsafe_code)]

use core::iter::successors;
use core::ptr;
use core::sync::atomic::Ordering::Release;

use super::local::{BUCKETS, Local};
use super::memory::ring_start;
use super::python::PYTHON;
use super::unwind;
use crate::site_layout::{Caller, Site, site_kind};
use crate::sys;

const MOST_CALLERS: u32 = 256;
/// Its Python lines and its kernel tell a launch, and PyTorch's hundred frames are slow to compare.
const CALLERS_OF_A_SCRIPTS_LAUNCH: u32 = 12;
const LARGEST_PYTHON_STACK: u32 = 16 << 10;
/// Past these, a function's further calls share one site without callers.
const MOST_SITES: u64 = 4096;
const MOST_COMPARED: usize = 256;
const ROOM_KEPT: u64 = 256 << 10;

#[derive(Clone, Copy)]
struct Key {
    kind: u8,
    text: &'static str,
    /// 0 for the site without callers.
    stack: u64,
    /// A hash of the Python frames and the callees.
    python: u64,
    callees: [u64; 2],
}

fn callers_of(site: &Site, count: u32) -> &[Caller] {
    // SAFETY: `add` has made room for that many after the site.
    unsafe { core::slice::from_raw_parts(ptr::from_ref(site).add(1).cast(), count as usize) }
}

impl Key {
    #[inline(always)]
    fn fits(&self, site: &Site) -> bool {
        // SAFETY: the frames inside this one are as they were, so it is on the stack.
        let is_there = |caller: &Caller| unsafe {
            let slot = caller.slot.get() as *const u64;
            slot.is_null() || slot.read() == caller.word.get()
        };
        let is_scripts = self.kind == site_kind::GPU && PYTHON.get().is_some();
        let most = if is_scripts { CALLERS_OF_A_SCRIPTS_LAUNCH } else { MOST_CALLERS };
        site.stack.get() == self.stack
            && site.function.get() == self.text.as_ptr() as u64
            && site.python.get() == self.python
            && callers_of(site, site.callers.get().min(most)).iter().all(is_there)
    }
}

impl Local {
    /// `text` is "paradigm,role,name", and `stack` an address in the wrapper's frame.
    #[inline(always)]
    pub fn site(&self, kind: u8, text: &'static str, stack: u64) -> Option<&'static Site> {
        self.site_of(kind, text, stack, [0; 2])
    }

    /// The same, with its [`Site::callees`].
    #[inline(always)]
    pub fn site_of(
        &self,
        kind: u8,
        text: &'static str,
        stack: u64,
        callees: [u64; 2],
    ) -> Option<&'static Site> {
        let python = PYTHON.get().map_or(0, |python| (python.position)()) ^ callees[0];
        let (key, last) = (Key { kind, text, stack, python, callees }, self.last_site.get());
        let expected = last.and_then(|last| last.successor.get()).filter(|site| key.fits(site));
        let site = expected.or_else(|| {
            let site = self
                .search(key)
                .or_else(|| self.search(Key { stack: 0, python: 0, callees: [0; 2], ..key }));
            last.inspect(|last| last.successor.set(site));
            site
        });
        self.last_site.set(site);
        site
    }

    /// Gives the offset and the length of its copy.
    pub fn keep_name(&self, name: &[u8]) -> Option<[u32; 2]> {
        let (lane, length) = (self.lane()?, name.len() as u64);
        let offset = ring_start().checked_sub(lane.names.get() + length)?;
        (lane.used.get() + ROOM_KEPT < offset).then_some(())?;
        let place = (ptr::from_ref(lane) as u64 + offset) as *mut u8;
        // SAFETY: that part of the lane's area is unused.
        unsafe { place.copy_from_nonoverlapping(name.as_ptr(), name.len()) };
        lane.names.add(length);
        Some([offset as u32, length as u32])
    }

    #[inline(never)]
    fn search(&self, key: Key) -> Option<&'static Site> {
        let hash = (key.stack ^ key.python).wrapping_add(key.text.as_ptr() as u64);
        let bucket =
            &self.buckets[(hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % BUCKETS];
        let mut compared = 0;
        let mut sites = successors(bucket.get(), |site| site.next_in_bucket.get());
        if let Some(site) = sites.by_ref().inspect(|_| compared += 1).find(|site| key.fits(site)) {
            return Some(site);
        }
        if key.stack != 0 && (compared >= MOST_COMPARED || self.site_count.get() >= MOST_SITES) {
            return None;
        }
        sys::unnoticed(|| self.add(key)).inspect(|site| bucket.push(site, &site.next_in_bucket))
    }

    #[cold]
    fn add(&self, key: Key) -> Option<&'static Site> {
        let lane = self.lane()?;
        let (offset, has_callers) = (lane.used.get(), key.stack != 0);
        let most = Site::bytes(MOST_CALLERS, LARGEST_PYTHON_STACK);
        if offset + most + u64::from(has_callers) * ROOM_KEPT + lane.names.get() > ring_start() {
            return None;
        }
        let start = ptr::from_ref(lane) as u64 + offset;
        // SAFETY: that part of the lane's area is unused, and any bytes are valid atomics.
        let site = unsafe { &mut *(start as *mut Site) };
        // SAFETY: as above. An earlier site's Python frames may have spilled into it.
        unsafe { ptr::from_mut(site).write_bytes(0, 1) };
        let room = callers_of(site, if has_callers { MOST_CALLERS } else { 0 });
        let (callers, is_whole) = unwind::callers(key.stack, room);
        let python = PYTHON.get().filter(|_| has_callers).map_or(0, |python| {
            // SAFETY: the largest stack fits after the callers.
            unsafe { (python.copy)((start + Site::bytes(callers as u32, 0)) as *mut u8) as u32 }
        });
        site.kind.set(key.kind);
        site.is_whole.set(is_whole.into());
        site.id.set(offset as u32);
        site.callers.set(callers as u32);
        site.python_bytes.set(python);
        site.text.iter().zip(key.text.bytes()).for_each(|(place, byte)| place.set(byte));
        site.function.set(key.text.as_ptr() as u64);
        site.callees.iter().zip(key.callees).for_each(|(place, callee)| place.set(callee));
        site.stack.set(key.stack);
        site.python.set(key.python);
        self.site_count.add(1);
        lane.used.0.store(offset + Site::bytes(callers as u32, python), Release);
        Some(site)
    }
}
