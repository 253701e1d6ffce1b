//! Shares the counters out among the clients.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use perfrig_machine::topology::Topology;

use crate::allow_list::{CheckedRegisters, Registers};
use crate::meter::{Meter, Sample};
use crate::protocol::{Counter, CounterSpec, Request, Totals};
use crate::{Fault, Model};

/// Who gets energy and the uncore clock, which show what others do too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SharedAccess {
    Nobody,
    /// A client whose cpuset has all CPUs that share the counter.
    Whole,
    /// A client whose cpuset has one of them.
    Any,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub shared: SharedAccess,
    /// An energy register is read at most once in this time, for all clients together.
    pub energy_interval: Duration,
    /// Whether a client may take counters that the kernel or another tool uses.
    pub allows_force: bool,
}

/// One client's counters. A fault is final.
struct Allocation {
    force: bool,
    meters: Vec<Result<Meter, Fault>>,
    /// Set from `Start` to `Stop`.
    since: Option<Instant>,
    earlier: Duration,
}

/// Every counter that has been taken is given back when this is dropped.
pub struct Allocator<R: Registers> {
    pub(crate) model: Model,
    pub(crate) topology: Topology,
    pub(crate) policy: Policy,
    /// What an administrator should know, by client. The server takes it away.
    pub(crate) incidents: BTreeSet<(u64, String)>,
    registers: CheckedRegisters<R>,
    allocations: BTreeMap<u64, Allocation>,
    /// The counters that clients have taken, each by the first CPU that has it.
    owned: BTreeSet<(u32, Counter)>,
    energy: BTreeMap<(u32, Counter), Sample>,
}

impl<R: Registers> Allocator<R> {
    pub fn new(model: Model, registers: R, topology: Topology, policy: Policy) -> Self {
        let registers = CheckedRegisters::new(model.allowed.clone(), registers);
        let (incidents, allocations, owned, energy) = Default::default();
        Self { model, topology, policy, incidents, registers, allocations, owned, energy }
    }

    /// `None` for a request that is out of order, or names a position that the client lacks.
    pub fn answer(
        &mut self,
        client: u64,
        cpuset: &BTreeSet<u32>,
        request: &Request,
        now: Instant,
    ) -> Option<Totals> {
        if let Request::Open { force, specs } = request
            && !self.allocations.contains_key(&client)
        {
            let meters = specs.iter().map(|spec| self.meter(*spec, cpuset)).collect();
            let force = *force && self.policy.allows_force;
            let allocation = Allocation { force, meters, since: None, earlier: Duration::ZERO };
            let totals = allocation.totals(0..specs.len(), now);
            self.allocations.insert(client, allocation);
            return Some(totals);
        }
        let mut allocation = self.allocations.remove(&client)?;
        let all = 0..allocation.meters.len();
        let positions: Option<Vec<usize>> = match request {
            Request::Open { .. } => None,
            Request::Start | Request::Stop => Some(all.collect()),
            Request::Read(positions) => positions
                .iter()
                .map(|at| Some(usize::from(*at)).filter(|at| all.contains(at)))
                .collect(),
        };
        for at in positions.iter().flatten() {
            let force = allocation.force;
            self.attempt(client, &mut allocation.meters[*at], |allocator, meter| {
                allocator.permit(meter.spec, cpuset)?;
                if *request == Request::Start && !meter.is_counting() {
                    return allocator.take(client, meter, force, now);
                }
                allocator.sample(meter, now)?;
                if *request == Request::Stop {
                    allocator.give_back(client, meter);
                }
                Ok(())
            });
        }
        match request {
            Request::Start => allocation.since = allocation.since.or(Some(now)),
            Request::Stop => (allocation.earlier, allocation.since) = (allocation.time(now), None),
            _ => {}
        }
        let totals = positions.map(|positions| allocation.totals(positions.into_iter(), now));
        self.allocations.insert(client, allocation);
        totals
    }

    /// Samples a client's counters so that no wrap is lost, and takes away those that its cpuset
    /// no longer allows.
    pub fn poll(&mut self, client: u64, cpuset: &BTreeSet<u32>, now: Instant) {
        let length = self.allocations.get(&client).map_or(0, |allocation| allocation.meters.len());
        self.answer(client, cpuset, &Request::Read((0..length as u16).collect()), now);
    }

