//! A group's indirect events on some CPUs, and the connection through which they are read.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use perfrig_access::protocol::{Counter, CounterSpec, MOST_COUNTERS, Request, Total};
use perfrig_access::{Client, Fault, Refusal};
use perfrig_counters::results::NOT_SAMPLED;
use perfrig_sdk::{Count, Error, Event, Group, Remarks, Result, Scope};

use crate::general::MERGE;
use crate::route::Route;

/// What gives one count.
struct CountSource {
    event: usize,
    cpu: u32,
    /// The CPUs that share it. Empty if it is this one's alone.
    sharers: Vec<u32>,
    /// Its specs, by position. The last one counts, and the others must hold too.
    specs: Vec<u16>,
}

#[derive(Default)]
pub struct Session {
    events: Vec<Event>,
    sources: Vec<CountSource>,
    specs: Vec<CounterSpec>,
    /// `None` if nothing is to be counted.
    client: Option<Result<Client>>,
    /// By spec.
    latest: Vec<std::result::Result<Total, Fault>>,
    time: Duration,
    /// Set while it counts.
    since: Option<Instant>,
}

impl Session {
    /// A failure makes the counts absent, so that the other events are still counted.
    pub fn open(
        group: &Group,
        cpus: &[u32],
        force: bool,
        connect: impl FnOnce() -> Result<Client>,
    ) -> Self {
        let events = group.events.iter().filter(|event| event.indirect).cloned().collect();
        let mut session = Self { events, ..Self::default() };
        let mut positions = BTreeMap::new();
        cpus.iter().for_each(|cpu| session.add_cpu(*cpu, &mut positions));
        if session.specs.len() > MOST_COUNTERS {
            let reason = format!("a group may have {MOST_COUNTERS} counters over all its CPUs");
            session.client = Some(Err(Error::unavailable(reason, "measure fewer CPUs")));
        } else if !session.specs.is_empty() {
            session.client = Some(connect());
            session.latest = vec![Err(Fault::Unreadable); session.specs.len()];
            session.ask(Request::Open { force, specs: session.specs.clone() });
        }
        session
    }

    fn add_cpu(&mut self, cpu: u32, positions: &mut BTreeMap<(u32, Counter), u16>) {
        for (at, event) in self.events.iter().enumerate() {
            let perf = event.perf.iter().find(|perf| perf.serves(cpu));
            let (Some(route), Some(perf)) = (Route::of(event), perf) else { continue };
            let has_it = |source: &CountSource| source.event == at && source.sharers.contains(&cpu);
            if event.is_shared() && self.sources.iter().any(has_it) {
                continue;
            }
            let mut wanted =
                vec![CounterSpec { cpu, counter: route.counter, select: route.select }];
            if let (Counter::General(even), true) = (route.counter, route.is_pair) {
                wanted.insert(
                    0,
                    CounterSpec { cpu, counter: Counter::General(even + 1), select: MERGE },
                );
            }
            let position = |spec: CounterSpec| {
                *positions.entry((cpu, spec.counter)).or_insert_with(|| {
                    self.specs.push(spec);
                    (self.specs.len() - 1) as u16
                })
            };
            let specs = wanted.into_iter().map(position).collect();
            self.sources.push(CountSource { event: at, cpu, sharers: perf.serves.clone(), specs });
        }
    }

    fn ask(&mut self, request: Request) {
        let Some(Ok(client)) = &mut self.client else { return };
        let positions = match &request {
            Request::Read(positions) => positions.clone(),
            _ => (0..self.specs.len() as u16).collect(),
        };
        match client.ask(&request) {
            Ok(totals) => {
                self.time = totals.time;
                let each = positions.into_iter().zip(totals.each);
                each.for_each(|(at, total)| self.latest[usize::from(at)] = total);
            }
            Err(refusal) => self.client = Some(Err(unavailable(refusal))),
        }
    }

    pub fn set_counting(&mut self, counting: bool) {
        self.ask(if counting { Request::Start } else { Request::Stop });
        self.since = counting.then(Instant::now);
    }

    pub fn read(&mut self) -> Vec<Count> {
        self.read_where(|_| true)
    }

    pub fn read_cpu(&mut self, cpu: u32, shared: bool) -> Vec<Count> {
        self.read_where(|source| match source.sharers[..] {
            [] => source.cpu == cpu,
            _ => shared && source.sharers.contains(&cpu),
        })
    }

