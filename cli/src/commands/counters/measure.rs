//! Counts, and prints the results.

use std::os::fd::AsFd;
use std::path::Path;

use perfrig_counters::Missed;
use perfrig_counters::results::{Column, between};
use perfrig_counters::tables::{self, RULE, Section};
use perfrig_host::counting::{Counted, Plan, Processor, Tally, count, count_on_demand};
use perfrig_runtime::preload::{Markers, Preload, Question};
use perfrig_sdk::{Count, Group, Hardware};
use serde_json::json;

use super::sink::{Form, Sink};
use super::{Args, explain};
use crate::commands::run::failure;
use crate::output::{self, Failure};
use crate::placement::{self, failed, final_status};

/// Turns each group's running totals into lines.
struct Timeline<'a> {
    groups: &'a [Group],
    cpus: &'a [u32],
    previous: Vec<Option<Tally>>,
    /// Kept only for JSON.
    intervals: Vec<serde_json::Value>,
}

fn section(
    at: usize,
    group: &Group,
    cpus: &[u32],
    seconds: f64,
    counts: &[Count],
    missed: Missed,
) -> Section {
    let columns = cpus.iter().map(|cpu| Column::of_cpu(*cpu, seconds, counts)).collect();
    Section::of_cpus(at + 1, group, columns, missed)
}

impl Timeline<'_> {
    fn add(&mut self, at: usize, time: f64, tally: &Tally, sink: &mut Sink) {
        let is_start = self.previous.iter().all(Option::is_none);
        let (group, previous) = (&self.groups[at], self.previous[at].replace(tally.clone()));
        let since = |(position, later): (usize, &Count)| {
            let event = group.events.iter().find(|event| event.counter == later.counter)?;
            Some(between(event, previous.as_ref()?.counts.get(position)?, later))
        };
        let counts = tally.counts.iter().enumerate().map(|it| since(it).unwrap_or(it.1.clone()));
        let seconds = tally.seconds - previous.as_ref().map_or(0.0, |it| it.seconds);
        let counts: Vec<_> = counts.collect();
        let section = section(at, group, self.cpus, seconds, &counts, tally.missed_in_turn);
        let (between_names, between_values) = match sink.form {
            Form::Json => return self.intervals.push(json!({ "time": time, "results": section })),
            Form::Csv => (",", ","),
            Form::Text => ("|", " "),
        };
        let cpus = || self.cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(between_names);
        let mut text = if is_start { format!("# HWThreads: {}\n", cpus()) } else { String::new() };
        text.extend(previous.is_none().then(|| section.timeline_heading(between_names)));
        sink.write_timeline(&(text + &section.timeline_line(time, between_values)));
    }
}

fn plan(args: &Args, sysroot: &Path, preload: &mut Preload) -> Result<Plan, Failure> {
    let listed = match (&args.cpus, &args.pin) {
        (Some(list), _) => placement::expand(sysroot, "-c", list)?,
        (_, Some(list)) => placement::expand(sysroot, "-C", list)?,
        _ => placement::usable(sysroot)?.into_iter().collect(),
    };
    let mut plan = Plan {
        command: args.command.iter().cloned().map(Into::into).collect(),
        program_only: args.execpid,
        duration: args.stethoscope,
        turn: args.timeline.unwrap_or(args.turn),
        timeline: args.timeline.is_some(),
        ..Plan::default()
    };
    // Two threads may share a CPU, which is still counted once.
    listed.iter().for_each(|cpu| plan.cpus.extend((!plan.cpus.contains(cpu)).then_some(cpu)));
    if args.pin.is_some() {
        preload.pin(&listed, args.skip).map_err(|error| failed(format!("cannot pin: {error}")))?;
        plan.confine = listed;
    }
    Ok(plan)
}

fn tables(args: &Args, sink: &Sink, hardware: &Hardware, sections: &[Section]) -> String {
    let gap = if sink.is_file() { "" } else { "\n" };
    let show = |(at, section): (usize, &Section)| match sink.form {
        Form::Csv => section.csv((at == 0).then_some(hardware), args.stats, !sink.is_file()),
        _ => section.text(args.stats, gap),
    };
    let rule = if sink.is_file() { "" } else { RULE };
    let shown = sections.iter().enumerate().filter(|_| args.timeline.is_none());
    rule.to_owned() + &shown.map(show).collect::<String>()
}

