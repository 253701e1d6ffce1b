//! An event for one thread alone, which wakes its reader at each sample.

use std::io;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::ring::{Event, Ring};
use super::{LARGEST_STACK, Reach, sampling};
use crate::record::{Record, Sample};

const BUFFER_BYTES: usize = 64 << 10;
const LONGEST_WAIT: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

pub struct OwnEvent {
    ring: Ring,
    period: u64,
    scratch: Vec<u8>,
}

impl OwnEvent {
    pub fn open(tid: u32, period: u64, reach: &Reach) -> io::Result<Self> {
        let (mut attributes, page) =
            (sampling(period, LARGEST_STACK, reach), rustix::param::page_size());
        attributes.__bindgen_anon_2.wakeup_events = 1;
        let ring = Ring::map(Event::open(attributes, tid, None)?, BUFFER_BYTES.max(page), page)?;
        Ok(Self { ring, period, scratch: Vec::new() })
    }

    pub fn set_period(&mut self, period: u64) {
        if self.period != period && self.ring.event.set_period(period).is_ok() {
            self.period = period;
        }
    }

    /// Gives the next samples, and for each whether it is the latest. False if the thread has ended.
    pub fn wait(&mut self, mut take: impl FnMut(&Sample, bool)) -> bool {
        let mut polled = [PollFd::new(&self.ring.event.0, PollFlags::IN)];
        let result = rustix::io::retry_on_intr(|| poll(&mut polled, Some(&LONGEST_WAIT)));
        let goes_on =
            result.is_ok() && !polled[0].revents().intersects(PollFlags::HUP | PollFlags::ERR);
        while self.ring.next_time().is_some() {
            let is_latest = self.ring.has_only_one();
            self.ring.take(&mut self.scratch, |bytes| {
                if let Some(Record::Sample(sample)) = Record::parse(bytes) {
                    // The kernel goes on telling the first period of a clock event.
                    take(&Sample { period: self.period, ..sample }, is_latest);
                }
            });
        }
        goes_on
    }
}
