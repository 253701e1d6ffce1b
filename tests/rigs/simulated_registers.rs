//! The registers of two sockets with four CPUs each. Counters follow the enable bits of Intel's and
//! AMD's manuals. Addresses and masks are written out here, so as not to depend on the product's.
#![allow(dead_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use perfrig_access::{Chip, Fault, Registers, Vendor};
use perfrig_machine::topology::Topology;

const INTEL: Chip = Chip {
    vendor: Vendor::Intel,
    family: 6,
    model: 0,
    general: 8,
    fixed: 4,
    width: 48,
    has_global_enable: true,
};
pub const CASCADE_LAKE: Chip = Chip { model: 85, general: 4, fixed: 3, ..INTEL };
pub const SAPPHIRE_RAPIDS: Chip = Chip { model: 143, ..INTEL };
pub const ZEN4: Chip =
    Chip { vendor: Vendor::Amd, family: 25, model: 17, general: 6, fixed: 1, ..INTEL };
pub const ZEN3: Chip = Chip { model: 1, has_global_enable: false, ..ZEN4 };

const USER: u64 = 1 << 16;
const KERNEL: u64 = 1 << 17;
const ENABLE: u64 = 1 << 22;
const OF_A_SOCKET: [u32; 7] = [0x611, 0x619, 0x639, 0x64d, 0x703, 0x704, 0xc001_029b];

/// By CPU and address.
pub type Place = (u32, u32);

#[derive(Default)]
pub struct State {
    /// An address that is not here gives EIO.
    pub values: BTreeMap<Place, u64>,
    /// Each with the value before and after.
    pub writes: Vec<(Place, u64, u64)>,
    pub reads: BTreeMap<Place, u64>,
    pub failing: BTreeSet<Place>,
    pub refuses_writes: Option<Fault>,
}

#[derive(Clone)]
pub struct Simulation {
    pub chip: Chip,
    state: Arc<Mutex<State>>,
}

fn place(cpu: u32, address: u32) -> Place {
    match address {
        0xc001_029a => (cpu & !1, address),
        _ if OF_A_SOCKET.contains(&address) => (cpu & !3, address),
        _ => (cpu, address),
    }
}

pub fn topology() -> Topology {
    let cpus: Vec<u32> = (0..8).collect();
    let [sockets, cores] = [4, 2].map(|size| cpus.chunks(size).map(Vec::from).collect::<Vec<_>>());
    Topology { dies: sockets.clone(), sockets, cores, cpus, ..Topology::default() }
}

/// For a control register, the bits that the manuals let a counting tool turn on.
pub fn harmless_bits(address: u32) -> Option<u64> {
    match address {
        0x186..=0x18d => Some(0xffc7_ffff),
        0x38d => Some(0x3333),
        0x38f => Some(0xf_0000_00ff),
        0x703 => Some(ENABLE),
        0xc001_0200..=0xc001_020a if address.is_multiple_of(2) => Some(0xf_ffc7_ffff),
        0xc000_0301 => Some(0x3f),
        _ => None,
    }
}

