//! The record of grants and refusals.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use perfrig_machine::cpus;

use crate::Fault;
use crate::protocol::{CounterSpec, Totals};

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

    /// One line for what is granted, and one for each cause of a refusal.
    pub fn grant(&mut self, label: &str, specs: &[CounterSpec], totals: &Totals) {
        let mut outcomes: BTreeMap<Option<Fault>, (usize, BTreeSet<u32>)> = BTreeMap::new();
        for (spec, total) in specs.iter().zip(&totals.each) {
            let (number, cpus) = outcomes.entry(total.err()).or_default();
            *number += 1;
            cpus.insert(spec.cpu);
        }
        for (fault, (number, cpus)) in outcomes {
            let what = format!("{number} counters on CPUs {:.200}", cpus::format(&cpus));
            (self.write)(&match fault {
                None => format!("{label}: granted {what}"),
                Some(fault) => format!("{label}: refused {what}: {}", fault.refusal().reason),
            });
        }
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
