//! The allocator on simulated registers, with a clock of the test's own.
#![cfg(target_arch = "x86_64")]

mod counting;
mod parser;
#[path = "../../../../tests/fuzz/src/requests.rs"]
mod requests;
mod sharing;
#[path = "../../../../tests/rigs/simulated_registers.rs"]
mod simulated_registers;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use perfrig_access::protocol::{Counter, CounterSpec, Request};
use perfrig_access::{Allocator, Chip, Fault, Model, Policy, SharedAccess};

use crate::simulated_registers::{Simulation, topology};

const OPEN_TO_ALL: Policy =
    Policy { shared: SharedAccess::Any, energy_interval: Duration::ZERO, allows_force: true };

type Counts = Vec<Result<u64, Fault>>;

struct Node {
    machine: Simulation,
    allocator: Allocator<Simulation>,
    cpuset: BTreeSet<u32>,
    now: Instant,
}

impl Node {
    fn new(chip: Chip, policy: Policy) -> Self {
        let machine = Simulation::new(chip);
        let allocator = Allocator::new(Model::of(chip), machine.clone(), topology(), policy);
        Self { machine, allocator, cpuset: (0..8).collect(), now: Instant::now() }
    }

    fn ask(&mut self, client: u64, request: Request) -> Counts {
        let totals = self.allocator.answer(client, &self.cpuset, &request, self.now).unwrap();
        totals.each.into_iter().map(|total| Ok(total?.count)).collect()
    }

    /// Opens and starts.
    fn start(&mut self, client: u64, force: bool, specs: &[(u32, Counter, u64)]) -> Counts {
        let specs =
            specs.iter().map(|&(cpu, counter, select)| CounterSpec { cpu, counter, select });
        self.ask(client, Request::Open { force, specs: specs.collect() });
        self.ask(client, Request::Start)
    }

    fn stop(&mut self, client: u64) -> Counts {
        self.ask(client, Request::Stop)
    }

    fn wait(&mut self, milliseconds: u64) {
        self.now += Duration::from_millis(milliseconds);
    }
}
