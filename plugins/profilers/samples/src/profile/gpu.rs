//! Puts a rank's kernels and copies under the lines that launched them, and sums up its use of GPUs.

use std::collections::BTreeMap;

use perfrig_profile::marks::CUDA_PARADIGM;
use perfrig_runtime::site_layout::{GpuUse, Site, gpu_call, site_kind};
use perfrig_sdk::account::{Activity, GpuCall, GpuCalls, GpuUsers, GpuWork, Pause, Place};
use perfrig_sdk::profile::{Frame, FrameKind, Metric};

use super::namer::Namer;
use crate::parallel::{Clock, Lane, Process, Recorder, text_of};
use crate::watch::Doing;

/// PyTorch's function that has another thread launch the backward pass, and waits for it.
const RUNS_BACKWARD: &str = "_engine_run_backward";
/// One line must have this share of such waits to be given that thread's kernels.
const LEAST_OF_WAITS: f64 = 0.9;
const MIB: f64 = (1 << 20) as f64;

/// What a site asks for, whether its memory is pageable, and the name and the role of its frame.
fn meaning(site: &Site) -> (GpuCall, bool, &'static str, &'static str) {
    use gpu_call::*;
    let all = [
        (KERNEL, (GpuCall::Kernel, false, "[GPU kernel]", "kernel")),
        (GRAPH, (GpuCall::Graph, false, "[CUDA graph]", "kernel")),
        (TO_GPU, (GpuCall::ToGpu, false, "[copy to the GPU]", "data transfer")),
        (PAGEABLE_TO_GPU, (GpuCall::ToGpu, true, "[pageable copy to the GPU]", "data transfer")),
        (TO_HOST, (GpuCall::ToHost, false, "[copy to the host]", "data transfer")),
        (PAGEABLE_TO_HOST, (GpuCall::ToHost, true, "[pageable copy to the host]", "data transfer")),
        (FILL, (GpuCall::Other, false, "[fill on the GPU]", "data transfer")),
        (WAIT, (GpuCall::Wait, false, "", "")),
    ];
    let (text, other) =
        (text_of(&site.text), (GpuCall::Other, false, "[other copy]", "data transfer"));
    all.into_iter().find(|(own, _)| *own == text).map_or(other, |(_, meaning)| meaning)
}

fn gpu_sites(lane: &Lane) -> impl Iterator<Item = (&Site, Option<u32>)> {
    lane.placed_sites()
        .filter(|(site, _)| site.kind.get() == site_kind::GPU && site.visits.get() > 0)
}

struct Builder<'a, 'b, 'c> {
    namer: &'a mut Namer<'b, 'c>,
    clock: &'a Clock,
    process: &'a Process,
    work: &'a mut GpuWork,
}

