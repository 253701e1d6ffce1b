//! A group's open counters, for a whole program or for each of several CPUs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::path::{Path, PathBuf};

use perfrig_machine::read_line;
use perfrig_sdk::{Count, Error, Event, Group, PerfEvent, Remarks, Result, Scope, Target};

use crate::descriptor::{Descriptor, Place, Software};
use crate::refusal::explain_event;
use crate::results::count_of;
use crate::{Need, Reading, coretemp, explain_refusal};

enum Input {
    /// Several only where a program moves between kinds of core.
    Counters(Vec<Descriptor>),
    Sensor(PathBuf),
}

/// What gives one count.
struct Tap {
    event: usize,
    instance: Option<u32>,
    scope: Scope,
    input: Result<Input>,
}

pub struct Session {
    pub group: Group,
    taps: Vec<Tap>,
    /// For each CPU, the program's time on it. The kernel takes a counter for wanted even while
    /// the program runs on another, which would look like multiplexing.
    presence: BTreeMap<u32, Descriptor>,
    awaits_exec: bool,
}

fn cpu_clock() -> PerfEvent {
    Software::TaskClock.in_user_mode()
}

impl Session {
    fn new(group: &Group, awaits_exec: bool) -> Self {
        Self { group: group.clone(), taps: Vec::new(), presence: BTreeMap::new(), awaits_exec }
    }

    /// Leaders come first, since their members need them.
    fn in_opening_order(group: &Group) -> Vec<(usize, &Event)> {
        let mut events: Vec<_> = group.events.iter().enumerate().collect();
        events.sort_by_key(|(_, event)| event.share_of.is_some());
        events
    }

    /// One count for the whole process tree, or for each socket.
    pub fn of_program(group: &Group, pid: u32, from_exec: bool) -> Self {
        let mut session = Self::new(group, from_exec);
        for (at, event) in Self::in_opening_order(group) {
            if event.is_shared() && event.absent.is_none() {
                for (instance, perf) in (0..).zip(&event.perf) {
                    let place = Place { pid: None, cpu: perf.cpu, from_exec: false };
                    session.open(at, Some(instance), &[perf], place);
                }
            } else if event.gauge {
                let why = Error::unavailable("it belongs to one CPU", "use 'perfrig counters'");
                session.taps.push(Tap {
                    event: at,
                    instance: None,
                    scope: Scope::Cpu,
                    input: Err(why),
                });
            } else {
                let place = Place { pid: Some(pid), cpu: None, from_exec };
                session.open(at, None, &event.perf.iter().collect::<Vec<_>>(), place);
            }
        }
        session
    }

    /// One count for each CPU.
    pub fn of_cpus(group: &Group, target: &Target, sysroot: &Path, remarks: &mut Remarks) -> Self {
        let mut session = Self::new(group, target.from_exec);
        let whole = |cpu| Place { pid: None, cpu: Some(cpu), from_exec: false };
        let own = |cpu| Place { pid: target.pid, cpu: Some(cpu), from_exec: target.from_exec };
        let is_software = |event: &Event| event.pmu == Software::PMU;
        let wants_whole =
            !target.program_only && group.thread_events().any(|it| !is_software(it.0));
        let refusal = (target.cpus.first().filter(|_| wants_whole && target.pid.is_some()))
            .and_then(|cpu| Descriptor::open(&cpu_clock(), whole(*cpu), None).err());
        for (at, event) in Self::in_opening_order(group) {
            // A whole CPU's clock and switches would say nothing about the program.
            let follows = target.program_only || refusal.is_some() || is_software(event);
            for (position, &cpu) in target.cpus.iter().enumerate() {
                let perf = event.perf.iter().find(|perf| perf.serves(cpu));
                let mut add = |input| {
                    session.taps.push(Tap {
                        event: at,
                        instance: Some(cpu),
                        scope: Scope::Cpu,
                        input,
                    });
                };
                match perf {
                    _ if event.gauge => add(coretemp::sensor(sysroot, cpu).map(Input::Sensor)),
                    _ if event.absent.is_some() => session.open(at, Some(cpu), &[], whole(cpu)),
                    None => add(Err(Error::unavailable("this CPU has no such counter", ""))),
                    Some(perf @ PerfEvent { cpu: Some(host), .. }) => {
                        if !target.cpus[..position].iter().any(|earlier| perf.serves(*earlier)) {
                            session.open(at, Some(cpu), &[perf], whole(*host));
                        }
                    }
                    Some(perf) if follows && target.pid.is_some() => {
                        session.open_following(at, perf, cpu, own(cpu));
                    }
                    Some(perf) if is_software(event) && perf.config == cpu_clock().config => {
                        add(Err(Error::unavailable("there is no program to follow", "")));
                    }
                    Some(perf) => session.open(at, Some(cpu), &[perf], whole(cpu)),
                }
            }
        }
        if let Some(refusal) = refusal.filter(|_| !session.presence.is_empty()) {
            let why = explain_refusal(&refusal, Need::WholeCpu);
            remarks.note(format!(
                "only the program's own threads were counted, not all that ran on its CPUs: {why}"
            ));
        }
        session.taps.sort_by_key(|tap| tap.event);
        session
    }

