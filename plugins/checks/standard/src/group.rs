//! Entries of the account that are judged together.

use std::collections::BTreeMap;

use perfrig_sdk::account::{Account, Activity, Cause, Entry, Place};

/// With fewer, chance may have made a time look long.
const FEWEST_SAMPLES: u64 = 5;

/// Whether a thread that does this needs a CPU to get on.
pub fn is_work(activity: Activity) -> bool {
    use Activity::*;
    matches!(activity, Computing | SystemCall | Paging | WaitingForCpu | Gpu | Mpi | OpenMp)
}

/// Whatever they call there.
pub fn is_on_line(a: &Place, b: &Place) -> bool {
    (&a.program, &a.function, a.line) == (&b.program, &b.function, b.line)
}

/// Only an entry's place has a caller.
pub fn is_same_line(a: &Place, b: &Place) -> bool {
    is_on_line(a, b) && a.call == b.call
}

/// The rank that has most of something.
pub fn leader(shares: &[(u32, f64)]) -> Option<u32> {
    shares.first().filter(|(_, share)| *share > 0.67).map(|(rank, _)| *rank)
}

pub fn heaviest<T>(all: impl IntoIterator<Item = T>, weight: impl Fn(&T) -> f64) -> Option<T> {
    all.into_iter().max_by(|a, b| weight(a).total_cmp(&weight(b)))
}

/// Entries that are judged together, with their positions in the account.
#[derive(Clone, Default)]
pub struct Group<'a>(Vec<(usize, &'a Entry)>);

impl<'a> Group<'a> {
    pub fn of(account: &'a Account, is_wanted: impl Fn(&Entry) -> bool) -> Self {
        Self(account.entries.iter().enumerate().filter(|(_, entry)| is_wanted(entry)).collect())
    }

    pub fn filter(&self, is_wanted: impl Fn(&Entry) -> bool) -> Self {
        Self(self.0.iter().copied().filter(|(_, entry)| is_wanted(entry)).collect())
    }

    pub fn joined(mut self, other: &Self) -> Self {
        self.0.extend(&other.0);
        self.0.sort_by_key(|(at, _)| *at);
        self.0.dedup_by_key(|(at, _)| *at);
        self
    }

    pub fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.0.iter().map(|(_, entry)| *entry)
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|(at, _)| *at)
    }

    pub fn sum(&self, value: impl Fn(&Entry) -> f64) -> f64 {
        self.entries().map(value).fold(0.0, |sum, value| sum + value)
    }

    pub fn seconds(&self) -> f64 {
        self.sum(|entry| entry.seconds)
    }

    /// The entry that counts most, or else the longest.
    pub fn main(&self) -> Option<&'a Entry> {
        heaviest(self.entries(), |entry| entry.seconds + 1e-6 * entry.thread_seconds)
    }

    pub fn has_enough_samples(&self) -> bool {
        self.entries().map(|entry| entry.samples).sum::<u64>() >= FEWEST_SAMPLES
    }

    pub fn split_by<K: Ord>(&self, key: impl Fn(&'a Entry) -> K) -> Vec<Self> {
        let mut groups = BTreeMap::<K, Self>::new();
        self.0.iter().for_each(|each| groups.entry(key(each.1)).or_default().0.push(*each));
        groups.into_values().collect()
    }

    pub fn causes(&self) -> impl Iterator<Item = &'a Cause> {
        self.entries().flat_map(|entry| &entry.causes)
    }

    /// The heaviest line of the function that kept them waiting longest. A lack of CPUs is the
    /// cause only if nothing else is known.
    pub fn main_cause(&self) -> Option<&'a Cause> {
        let weight = |cause: &Cause| match cause.activity {
            Activity::WaitingForCpu | Activity::Unknown => 1e-6 * cause.thread_seconds,
            _ => cause.thread_seconds,
        };
        let key = |cause: &'a Cause| (&cause.place.program, &cause.place.function);
        let mut functions = BTreeMap::<_, f64>::new();
        self.causes().for_each(|cause| *functions.entry(key(cause)).or_default() += weight(cause));
        let (function, _) = heaviest(functions, |(_, seconds)| *seconds)?;
        heaviest(self.causes().filter(|cause| key(cause) == function), |cause| weight(cause))
    }
}

/// Time that can be saved, and the entries that it is in.
#[derive(Default)]
pub struct Stake {
    pub seconds: f64,
    pub entries: Vec<usize>,
}

impl Stake {
    pub fn add(&mut self, seconds: f64, group: &Group) {
        self.seconds += seconds;
        self.entries.extend(group.positions());
    }
}