impl Builder<'_, '_, '_> {
    fn describe(&mut self, node: Option<u32>, activity: Activity) -> (Activity, Place) {
        let command = self.process.command.unwrap_or(0);
        let (activity, mut place) =
            self.namer.describe(Doing { node, ..Doing::anywhere(command, activity) });
        // One line is one place, through whichever library it has gone.
        place.library.clear();
        (activity, place)
    }

    /// The node at which the first thread waits while this one launches for it.
    fn principal(&mut self, tid: u32) -> Option<u32> {
        let mut lines = BTreeMap::<_, (u32, u64)>::new();
        for ((_, node), time) in self.process.pauses.meanwhile.iter().filter(|it| it.0.0 == tid) {
            let path = self.namer.builder.path(*node);
            let profile = &self.namer.builder.profile;
            if profile.stack(path).any(|path| profile.frame_of(path).name == RUNS_BACKWARD) {
                let place = self.describe(Some(*node), Activity::Gpu).1;
                lines.entry((place.file, place.line)).or_insert((*node, 0)).1 += time;
            }
        }
        let all: u64 = lines.values().map(|(_, time)| time).sum();
        let mut lines = lines.into_values();
        lines.find(|(_, time)| *time as f64 >= LEAST_OF_WAITS * all as f64).map(|(node, _)| node)
    }

    /// The innermost line of a script, or else the user's own line.
    fn launcher(&mut self, node: Option<u32>, kernel: &str) -> u32 {
        let path = node.map(|node| self.namer.builder.path(node));
        let (profile, owners) = (&self.namer.builder.profile, &self.namer.owners);
        let find = |path: u32| {
            let is_script = |path: &u32| profile.frame_of(*path).kind == FrameKind::Interpreted;
            // The host has a function of the kernel's own name, which only launches it.
            let outside = |own: u32| match profile.frame_of(own).mangled_name == kernel {
                true => owners.of(profile.paths[own].caller?),
                false => Some(own),
            };
            let own = owners.of(path).and_then(outside);
            let is_native = |own: &u32| !is_script(own) && !owners.is_installed(*own);
            own.filter(is_native).or(profile.stack(path).find(is_script)).or(own)
        };
        let unknown = Frame::artificial("[unknown callers]");
        let found = path.and_then(find);
        found.unwrap_or_else(|| self.namer.builder.profile.enter(None, &unknown, None))
    }

    fn add_costs(&mut self, tid: u32, path: u32, costs: [(Metric, f64); 3]) {
        let profile = &mut self.namer.builder.profile;
        let thread = profile.threads.iter().position(|thread| thread.tid == tid).unwrap_or(0);
        for (metric, value) in costs.into_iter().filter(|(_, value)| *value > 0.0) {
            let metric = profile.metrics.number(&metric);
            profile.threads[thread].add(path, metric, value);
        }
    }

    fn add_site(&mut self, lane: &Lane, site: &Site, node: Option<u32>) -> GpuCalls {
        let (kind, is_pageable, name, role) = meaning(site);
        let mut calls = GpuCalls::default();
        (calls.kind, calls.is_pageable) = (kind, is_pageable);
        calls.place = self.describe(node, Activity::Gpu).1;
        (calls.count, calls.bytes) = (site.visits.get(), site.sent.get());
        calls.in_line_bytes = site.gpu.in_line.get();
        calls.seconds = self.clock.seconds(site.ticks.get());
        let each = Some(self.clock.seconds(site.gpu.fastest.get())).filter(|each| *each > 0.0);
        calls.copying_seconds =
            each.map(|each| (each * calls.bytes as f64 / MIB).min(calls.seconds));
        if kind == GpuCall::Wait {
            return calls;
        }
        let is_timed = self.process.area.process().gpu.is_timed.get() != 0;
        calls.gpu_seconds = is_timed.then(|| 1e-9 * site.gpu.nanoseconds.get() as f64);
        let mut frame = Frame::named(name, CUDA_PARADIGM, role);
        if let Some(symbol) = lane.area.kernel_name(site) {
            self.work.has_collectives |= symbol.contains("nccl");
            (frame.name, frame.mangled_name) = (perfrig_symbols::kernel_name(&symbol), symbol);
        }
        let launcher = self.launcher(node, &frame.mangled_name);
        let path = self.namer.builder.profile.enter(Some(launcher), &frame, None);
        let costs = costs(calls.count, calls.bytes, calls.gpu_seconds.unwrap_or(0.0));
        self.add_costs(lane.tid(), path, costs);
        calls
    }

    /// Gives the thread that makes most calls from the user's own code.
    fn add_sites(&mut self) -> u32 {
        let mut leader = (0, self.process.pid());
        for (_, lane) in &self.process.lanes {
            let (principal, mut own) = (self.principal(lane.tid()), 0u64);
            for (site, node) in gpu_sites(lane) {
                let place = self.describe(node, Activity::Gpu).1;
                let is_users = !place.is_installed && !place.function.is_empty();
                own = own.saturating_add(if is_users { site.visits.get() } else { 0 });
                let calls = self.add_site(lane, site, principal.filter(|_| !is_users).or(node));
                self.work.calls.push(calls);
            }
            leader = if own > leader.0 { (own, lane.tid()) } else { leader };
        }
        let gpu = &self.process.area.process().gpu;
        let unplaced = 1e-9 * gpu.unplaced.get() as f64;
        if unplaced > 0.0 && gpu.is_timed.get() != 0 {
            let path = self.launcher(None, "");
            self.add_costs(self.process.pid(), path, costs(0, 0, unplaced));
        }
        leader.1
    }

    fn add_pauses(&mut self, tid: u32) {
        let pauses = &self.process.pauses;
        for (class, ticks) in &pauses.ticks {
            let mut whole = Pause::default();
            (whole.follows_wait, whole.is_once) = (class.follows_wait, class.is_once);
            whole.seconds = self.clock.seconds(*ticks);
            let spots = pauses.spots.iter().filter(|(key, _)| (key.0, key.1) == (tid, *class));
            let all: u64 = spots.clone().map(|(_, [nanoseconds, _])| nanoseconds).sum();
            for ((.., (activity, node)), [nanoseconds, samples]) in spots.filter(|_| all > 0) {
                let mut part = whole.clone();
                (part.activity, part.place) = self.describe(Some(*node), *activity);
                part.seconds *= *nanoseconds as f64 / all as f64;
                part.samples = *samples;
                if (*activity, part.activity) == (Activity::Condition, Activity::Gpu) {
                    let mut wait = GpuCalls::default();
                    (wait.kind, wait.place, wait.seconds) =
                        (GpuCall::Wait, part.place, part.seconds);
                    self.work.calls.push(wait);
                } else {
                    self.work.pauses.push(part);
                }
            }
            self.work.pauses.extend((all == 0).then_some(whole));
        }
    }
}

