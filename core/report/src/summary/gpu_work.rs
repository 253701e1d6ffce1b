//! The sections on what the program has asked of its GPUs, and on how their own time divides.

use perfrig_sdk::account::{GpuCall, GpuCalls, GpuWork, Pause};

use super::figures::Extra;
use super::parallel::{add_caveat, add_heaviest, add_part, call_at};
use crate::format::{counted, quantity};
use crate::section::{Cell, Section, Topic};

const METRICS: [&str; 3] = [GpuWork::BUSY_TIME, GpuWork::KERNEL_TIME, GpuWork::COPY_TIME];

pub fn shows(extra: &Extra) -> bool {
    METRICS
        .iter()
        .chain(&[GpuWork::MOST_BUSY_TIME, GpuWork::MOST_KERNEL_TIME])
        .any(|name| *name == extra.name)
}

fn own_time(work: Option<&GpuWork>, extras: &[Extra], wall: f64) -> Option<Section> {
    let [busy, kernels, copies] = METRICS.map(|name| {
        let own = extras.iter().filter(|extra| extra.name == name);
        own.map(|extra| extra.figure.value).reduce(|a, b| a + b)
    });
    let gpus = work.map(|work| work.used_gpus).filter(|gpus| *gpus > 0)?;
    let is_timed = work?.is_timed();
    let (parts, caveat) = match kernels.zip(copies).filter(|_| is_timed) {
        Some((kernels, copies)) => (
            vec![
                ("Kernels", kernels, "at least one ran"),
                ("Copies", copies, "a copy or a fill ran, and no kernel"),
            ],
            "",
        ),
        None => (
            vec![("In use", busy?, "by this job or another")],
            "from the driver's samples; --set nvidia.kernels=on times each kernel and copy",
        ),
    };
    let heading = match gpus {
        1 => "The GPU's own time".into(),
        _ => format!("The GPUs' own time, as the mean of {gpus}"),
    };
    let (mut section, mut idle) = (Section::new(Cell::new(heading, caveat)), wall);
    for (name, seconds, meaning) in parts {
        // The kernels of processes that share a GPU each include the others' turns.
        let seconds = (seconds / f64::from(gpus)).min(idle);
        add_part(&mut section, name, [seconds, wall], meaning.into());
        idle -= seconds;
    }
    add_part(&mut section, "Idle", [idle, wall], "it had nothing to do".into());
    Some(section)
}

fn calls_section(work: &GpuWork) -> Section {
    let (processes, mut rest) = (f64::from(work.processes.max(1)), work.seconds);
    let whole = (work.seconds / processes).max(1e-9);
    let heading = "From the first call of CUDA to the last";
    let mut section = Section::new(match work.processes {
        1 => heading.into(),
        count => format!("{heading}, as the mean of {count} processes"),
    });
    let amount = |count: f64, bytes: f64, noun| match bytes > 0.0 {
        true => format!(
            "{}, {}",
            counted((count / processes).round(), noun),
            quantity(bytes / processes, "B")
        ),
        false => counted((count / processes).round(), noun),
    };
    for (kind, name, noun) in [
        (GpuCall::Kernel, "Launching", "kernel"),
        (GpuCall::Graph, "Graphs", "replay"),
        (GpuCall::ToGpu, "To GPU", "call"),
        (GpuCall::ToHost, "To host", "call"),
        (GpuCall::Other, "On GPU", "fill or copy call"),
        (GpuCall::Wait, "Waiting", "call"),
    ] {
        let own = Vec::from_iter(
            work.calls.iter().filter(|it| it.kind == kind && !it.place.program.is_empty()),
        );
        let sum = |value: fn(&GpuCalls) -> f64| work.sum(&[kind], value);
        let [count, bytes, seconds] =
            [sum(|it| it.count as f64), sum(|it| it.bytes as f64), sum(|it| it.seconds)];
        if count > 0.0 || seconds > 0.0 {
            add_part(&mut section, name, [seconds / processes, whole], amount(count, bytes, noun));
            add_heaviest(&mut section, &own, whole, |it| {
                let pageable = if it.is_pageable { " of pageable memory" } else { "" };
                let amount = amount(it.count as f64, it.bytes as f64, noun);
                let amount =
                    if it.count > 0 { format!(", {amount}{pageable}") } else { String::new() };
                (it.seconds / processes, call_at(&it.place) + &amount)
            });
        }
        rest -= seconds;
    }
    for (is_once, name, meaning) in [
        (false, "Pauses", "no call for half a millisecond or more"),
        (true, "Set-up", "pauses before a call is made for the first time"),
    ] {
        let own = work.pauses.iter().filter(|it| it.is_once == is_once);
        let seconds: f64 = own.clone().map(|it| it.seconds).sum();
        if seconds > 0.005 * work.seconds {
            add_part(&mut section, name, [seconds / processes, whole], meaning.into());
            add_heaviest(&mut section, &by_place(own), whole, |it| {
                (it.seconds / processes, call_at(&it.place))
            });
        }
        rest -= seconds;
    }
    match rest / processes {
        rest if rest > 0.005 * whole => add_part(
            &mut section,
            "Between",
            [rest, whole],
            "the program's work between close calls".into(),
        ),
        rest if rest < -0.005 * whole => {
            add_caveat(&mut section, "the calls of several threads overlap")
        }
        _ => {}
    }
    section
}

fn by_place<'a>(pauses: impl Iterator<Item = &'a Pause>) -> Vec<Pause> {
    let mut all = Vec::<Pause>::new();
    for pause in pauses.filter(|it| !it.place.program.is_empty()) {
        match all.iter_mut().find(|known| call_at(&known.place) == call_at(&pause.place)) {
            Some(known) => known.seconds += pause.seconds,
            None => all.push(pause.clone()),
        }
    }
    all
}

pub fn sections(work: Option<&GpuWork>, extras: &[Extra], wall: f64) -> Vec<Section> {
    let all = own_time(work, extras, wall).into_iter().chain(work.map(calls_section));
    all.map(|section| section.about(Topic::Gpu)).collect()
}