impl Simulation {
    /// Every counter is about to wrap.
    pub fn new(chip: Chip) -> Self {
        let almost = |width: u32| (u64::MAX >> (64 - width)) - 99;
        let mut registers = vec![(0xe7, almost(64)), (0xe8, almost(64))];
        let (general, fixed) = (0..u32::from(chip.general), 0..u32::from(chip.fixed));
        if chip.vendor == Vendor::Intel {
            registers.extend(general.flat_map(|at| [(0x186 + at, 0), (0xc1 + at, almost(48))]));
            registers.extend(fixed.map(|at| (0x309 + at, almost(48))));
            registers.extend([(0x38d, 0), (0x38f, 0), (0x606, 0xa_0e03), (0x639, 0), (0x1a0, 1)]);
            // The upper half of an energy register is reserved.
            registers
                .extend([0x611, 0x619, 0x64d].map(|address| (address, 0xdead << 32 | almost(32))));
            registers.extend([(0x703, 0), (0x704, almost(48))].iter().filter(|_| chip.model == 85));
        } else {
            let pair = |at: u32| [(0xc001_0200 + 2 * at, 0), (0xc001_0201 + 2 * at, almost(48))];
            registers.extend(general.flat_map(pair));
            registers.extend([
                (0xc000_00e9, almost(48)),
                (0xc001_0015, 1 << 30),
                (0xc001_0299, 0xa_1003),
            ]);
            registers.extend([0xc001_029a, 0xc001_029b].map(|address| (address, almost(32))));
            registers.extend(chip.has_global_enable.then_some((0xc000_0301, 0)));
        }
        let on = |cpu| registers.iter().map(move |register| (place(cpu, register.0), register.1));
        let state = State { values: (0..8).flat_map(on).collect(), ..State::default() };
        Self { chip, state: Arc::new(state.into()) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn get(&self, cpu: u32, address: u32) -> u64 {
        self.state().values.get(&place(cpu, address)).copied().unwrap_or(0)
    }

    /// As the kernel or another tool would.
    pub fn set(&self, cpu: u32, address: u32, value: u64) {
        self.state().values.insert(place(cpu, address), value);
    }

    pub fn controls(&self) -> BTreeMap<Place, u64> {
        self.state()
            .values
            .clone()
            .into_iter()
            .filter(|register| harmless_bits(register.0.1).is_some())
            .collect()
    }

    fn advance(&self, cpu: u32, address: u32, width: u32, step: u64) {
        let mask = u64::MAX >> (64 - width);
        self.state().values.entry(place(cpu, address)).and_modify(|stored| {
            *stored = *stored & !mask | stored.wrapping_add(step) & mask;
        });
    }

    /// A CPU spends `cycles` in user mode and a tenth as many in the kernel. A cycle has two
    /// instructions and half a reference cycle, and of any other event as many as its mask says.
    pub fn run(&self, cpu: u32, cycles: u64) {
        let in_modes =
            |user: bool, kernel: bool| u64::from(user) * cycles + u64::from(kernel) * cycles / 10;
        let is_intel = self.chip.vendor == Vendor::Intel;
        let global = match (is_intel, self.chip.has_global_enable) {
            (true, _) => self.get(cpu, 0x38f),
            (false, true) => self.get(cpu, 0xc000_0301),
            (false, false) => u64::MAX,
        };
        for at in (0..u32::from(self.chip.general)).filter(|at| global >> at & 1 == 1) {
            let (select, count) = if is_intel {
                (0x186 + at, 0xc1 + at)
            } else {
                (0xc001_0200 + 2 * at, 0xc001_0201 + 2 * at)
            };
            let is_merged = at % 2 == 0 && self.get(cpu, select + 2) == 0xf_0040_00ff;
            let select = self.get(cpu, select);
            let rate = match select & 0xff {
                _ if select & ENABLE == 0 => 0,
                0xc0 => 2,
                0x03 if !is_intel && is_merged => 32,
                0x03 if !is_intel => 15,
                _ => (select >> 8 & 0xff).max(1),
            };
            self.advance(cpu, count, 48, rate * in_modes(select & USER != 0, select & KERNEL != 0));
        }
        for (at, halves) in (0..)
            .zip([4, 2, 1, 12])
            .filter(|counter| is_intel && global >> (32 + counter.0) & 1 == 1)
        {
            let modes = self.get(cpu, 0x38d) >> (4 * at);
            self.advance(
                cpu,
                0x309 + at,
                48,
                halves * in_modes(modes & 2 != 0, modes & 1 != 0) / 2,
            );
        }
        let all = in_modes(true, true);
        self.advance(cpu, 0xe8, 64, all);
        self.advance(cpu, 0xe7, 64, all / 2);
        self.advance(cpu, 0xc000_00e9, 48, 2 * all * (self.get(cpu, 0xc001_0015) >> 30 & 1));
    }

    /// A CPU's socket uses `joules`, its memory half and the platform twice that. On AMD its core
    /// uses a quarter. The uncore ticks a million times for each.
    pub fn burn(&self, cpu: u32, joules: u64) {
        let memory_unit = if self.chip.model == 85 { 16 } else { 14 };
        self.advance(cpu, 0x611, 32, joules << 14);
        self.advance(cpu, 0x619, 32, joules << (memory_unit - 1));
        self.advance(cpu, 0x64d, 32, 2 * joules);
        self.advance(cpu, 0xc001_029b, 32, joules << 16);
        self.advance(cpu, 0xc001_029a, 32, joules << 14);
        self.advance(cpu, 0x704, 48, joules * 1_000_000 * (self.get(cpu, 0x703) >> 22 & 1));
    }
}

impl Registers for Simulation {
    fn read(&mut self, cpu: u32, address: u32) -> Result<u64, Fault> {
        let (mut state, place) = (self.state(), place(cpu, address));
        *state.reads.entry(place).or_default() += 1;
        let value = state.values.get(&place).filter(|_| !state.failing.contains(&place));
        value.copied().ok_or(Fault::Unreadable)
    }

    fn write(&mut self, cpu: u32, address: u32, value: u64) -> Result<(), Fault> {
        let (before, place) = (self.read(cpu, address)?, place(cpu, address));
        let mut state = self.state();
        state.refuses_writes.map_or(Ok(()), Err)?;
        state.writes.push((place, before, value));
        state.values.insert(place, value);
        Ok(())
    }
}