/// How many were at work at a time, on average: those of a script may follow each other.
fn at_a_time<'a>(users: impl Iterator<Item = &'a GpuUse>) -> u32 {
    let mut windows = Vec::from_iter(users.map(|gpu| [gpu.first.get(), gpu.last.get()]));
    windows.sort();
    let (mut sum, mut covered, mut until) = (0.0, 0.0, 0);
    for [first, last] in &windows {
        sum += last.saturating_sub(*first) as f64;
        covered += last.saturating_sub(until.max(*first)) as f64;
        until = until.max(*last);
    }
    ((sum / covered).round() as u32).max((!windows.is_empty()).into())
}

fn gpus(users: &[&GpuUse]) -> Vec<GpuUsers> {
    let mut all = BTreeMap::<u64, Vec<&GpuUse>>::new();
    for gpu in users {
        for (at, id) in gpu.visible.iter().map(|id| id.get()).enumerate().filter(|it| it.1 != 0) {
            all.entry(id).or_default().extend((gpu.used.get() >> at & 1 == 1).then_some(gpu));
        }
    }
    let describe = |(id, own): (u64, Vec<&GpuUse>)| {
        let mut users = GpuUsers::default();
        users.id = format!("GPU-{:08x}-{:04x}-{:04x}", id >> 32, id >> 16 & 0xffff, id & 0xffff);
        users.processes = at_a_time(own.into_iter());
        users
    };
    all.into_iter().map(describe).collect()
}

fn costs(calls: u64, bytes: u64, seconds: f64) -> [(Metric, f64); 3] {
    [
        (Metric::amount(Metric::GPU_TIME, "Time on the GPU", "sec"), seconds),
        (Metric::count(Metric::GPU_CALLS, "Launches and copies on the GPU", "occ"), calls as f64),
        (
            Metric::count(Metric::GPU_BYTES, "Bytes copied or filled on the GPU", "bytes"),
            bytes as f64,
        ),
    ]
}

/// `None` if no process has given a GPU work.
pub fn add(recorder: &Recorder, namer: &mut Namer) -> Option<GpuWork> {
    let (mut work, mut users) = (GpuWork::default(), Vec::new());
    for process in recorder.processes.values() {
        let mut sites = process.lanes.iter().flat_map(|(_, lane)| gpu_sites(lane));
        if sites.any(|(site, _)| meaning(site).0 != GpuCall::Wait) {
            let (gpu, clock) = (&process.area.process().gpu, &recorder.clock);
            work.seconds += clock.seconds(gpu.last.get().saturating_sub(gpu.first.get()));
            let mut builder = Builder { namer, clock, process, work: &mut work };
            let leader = builder.add_sites();
            builder.add_pauses(leader);
            users.push(gpu);
        }
    }
    (work.gpus, work.processes) = (gpus(&users), at_a_time(users.into_iter()));
    (work.processes > 0).then_some(work)
}