/// A marked program opens its own counters, and asks for those that only the backend can read.
fn count_marked(
    processor: &Processor,
    groups: &[Group],
    plan: &Plan,
    markers: &mut Markers,
) -> Result<Counted, perfrig_host::Error> {
    let mut indirect = groups.to_vec();
    indirect.iter_mut().for_each(|group| group.events.retain(|event| event.indirect));
    if indirect.iter().all(|group| group.events.is_empty()) {
        return count(None, plan, &mut |_, _, _| {});
    }
    let mut served = Ok(());
    let mut counted = count_on_demand((processor, &indirect), plan, &mut |turns, end| {
        served = markers.serve(end.as_fd(), |Question { group, cpu, shared, is_start }| {
            if is_start {
                turns.switch_to(group);
            }
            turns.read_cpu(group, cpu, shared)
        });
    })?;
    let failures = counted.tallies.drain(..).filter_map(|tally| tally.failure);
    for why in failures.chain(served.err().map(|error| error.to_string())) {
        counted.remarks.note(format!("markers could not be served: {why}"));
    }
    Ok(counted)
}

fn regions(markers: &Markers, groups: &[Group], notes: &mut Vec<String>) -> Vec<Section> {
    let marked = match markers.collect() {
        Ok(marked) => marked,
        Err(error) => {
            notes.push(format!("cannot read the regions: {error}"));
            return Vec::new();
        }
    };
    notes.extend(marked.problems);
    if marked.regions.is_empty() {
        let advice = "build it with -DLIKWID_PERFMON or perfrig's marker headers, and without -static; \
             markers do not reach a program that is setuid or has capabilities";
        notes.push(format!("the program has passed through no marked region; {advice}"));
    }
    let is_unused = |at: &usize| marked.regions.iter().all(|region| region.group != *at);
    for at in (0..groups.len()).filter(is_unused).filter(|_| !marked.regions.is_empty()) {
        let name = &groups[at].name;
        notes.push(format!("group {}, {name}, had no region; the program must call LIKWID_MARKER_SWITCH to get to it", at + 1));
    }
    let regions = marked.regions.iter();
    regions
        .map(|it| Section::new(it.group + 1, &groups[it.group], Some(&it.name), &it.columns))
        .collect()
}

pub fn run(
    args: &Args,
    processor: &Processor,
    groups: &[Group],
    sysroot: &Path,
) -> Result<u8, Failure> {
    let (hardware, mut preload) = (&processor.hardware, Preload::default());
    let mut plan = plan(args, sysroot, &mut preload)?;
    let mark = || Markers::new(groups).and_then(|it| preload.mark(&it).map(|()| it));
    let mut markers =
        args.marker.then(mark).transpose().map_err(|why| failed(format!("-m: {why}")))?;
    plan.environment = preload.environment.clone();
    let mut sink = Sink::open(args)?;
    if sink.form == Form::Text || sink.form == Form::Csv && !sink.is_file() {
        sink.write(&tables::header(hardware));
    }

    let (cpus, previous) = (&plan.cpus[..], vec![None; groups.len()]);
    let mut timeline = Timeline { groups, cpus, previous, intervals: Vec::new() };
    let counted = match &mut markers {
        Some(markers) => count_marked(processor, groups, &plan, markers),
        None => count(Some((processor, groups)), &plan, &mut |at, time, tally| {
            timeline.add(at, time, tally, &mut sink)
        }),
    };
    let counted = counted.map_err(failure)?;

    let mut notes = counted.remarks.notes;
    let mut sections = markers.map(|it| regions(&it, groups, &mut notes)).unwrap_or_default();
    for (at, (group, tally)) in groups.iter().zip(&counted.tallies).enumerate() {
        let name = format!("group {}, {},", at + 1, group.name);
        match &tally.failure {
            Some(why) => notes.push(format!("{name} could not be counted: {why}")),
            None if tally.seconds == 0.0 => {
                notes.push(format!("{name} had no turn; shorten them with -T"))
            }
            None => sections.push(section(
                at,
                group,
                cpus,
                tally.seconds,
                &tally.counts,
                counted.missed,
            )),
        }
    }
    notes.extend(explain(&sections));
    for group in groups {
        notes.extend(group.caveats.iter().map(|caveat| format!("group {}: {caveat}", group.name)));
        let caveat =
            |it: &perfrig_sdk::Event| Some(format!("{}: {}", it.name, it.caveat.as_ref()?));
        notes.extend(group.events.iter().filter(|it| it.absent.is_none()).filter_map(caveat));
    }
    let results = match sink.form {
        Form::Json => {
            let mut json = json!({
                "format": 1, "cpu": hardware, "exit_status": counted.status, "results": sections,
                "notes": notes,
            });
            if plan.timeline {
                json["timeline"] = timeline.intervals.into();
            }
            format!("{json:#}\n")
        }
        _ => tables(args, &sink, hardware, &sections),
    };
    let unwritten = sink.finish(&results).err();
    notes.iter().chain(&unwritten).for_each(|note| output::error(note));
    Ok(final_status(counted.status, unwritten.is_some()))
}
