//! The results of counting on CPUs: for the whole run, for each region, or as a timeline.

use perfrig_sdk::{Count, Group, Hardware};
use serde_json::{Value, json};

use super::notes::{caveat_of, explain};
use super::sink::{Form, Sink, Written};
use crate::results::{Column, between};
use crate::tables::{self, RULE, Section};
use crate::{Counted, Missed, Tally};

pub const NO_REGION: &str = "the program has passed through no marked region; build it with \
    -DLIKWID_PERFMON or perfrig's marker headers, and without -static; markers do not reach a \
    program that is setuid or has capabilities";

pub struct CpuResults<'a> {
    hardware: &'a Hardware,
    groups: &'a [Group],
    cpus: &'a [u32],
    sink: Sink,
    /// Each group's totals at its latest line of the timeline.
    previous: Vec<Option<Tally>>,
    /// Kept only for JSON.
    intervals: Vec<Value>,
}

impl<'a> CpuResults<'a> {
    /// Writes what comes before the program's own output.
    pub fn begin(
        hardware: &'a Hardware,
        groups: &'a [Group],
        cpus: &'a [u32],
        mut sink: Sink,
    ) -> Self {
        if sink.form == Form::Text || sink.form == Form::Csv && !sink.is_file() {
            sink.write(&tables::header(hardware));
        }
        let previous = vec![None; groups.len()];
        Self { hardware, groups, cpus, sink, previous, intervals: Vec::new() }
    }

    fn section(&self, at: usize, seconds: f64, counts: &[Count], missed: Missed) -> Section {
        let columns = self.cpus.iter().map(|cpu| Column::of_cpu(*cpu, seconds, counts)).collect();
        Section::of_cpus(at + 1, &self.groups[at], columns, missed)
    }

    /// Makes a line of the timeline from a group's running totals.
    pub fn add_interval(&mut self, at: usize, time: f64, tally: &Tally) {
        let is_start = self.previous.iter().all(Option::is_none);
        let previous = self.previous[at].replace(tally.clone());
        let since = |position: usize, later: &Count| {
            let event =
                self.groups[at].events.iter().find(|event| event.counter == later.counter)?;
            Some(between(event, previous.as_ref()?.counts.get(position)?, later))
        };
        let counts =
            (0..).zip(&tally.counts).map(|(at, now)| since(at, now).unwrap_or(now.clone()));
        let seconds = tally.seconds - previous.as_ref().map_or(0.0, |earlier| earlier.seconds);
        let section = self.section(at, seconds, &Vec::from_iter(counts), tally.missed_in_turn);
        let (between_names, between_values) = match self.sink.form {
            Form::Json => return self.intervals.push(json!({ "time": time, "results": section })),
            Form::Csv => (",", ","),
            Form::Text => ("|", " "),
        };
        let cpus = || Vec::from_iter(self.cpus.iter().map(u32::to_string)).join(between_names);
        let mut text = if is_start { format!("# HWThreads: {}\n", cpus()) } else { String::new() };
        text.extend(previous.is_none().then(|| section.timeline_heading(between_names)));
        self.sink.write_timeline(&(text + &section.timeline_line(time, between_values)));
    }

    /// `regions` are those of a program that was to mark some.
    pub fn finish(
        self,
        counted: Counted,
        regions: Option<Vec<Section>>,
        is_timeline: bool,
    ) -> Written {
        let (mut notes, is_marked) = (counted.remarks.notes, regions.is_some());
        let mut sections = regions.unwrap_or_default();
        notes.extend((is_marked && sections.is_empty()).then(|| NO_REGION.into()));
        for (number, Group { name, .. }) in (1..).zip(self.groups).filter(|_| !sections.is_empty())
        {
            if sections.iter().all(|region| region.number != number) {
                let remedy = "the program must call LIKWID_MARKER_SWITCH to get to it";
                notes.push(format!("group {number}, {name}, had no region; {remedy}"));
            }
        }
        for (at, Tally { failure, seconds, counts, .. }) in counted.tallies.iter().enumerate() {
            let name = format!("group {}, {},", at + 1, self.groups[at].name);
            match failure {
                Some(why) => notes.push(format!("{name} could not be counted: {why}")),
                None if *seconds == 0.0 => {
                    notes.push(format!("{name} had no turn; shorten them with -T"))
                }
                None => sections.push(self.section(at, *seconds, counts, counted.missed)),
            }
        }
        notes.extend(explain(&sections));
        for Group { name, caveats, events, .. } in self.groups {
            notes.extend(caveats.iter().map(|caveat| format!("group {name}: {caveat}")));
            notes
                .extend(events.iter().filter(|event| event.absent.is_none()).filter_map(caveat_of));
        }

        let Self { hardware, sink, .. } = self;
        if sink.form == Form::Json {
            let mut json = json!({
                "format": 1, "cpu": hardware, "exit_status": counted.status, "results": sections,
                "notes": notes,
            });
            if is_timeline {
                json["timeline"] = self.intervals.into();
            }
            return sink.finish(&format!("{json:#}\n"), notes);
        }
        let rule = if sink.is_file() { "" } else { RULE };
        let tables = sink.tables(if is_timeline { &[] } else { &sections }, Some(hardware));
        sink.finish(&(rule.to_owned() + &tables), notes)
    }
}
