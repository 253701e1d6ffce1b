//! The record of grants and refusals.

use std::time::{Duration, Instant};

/// Anyone can connect, so those who are turned away must not fill the disk or drown the rest.
const MOST_TURNED_AWAY: u32 = 20;
const WINDOW: Duration = Duration::from_secs(10);

pub(crate) struct Log {
    pub write: Box<dyn FnMut(&str) + Send>,
    since: Instant,
    turned_away: u32,
}

impl Log {
    pub fn new(write: impl FnMut(&str) + Send + 'static) -> Self {
        Self { write: Box::new(write), since: Instant::now(), turned_away: 0 }
    }

    pub fn turned_away(&mut self, line: &str) {
        self.catch_up();
        self.turned_away += 1;
        if self.turned_away <= MOST_TURNED_AWAY {
            (self.write)(line);
        }
    }

    pub fn catch_up(&mut self) {
        if self.since.elapsed() >= WINDOW {
            if let Some(more @ 1..) = self.turned_away.checked_sub(MOST_TURNED_AWAY) {
                (self.write)(&format!("refused {more} more connections"));
            }
            (self.since, self.turned_away) = (Instant::now(), 0);
        }
    }
}
