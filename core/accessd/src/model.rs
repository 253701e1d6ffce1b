//! The counters of a processor. `models` says what each known one has.

use std::collections::BTreeMap;

use perfrig_machine::topology::{Sets, Topology};

use crate::Fault;
use crate::allow_list::{AllowList, Field};
use crate::protocol::{Counter, Domain, KERNEL, USER};

/// The same bit in an event select register and in the uncore clock's control.
pub(crate) const ENABLE: u64 = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Intel,
    Amd,
}

/// What CPUID says.
#[derive(Clone, Copy, Debug)]
pub struct Chip {
    pub vendor: Vendor,
    pub family: u8,
    pub model: u8,
    /// The general and fixed counters of each hardware thread, and their width in bits.
    pub general: u8,
    pub fixed: u8,
    pub width: u8,
    pub has_global_enable: bool,
}

/// How a counter is switched on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    /// It always counts, so any number of clients may read it.
    None,
    /// An event select register.
    Select(u32),
    /// Four bits of the fixed counters' control register.
    Nibble { address: u32, position: u8 },
    /// A register with an enable bit and no choice.
    Enable(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Unit {
    Events,
    /// 2^-n joules.
    Energy(u8),
    /// The same, with n in bits 12:8 of this register.
    EnergyIn(u32),
}

/// The registers of one counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CounterLayout {
    pub count: u32,
    pub width: u8,
    pub unit: Unit,
    pub control: Control,
    /// A bit elsewhere without which it does not count. It is set if there is a control.
    pub needs: Option<Field>,
}

impl CounterLayout {
    /// The field that makes it count `select`, and the bits in it that show it to be in use.
    pub fn switch(&self, select: u64) -> Result<Option<(Field, u64)>, Fault> {
        let whole = |address| (Field { address, mask: !0, value: select | ENABLE }, ENABLE);
        match self.control {
            Control::Select(address) => Ok(Some(whole(address))),
            Control::Nibble { address, position }
                if select != 0 && select & !(USER | KERNEL) == 0 =>
            {
                let modes = u64::from(select & KERNEL != 0) | u64::from(select & USER != 0) << 1;
                let shift = 4 * position;
                Ok(Some((Field { address, mask: 0xf << shift, value: modes << shift }, 3 << shift)))
            }
            Control::Enable(address) if select == 0 => Ok(Some(whole(address))),
            Control::None if select == 0 => Ok(None),
            _ => Err(Fault::Forbidden),
        }
    }
}

/// The default is an unknown processor, which has no counters and admits no access.
#[derive(Clone, Debug, Default)]
pub struct Model {
    /// Its name and maker.
    pub known: Option<(&'static str, Vendor)>,
    pub(crate) layouts: BTreeMap<Counter, CounterLayout>,
    pub(crate) allowed: AllowList,
}

impl Model {
    /// The counter, if the model has it and its allow-list admits the setting.
    pub(crate) fn layout(&self, counter: Counter, select: u64) -> Result<CounterLayout, Fault> {
        self.known.ok_or(Fault::UnknownModel)?;
        let layout = self.layouts.get(&counter).ok_or(Fault::NoSuchCounter)?;
        let is_admitted =
            layout.switch(select)?.is_none_or(|(field, _)| self.allowed.admits(field));
        if is_admitted { Ok(*layout) } else { Err(Fault::Forbidden) }
    }

    pub fn admits(&self, counter: Counter, select: u64) -> bool {
        self.layout(counter, select).is_ok()
    }

    /// The sets of CPUs that each have one such counter, or `None` if every CPU has its own.
    pub fn sharers<'a>(&self, counter: Counter, topology: &'a Topology) -> Option<&'a Sets> {
        match (counter, self.known?.1) {
            (Counter::Energy(Domain::OneCore), _) => Some(&topology.cores),
            (Counter::Energy(_), Vendor::Amd) => Some(&topology.sockets),
            (Counter::Energy(_) | Counter::UncoreClock, _) => Some(&topology.dies),
            _ => None,
        }
    }
}

/// Only x86 has known models.
#[cfg(not(target_arch = "x86_64"))]
impl Model {
    pub fn here() -> Self {
        Self::default()
    }

    pub fn of(_: Chip) -> Self {
        Self::default()
    }
}
