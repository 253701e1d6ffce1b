//! Adds up the counters of each launch, by GPU and kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use perfrig_counters::results::count_of_value;
use perfrig_sdk::{Breakdown, Column, Count, Error, Group};

use super::log::{Log, Record};
use crate::groups::{DURATION, replay_caveat};

/// For each of the group's events, its sum and the sum of its weights.
#[derive(Clone, Default)]
struct Sums(Vec<(f64, f64)>);

pub struct Launches {
    /// Its first event is the number of launches, and the rest are CUPTI's metrics.
    group: Group,
    /// Those that the user has named, by the program's own numbers. If none, the node's are used.
    devices: Vec<u32>,
    log: Log,
    /// By GPU and kernel.
    sums: BTreeMap<(u32, u64), Sums>,
}

impl Sums {
    fn add(&mut self, other: &Self) {
        self.0.resize(other.0.len(), (0.0, 0.0));
        for (sum, other) in self.0.iter_mut().zip(&other.0) {
            *sum = (sum.0 + other.0, sum.1 + other.1);
        }
    }
}

impl Launches {
    pub fn new(group: Group, devices: Vec<u32>, sysroot: PathBuf) -> Self {
        Self { group, devices, log: Log::new(sysroot), sums: BTreeMap::new() }
    }

    pub fn group(&self) -> &Group {
        &self.group
    }

    fn gpu(&self, process: u32, device: u32) -> u32 {
        if self.devices.is_empty() { self.log.number_on_node(process, device) } else { device }
    }

    pub fn take(&mut self, line: &str) {
        let Some(Record { letter: 'r', process, numbers }) = self.log.take(line) else { return };
        let [device, kernel, ref bits @ ..] = numbers[..] else { return };
        let values = [1.0].into_iter().chain(bits.iter().map(|word| f64::from_bits(*word)));
        let values: Vec<_> = self.group.events.iter().zip(values).collect();
        let duration = values.iter().find(|(event, _)| event.name == DURATION);
        let weight = duration.map_or(1.0, |(_, value)| *value);
        // A ratio may be undefined for one launch. An amount that is spoils its sum.
        let share = |(event, value): &(&perfrig_sdk::Event, f64)| match event.gauge {
            true if value.is_finite() => (value * weight, weight),
            true => (0.0, 0.0),
            false => (*value, 0.0),
        };
        let sums = Sums(values.iter().map(share).collect());
        self.sums.entry((self.gpu(process, device as u32), kernel)).or_default().add(&sums);
    }

    fn values(&self, sums: &Sums) -> Vec<Option<f64>> {
        let value = |(at, event): (usize, &perfrig_sdk::Event)| {
            let (sum, weight) = sums.0.get(at).copied().unwrap_or_default();
            Some(if event.gauge { sum / weight } else { sum }).filter(|value| value.is_finite())
        };
        self.group.events.iter().enumerate().map(value).collect()
    }

    /// `None` for any GPU.
    fn failure(&self, gpu: Option<u32>) -> Option<&Error> {
        let concerns = |(process, device, _): &(u32, Option<u32>, _)| {
            device.zip(gpu).is_none_or(|(device, gpu)| self.gpu(*process, device) == gpu)
        };
        self.log.failures().find(concerns).map(|(_, _, why)| why)
    }

    /// Of one GPU, or of all together.
    pub fn counts_of(&self, gpu: Option<u32>) -> Vec<Count> {
        let mut total = Sums::default();
        let own = self.sums.iter().filter(|(key, _)| gpu.is_none_or(|gpu| key.0 == gpu));
        own.for_each(|(_, sums)| total.add(sums));
        let (failure, gaps) = (self.failure(gpu).cloned(), self.log.gaps(false));
        // CUPTI often has only a general error for what was foreseen, such as missing rights.
        let foreseen = self.group.events.first().and_then(|event| event.absent.as_ref());
        let failure = failure.map(|why| match foreseen.filter(|cause| **cause != why) {
            Some(foreseen) => Error::failed(format!("{}; {foreseen}", why.reason())),
            None => why,
        });
        // Without a launch that was counted, 0 is true only if none was missed.
        let gap = gaps.first().map(|gap| gap.trim_start_matches("a lower bound: ").to_owned());
        let absence = failure.or(self.log.silence()).map(|why| why.to_string()).or(gap);
        let count = |(event, value): (_, Option<f64>)| {
            let mut count = match (absence.as_ref().filter(|_| total.0.is_empty()), value) {
                (Some(why), _) => Count::absent(event, why),
                (None, None) => Count::absent(event, "CUPTI gave no value for it"),
                (None, Some(value)) => count_of_value(event, value),
            };
            count.instance = gpu;
            count
        };
        self.group.events.iter().zip(self.values(&total)).map(count).collect()
    }

    pub fn counts(&self) -> Vec<Count> {
        let failed =
            self.log.failures().filter_map(|(process, device, _)| Some(self.gpu(process, device?)));
        let used = self.sums.keys().map(|(gpu, _)| *gpu);
        let gpus: BTreeSet<u32> = self.devices.iter().copied().chain(failed).chain(used).collect();
        match gpus.is_empty() {
            true => self.counts_of(None),
            false => gpus.into_iter().flat_map(|gpu| self.counts_of(Some(gpu))).collect(),
        }
    }

    pub fn caveats(&self) -> Vec<String> {
        let failed = self
            .failure(None)
            .map(|why| format!("a lower bound: counting has stopped, since {why}"));
        let caveats = self.log.gaps(false).into_iter().chain(failed);
        caveats.chain(replay_caveat(self.log.passes)).filter(|_| !self.sums.is_empty()).collect()
    }

    /// The kernels with the most time come first, or else those with the highest counts.
    pub fn breakdown(&self) -> Breakdown {
        let column = |event: &perfrig_sdk::Event| match event.gauge {
            true => Column::gauge(&event.name, &event.unit, ""),
            false => Column::total(&event.name, &event.unit, ""),
        };
        let name = format!("GPU kernels, {}", self.group.name);
        let mut breakdown = Breakdown::new(&name, self.group.events.iter().map(column));
        let duration = self.group.events.iter().position(|event| event.name == DURATION);
        let size = |sums: &Sums| match duration.and_then(|at| sums.0.get(at)) {
            Some(time) => time.0,
            None => sums.0.iter().map(|(sum, _)| *sum).filter(|sum| sum.is_finite()).sum(),
        };
        let mut kernels: Vec<_> = self.sums.iter().collect();
        kernels.sort_by(|a, b| size(b.1).total_cmp(&size(a.1)));
        for ((gpu, kernel), sums) in kernels {
            breakdown.add(self.log.name(*kernel), Some(*gpu), self.values(sums));
        }
        breakdown.caveats = self.caveats();
        breakdown
    }
}