    /// Gives back all that a client has taken.
    pub fn leave(&mut self, client: u64) {
        let meters =
            self.allocations.remove(&client).into_iter().flat_map(|allocation| allocation.meters);
        meters.flatten().for_each(|mut meter| self.give_back(client, &mut meter));
    }

    fn meter(&self, spec: CounterSpec, cpuset: &BTreeSet<u32>) -> Result<Meter, Fault> {
        let home = self.permit(spec, cpuset)?;
        Meter::new(spec, home, self.model.layout(spec.counter, spec.select)?)
    }

    /// Gives the first of the CPUs that share the counter.
    fn permit(&self, spec: CounterSpec, cpuset: &BTreeSet<u32>) -> Result<u32, Fault> {
        if !cpuset.contains(&spec.cpu) {
            return Err(Fault::OutsideCpuset);
        }
        let Some(sets) = self.model.sharers(spec.counter, &self.topology) else {
            return Ok(spec.cpu);
        };
        let sharers = sets.iter().find(|set| set.contains(&spec.cpu)).ok_or(Fault::Unreadable)?;
        match self.policy.shared {
            SharedAccess::Nobody => Err(Fault::NoSharedAccess),
            SharedAccess::Whole if !sharers.iter().all(|cpu| cpuset.contains(cpu)) => {
                Err(Fault::NotWholeSocket)
            }
            _ => Ok(sharers[0]),
        }
    }

    /// A counter whose step fails is given back at once.
    fn attempt(
        &mut self,
        client: u64,
        meter_or_fault: &mut Result<Meter, Fault>,
        step: impl FnOnce(&mut Self, &mut Meter) -> Result<(), Fault>,
    ) {
        if let Ok(meter) = meter_or_fault
            && let Err(fault) = step(self, meter)
        {
            self.give_back(client, meter);
            self.incidents
                .insert((client, format!("refused a counter: {}", fault.refusal().reason)));
            *meter_or_fault = Err(fault);
        }
    }

    fn take(
        &mut self,
        client: u64,
        meter: &mut Meter,
        force: bool,
        now: Instant,
    ) -> Result<(), Fault> {
        let key = (meter.home, meter.spec.counter);
        if self.owned.contains(&key) {
            return Err(Fault::Owned);
        }
        let taken = meter.take(&mut self.registers, force);
        if meter.is_taken() {
            self.owned.insert(key);
        }
        if taken? {
            self.incidents.insert((client, "took a counter that was in use".into()));
        }
        let sample = self.read(meter, now)?;
        meter.add(sample)
    }

    fn give_back(&mut self, client: u64, meter: &mut Meter) {
        if meter.is_taken() {
            self.owned.remove(&(meter.home, meter.spec.counter));
        }
        if let Err(fault) = meter.give_back(&mut self.registers) {
            let (cpu, reason) = (meter.spec.cpu, fault.refusal().reason);
            self.incidents.insert((client, format!("cannot restore CPU {cpu}: {reason}")));
        }
    }

    fn sample(&mut self, meter: &mut Meter, now: Instant) -> Result<(), Fault> {
        if !meter.is_counting() {
            return Ok(());
        }
        let sample = self.read(meter, now)?;
        meter.add(sample)
    }

    /// Within the interval, all clients get the same sample of an energy register.
    fn read(&mut self, meter: &Meter, now: Instant) -> Result<Sample, Fault> {
        let key = (meter.home, meter.spec.counter);
        let is_recent =
            |sample: &&Sample| now.duration_since(sample.time) < self.policy.energy_interval;
        if let Some(sample) = self.energy.get(&key).filter(is_recent) {
            return Ok(*sample);
        }
        let sample = Sample { value: meter.read(&mut self.registers)?, time: now };
        if matches!(meter.spec.counter, Counter::Energy(_)) {
            self.energy.insert(key, sample);
        }
        Ok(sample)
    }
}

impl<R: Registers> Drop for Allocator<R> {
    fn drop(&mut self) {
        while let Some(client) = self.allocations.keys().next().copied() {
            self.leave(client);
        }
    }
}

impl Allocation {
    fn time(&self, now: Instant) -> Duration {
        self.earlier + self.since.map_or(Duration::ZERO, |since| now.duration_since(since))
    }

    fn totals(&self, positions: impl Iterator<Item = usize>, now: Instant) -> Totals {
        let total =
            |at: usize| self.meters[at].as_ref().map_err(|fault| *fault).and_then(Meter::total);
        Totals { time: self.time(now), each: positions.map(total).collect() }
    }
}