    fn open_following(&mut self, event: usize, perf: &PerfEvent, cpu: u32, place: Place) {
        if let Entry::Vacant(entry) = self.presence.entry(cpu) {
            match Descriptor::open(&cpu_clock(), place, None) {
                Ok(clock) => _ = entry.insert(clock),
                Err(error) => {
                    let input = Err(explain_event(&error, perf, false));
                    return self.taps.push(Tap {
                        event,
                        instance: Some(cpu),
                        scope: Scope::Task,
                        input,
                    });
                }
            }
        }
        self.open(event, Some(cpu), &[perf], place);
    }

    fn open(&mut self, at: usize, instance: Option<u32>, perfs: &[&PerfEvent], place: Place) {
        let event = &self.group.events[at];
        let leaders = event.share_of.as_ref().map(|counter| {
            let is_it = |tap: &&Tap| {
                tap.instance == instance && self.group.events[tap.event].counter == *counter
            };
            match self.taps.iter().find(is_it).map(|tap| &tap.input) {
                Some(Ok(Input::Counters(leaders))) => Ok(leaders),
                Some(Err(why)) => Err(why.clone()),
                _ => Err(Error::unavailable(format!("{counter} is not counted"), "")),
            }
        });
        let input = event.absent.clone().map_or(Ok(()), Err).and_then(|()| {
            let leaders = leaders.transpose()?;
            let open = |(kind, perf): (usize, &&PerfEvent)| {
                Descriptor::open(perf, place, leaders.and_then(|it| it.get(kind)))
                    .map_err(|error| explain_event(&error, perf, place.pid.is_none()))
            };
            perfs.iter().enumerate().map(open).collect::<Result<_>>().map(Input::Counters)
        });
        let scope = match place.pid {
            Some(_) => Scope::Task,
            None if event.is_shared() => Scope::Socket,
            None => Scope::Cpu,
        };
        self.taps.push(Tap { event: at, instance, scope, input });
    }

    pub fn set_counting(&mut self, counting: bool) -> io::Result<()> {
        let leave_to_exec = std::mem::take(&mut self.awaits_exec) && counting;
        let is_switched = |tap: &&Tap| {
            self.group.events[tap.event].share_of.is_none()
                && !(leave_to_exec && tap.scope == Scope::Task)
        };
        let counters = self.taps.iter().filter(is_switched).flat_map(|tap| match &tap.input {
            Ok(Input::Counters(counters)) => &counters[..],
            _ => &[],
        });
        let presence = self.presence.values().filter(|_| !leave_to_exec);
        counters.chain(presence).try_for_each(|counter| counter.set_counting(counting))
    }

    pub fn read(&self) -> io::Result<Vec<Count>> {
        let presence = self.presence.iter().map(|(cpu, clock)| Ok((*cpu, clock.read()?.running)));
        let presence: BTreeMap<u32, u64> = presence.collect::<io::Result<_>>()?;
        let read = |tap: &Tap| {
            let event = &self.group.events[tap.event];
            let mut count = match &tap.input {
                Err(why) => Count::absent(event, why.to_string()),
                Ok(Input::Sensor(path)) => match read_line(path).and_then(|it| it.parse().ok()) {
                    Some(level) => Count::new(event, level),
                    None => Count::absent(event, format!("cannot read {}", path.display())),
                },
                Ok(Input::Counters(counters)) => {
                    let mut sum = Reading::default();
                    for counter in counters {
                        let Reading { count, enabled, running } = counter.read()?;
                        (sum.count, sum.running) = (sum.count + count, sum.running + running);
                        sum.enabled = sum.enabled.max(enabled);
                    }
                    let here = tap.instance.and_then(|cpu| presence.get(&cpu));
                    match here.filter(|_| tap.scope == Scope::Task) {
                        _ if sum.enabled == 0 => Count::absent(event, NEVER_STARTED),
                        Some(here) => count_of(event, Reading { enabled: *here, ..sum }),
                        None => count_of(event, sum),
                    }
                }
            };
            (count.instance, count.scope) = (tap.instance, tap.scope);
            Ok(count)
        };
        self.taps.iter().map(read).collect()
    }

    /// The events that could not be opened, with the cause.
    pub fn refusals(&self) -> impl Iterator<Item = (&Event, &Error)> {
        self.taps
            .iter()
            .filter_map(|tap| Some((&self.group.events[tap.event], tap.input.as_ref().err()?)))
    }
}

const NEVER_STARTED: &str = "the program did not run while it was counted, or is setuid";
