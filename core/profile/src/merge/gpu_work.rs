//! Adds up what processes have asked of their GPUs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use perfrig_sdk::account::{Activity, GpuCall, GpuCalls, GpuUsers, GpuWork, Pause, Place};

/// So many of each kind keep their places.
const MOST_PLACES: usize = 12;
const MOST_GPUS: usize = 64;
/// While ranks are added.
const MOST_HELD: usize = 100_000;

#[derive(Default)]
pub struct GpuSum {
    processes: u32,
    seconds: f64,
    has_collectives: bool,
    calls: BTreeMap<((GpuCall, bool), Place), GpuCalls>,
    pauses: BTreeMap<([bool; 2], Activity, Place), Pause>,
    gpus: BTreeMap<String, u32>,
}

/// `None` only if both are.
fn either(first: Option<f64>, second: Option<f64>) -> Option<f64> {
    first.into_iter().chain(second).reduce(|a, b| a + b)
}

/// Those past the heaviest of their kind.
fn lightest<T, K: Ord>(all: &mut Vec<T>, kind: impl Fn(&T) -> K) -> Vec<T> {
    let mut counts = BTreeMap::<K, usize>::new();
    let is_light = |each: &mut T| {
        *counts.entry(kind(each)).and_modify(|it| *it += 1).or_insert(1) > MOST_PLACES
    };
    all.extract_if(.., is_light).collect()
}

impl GpuSum {
    pub fn add(&mut self, work: GpuWork) {
        self.processes = self.processes.saturating_add(work.processes);
        self.seconds += work.seconds;
        self.has_collectives |= work.has_collectives;
        work.calls
            .into_iter()
            .for_each(|calls| self.add_calls(calls, self.calls.len() < MOST_HELD));
        work.pauses
            .into_iter()
            .for_each(|pause| self.add_pause(pause, self.pauses.len() < MOST_HELD));
        for GpuUsers { id, processes, .. } in work.gpus {
            let sum = self.gpus.entry(id).or_default();
            *sum = sum.saturating_add(processes);
        }
    }

    fn add_calls(&mut self, mut calls: GpuCalls, keeps_place: bool) {
        calls.place = if keeps_place { calls.place } else { Place::default() };
        calls.place.caller.clear();
        let key = ((calls.kind, calls.is_pageable), calls.place.clone());
        let Some(sum) = self.calls.get_mut(&key) else {
            return drop(self.calls.insert(key, calls));
        };
        (sum.count, sum.bytes) =
            (sum.count.saturating_add(calls.count), sum.bytes.saturating_add(calls.bytes));
        sum.in_line_bytes = sum.in_line_bytes.saturating_add(calls.in_line_bytes);
        sum.seconds += calls.seconds;
        sum.copying_seconds = either(sum.copying_seconds, calls.copying_seconds);
        sum.gpu_seconds = either(sum.gpu_seconds, calls.gpu_seconds);
    }

    fn add_pause(&mut self, mut pause: Pause, keeps_place: bool) {
        if !keeps_place {
            (pause.activity, pause.place) = Default::default();
        }
        pause.place.caller.clear();
        let key = ([pause.follows_wait, pause.is_once], pause.activity, pause.place.clone());
        let Some(sum) = self.pauses.get_mut(&key) else {
            return drop(self.pauses.insert(key, pause));
        };
        (sum.seconds, sum.samples) =
            (sum.seconds + pause.seconds, sum.samples.saturating_add(pause.samples));
    }

    fn sorted(&mut self) -> (Vec<GpuCalls>, Vec<Pause>) {
        let mut calls = Vec::from_iter(std::mem::take(&mut self.calls).into_values());
        calls.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let mut pauses = Vec::from_iter(std::mem::take(&mut self.pauses).into_values());
        pauses.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        (calls, pauses)
    }

    pub fn finish(mut self) -> Option<GpuWork> {
        let (mut calls, mut pauses) = self.sorted();
        lightest(&mut calls, |it| it.kind).into_iter().for_each(|it| self.add_calls(it, false));
        calls.into_iter().for_each(|it| self.add_calls(it, true));
        let class = |pause: &Pause| [pause.follows_wait, pause.is_once];
        lightest(&mut pauses, class).into_iter().for_each(|it| self.add_pause(it, false));
        pauses.into_iter().for_each(|it| self.add_pause(it, true));

        let mut work = GpuWork::default();
        (work.calls, work.pauses) = self.sorted();
        (work.processes, work.seconds) = (self.processes, self.seconds);
        work.has_collectives = self.has_collectives;
        work.used_gpus = self.gpus.values().filter(|users| **users > 0).count() as u32;
        work.unused_gpus = self.gpus.len() as u32 - work.used_gpus;
        work.gpus = Vec::from_iter(self.gpus.into_iter().map(|own| {
            let mut users = GpuUsers::default();
            (users.id, users.processes) = own;
            users
        }));
        work.gpus.sort_by_key(|users| Reverse(users.processes));
        work.gpus.truncate(MOST_GPUS);
        (work.processes > 0).then_some(work)
    }
}
