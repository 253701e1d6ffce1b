//! A thread's ring of events, which perfrig empties.
#![allow(unsafe_code)]

use core::sync::atomic::Ordering::{Acquire, Release};

use super::local::Local;
use super::memory::{header, perfrig_lives, ring_start};
use crate::site_layout::{Event, LOG_ALL, Lane, Site, event_kind};
use crate::sys;

const POLL_MICROSECONDS: u32 = 1000;
/// About a minute.
const MOST_POLLS: u32 = 60_000;

impl Local {
    /// Whether this is a detailed run.
    pub fn logs_all(&self) -> bool {
        header().is_some_and(|header| header.exact_bits.get() == LOG_ALL)
    }

    #[inline(never)]
    pub fn log(&self, event: &Event) -> Option<()> {
        let (lane, length, count) = (self.lane()?, header()?.ring_events.get(), self.events.get());
        let is_full = || count.wrapping_sub(lane.read.0.load(Acquire)) >= length;
        if is_full() && !self.await_room(lane, &is_full) {
            lane.has_dropped.set(1);
            return None;
        }
        let ring = (core::ptr::from_ref(lane) as u64 + ring_start()) as *mut Event;
        // SAFETY: the ring has `length` events, and perfrig is done with this one.
        unsafe { ring.add((count & length.wrapping_sub(1)) as usize).write(*event) };
        self.events.add(1);
        Some(())
    }

    /// Only a detailed run is held up.
    #[cold]
    fn await_room(&self, lane: &Lane, is_full: &dyn Fn() -> bool) -> bool {
        if !self.logs_all() || lane.has_dropped.get() != 0 {
            return false;
        }
        // One call may have more events than the ring.
        lane.written.0.store(self.events.get(), Release);
        for poll in 0..MOST_POLLS {
            if !is_full() || (poll % 100 == 0 && !perfrig_lives()) {
                break;
            }
            sys::unnoticed(|| sys::usleep(POLL_MICROSECONDS));
        }
        !is_full()
    }

    /// Ends a call's events. If that finds no room, those after `first` are taken back.
    pub fn log_call(&self, site: &Site, [start, end]: [u64; 2], is_partial: bool, first: u64) {
        let Some(lane) = self.lane() else { return };
        let (kind, tag, is_partial) = (event_kind::CALL, site.id.get(), is_partial.into());
        let number = self.met.get();
        match self.log(&Event { kind, tag, is_partial, number, start, end, ..Event::default() }) {
            Some(()) => lane.written.0.store(self.events.get(), Release),
            None => self.events.set(first.max(lane.written.get())),
        }
    }
}