    /// One round trip, and none if `Stop` has told the totals.
    fn read_where(&mut self, is_wanted: impl Fn(&CountSource) -> bool) -> Vec<Count> {
        if self.since.is_some() {
            let sources = self.sources.iter().filter(|source| is_wanted(source));
            let mut positions: Vec<u16> =
                sources.flat_map(|source| &source.specs).copied().collect();
            positions.sort_unstable();
            positions.dedup();
            self.ask(Request::Read(positions));
        }
        self.sources
            .iter()
            .filter(|source| is_wanted(source))
            .map(|source| self.count(source))
            .collect()
    }

    fn total(&self, source: &CountSource) -> Result<Total> {
        if let Some(Err(why)) = &self.client {
            return Err(why.clone());
        }
        let totals = source.specs.iter().map(|at| self.latest[usize::from(*at)]);
        let total =
            totals.reduce(|earlier, later| earlier.and(later)).unwrap_or(Err(Fault::Unreadable));
        total.map_err(|fault| unavailable(fault.refusal()))
    }

    fn count(&self, source: &CountSource) -> Count {
        let event = &self.events[source.event];
        let mut count = match self.total(source) {
            Err(why) => Count::absent(event, why.to_string()),
            Ok(Total { count, time }) => {
                let mut count = match time.is_zero() && !self.time.is_zero() {
                    true => Count::absent(event, NOT_SAMPLED),
                    false => Count::new(event, count),
                };
                // Exact however near 1, since differences are taken from it.
                count.coverage = (time != self.time).then(|| time.div_duration_f64(self.time));
                count.seconds = Some(self.time.as_secs_f64());
                count.caveat = count.caveat.or(event.caveat.clone());
                count
            }
        };
        count.instance = Some(source.cpu);
        count.scope = if event.is_shared() { Scope::Socket } else { Scope::Cpu };
        count
    }

    /// The time from its one start to the latest reading: by the server's clock, if there is one.
    pub fn seconds(&self) -> f64 {
        match (&self.client, self.since) {
            (None | Some(Err(_)), Some(since)) => since.elapsed().as_secs_f64(),
            _ => self.time.as_secs_f64(),
        }
    }

    pub fn energy_note(&self) -> Option<String> {
        let interval = self.client.as_ref()?.as_ref().ok()?.energy_interval.as_millis();
        let mut granted = self.specs.iter().zip(&self.latest).filter(|(_, total)| total.is_ok());
        let has_energy = granted.any(|(spec, _)| matches!(spec.counter, Counter::Energy(_)));
        (has_energy && interval > 0).then(|| {
            format!("the site has energy read at most every {interval} ms, so shorter times get the mean power around them")
        })
    }

    /// Says which events are missing, and why.
    pub fn explain(&self, remarks: &mut Remarks) {
        let mut causes: Vec<(Error, Vec<&str>)> = Vec::new();
        for (source, why) in
            self.sources.iter().filter_map(|source| Some((source, self.total(source).err()?)))
        {
            let name = &self.events[source.event].name[..];
            match causes.iter_mut().find(|cause| cause.0 == why) {
                Some((_, names)) => names.extend((!names.contains(&name)).then_some(name)),
                None => causes.push((why, vec![name])),
            }
        }
        causes.iter().for_each(|(why, names)| remarks.unavailable(&names.join(", "), why));
    }
}

/// One count for each event, which is absent if any CPU's is. Shared counters stay apart.
pub fn over_all_cpus(counts: Vec<Count>) -> Vec<Count> {
    let mut sums: Vec<Count> = Vec::new();
    for mut count in counts {
        count.coverage =
            count.coverage.filter(|share| count.raw.is_some() && (share - 1.0).abs() > 0.0005);
        let is_own = count.scope == Scope::Cpu;
        count.instance.take_if(|_| is_own);
        match sums.iter_mut().find(|sum| is_own && sum.counter == count.counter) {
            Some(sum) if count.raw.is_none() => *sum = count,
            Some(sum) => sum.raw = sum.raw.zip(count.raw).map(|(a, b)| a.saturating_add(b)),
            None => sums.push(count),
        }
    }
    sums
}

pub fn unavailable(Refusal { reason, remedy }: Refusal) -> Error {
    Error::unavailable(reason, remedy)
}
