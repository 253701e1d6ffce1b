//! One client's use of one counter: taking it, adding up its steps, and giving it back.
//!
//! A count register is never zeroed. Each sample adds the difference from the last, modulo the
//! register's width, which is exact as long as less than one wrap lies between two samples.

use std::time::{Duration, Instant};

use crate::Fault;
use crate::allow_list::{CheckedRegisters, Field, Registers, Saved};
use crate::model::{CounterLayout, Unit};
use crate::protocol::{Counter, CounterSpec, Domain, Total};

/// The quickest wraps take 65 s (2^32 units of 2^-16 J at 1 kW) and 512 s (2^48 at `FASTEST`).
const LONGEST_GAP: Duration = Duration::from_secs(60);
/// The finest unit of energy for which that holds.
const FINEST_UNIT: u8 = 16;
/// Events in a second: over 100 in each cycle at 5 GHz.
const FASTEST: u64 = 1 << 39;
/// A socket's clock and energy advance many times in this time.
const STANDSTILL: Duration = Duration::from_millis(100);

/// A register's value, and when it was read.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub value: u64,
    pub time: Instant,
}

pub(crate) struct Meter {
    pub spec: CounterSpec,
    /// The first of the CPUs that share the counter.
    pub home: u32,
    layout: CounterLayout,
    /// The field that makes it count, and the bits in it that show it to be in use.
    switch: Option<(Field, u64)>,
    /// What taking it has changed, in the order in which that is put back.
    saved: Vec<Saved>,
    /// Set while it counts.
    last: Option<Sample>,
    ticks: u128,
    time: Duration,
}

impl Meter {
    pub fn new(spec: CounterSpec, home: u32, layout: CounterLayout) -> Result<Self, Fault> {
        let (switch, saved) = (layout.switch(spec.select)?, Vec::new());
        Ok(Self { spec, home, layout, switch, saved, last: None, ticks: 0, time: Duration::ZERO })
    }

    /// The field that taking it sets. A counter without one needs no owner.
    pub fn setting(&self) -> Option<Field> {
        self.switch.map(|(field, _)| field)
    }

    pub fn is_taken(&self) -> bool {
        !self.saved.is_empty()
    }

    pub fn is_counting(&self) -> bool {
        self.last.is_some()
    }

    /// Makes it count, and says whether it was taken from another tool. Call `give_back` even if
    /// this fails.
    pub fn take(
        &mut self,
        registers: &mut CheckedRegisters<impl Registers>,
        force: bool,
    ) -> Result<bool, Fault> {
        let cpu = self.spec.cpu;
        if let Unit::EnergyIn(address) = self.layout.unit {
            let exponent = (registers.read(cpu, address)? >> 8 & 0x1f) as u8;
            if !(1..=FINEST_UNIT).contains(&exponent) {
                return Err(Fault::Dead);
            }
            self.layout.unit = Unit::Energy(exponent);
        }
        let mut was_busy = false;
        if let Some((field, in_use)) = self.switch {
            was_busy = registers.read(cpu, field.address)? & in_use != 0;
            if was_busy && !force {
                return Err(Fault::Busy);
            }
            // The watchdog's count is its time to the next interrupt.
            let has_count = was_busy && self.spec.counter != Counter::UncoreClock;
            let count =
                has_count.then(|| registers.save_count(cpu, self.layout.count)).transpose()?;
            let control = registers.set(cpu, field)?;
            self.saved.extend(count.into_iter().chain([control]));
            self.saved
                .extend(self.layout.needs.map(|needed| registers.set(cpu, needed)).transpose()?);
        }
        // A hypervisor may swallow writes.
        if self.is_enabled(registers)? { Ok(was_busy) } else { Err(Fault::Dead) }
    }

    fn is_enabled(&self, registers: &mut CheckedRegisters<impl Registers>) -> Result<bool, Fault> {
        for field in self.setting().into_iter().chain(self.layout.needs) {
            if !registers.holds(self.spec.cpu, field)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Reads the count first, so that a change of the controls before that cannot be missed.
    pub fn read(&self, registers: &mut CheckedRegisters<impl Registers>) -> Result<u64, Fault> {
        let value = registers.read(self.spec.cpu, self.layout.count)? & self.width_mask();
        if self.is_enabled(registers)? { Ok(value) } else { Err(Fault::Disturbed) }
    }

    fn width_mask(&self) -> u64 {
        u64::MAX >> (64 - self.layout.width)
    }

    /// The first sample after `take` only marks the start.
    pub fn add(&mut self, sample: Sample) -> Result<(), Fault> {
        let Some(earlier) = self.last.replace(sample) else {
            // What has counted since the boot is not 0.
            return if self.switch.is_none() && sample.value == 0 {
                Err(Fault::Dead)
            } else {
                Ok(())
            };
        };
        let gap = sample.time.saturating_duration_since(earlier.time);
        if gap > LONGEST_GAP && self.layout.width < 64 {
            return Err(Fault::MayHaveWrapped);
        }
        let step = sample.value.wrapping_sub(earlier.value) & self.width_mask();
        // Another tool has zeroed it, which looks like most of a wrap.
        if step / FASTEST > gap.as_secs() {
            return Err(Fault::Disturbed);
        }
        (self.ticks, self.time) = (self.ticks + u128::from(step), self.time + gap);
        Ok(())
    }

    /// Puts back what `take` has changed, unless the counter has been reprogrammed since: then
    /// it is someone else's.
    pub fn give_back(
        &mut self,
        registers: &mut CheckedRegisters<impl Registers>,
    ) -> Result<(), Fault> {
        let saved = std::mem::take(&mut self.saved);
        self.last = None;
        match self.setting() {
            Some(field) if !saved.is_empty() && registers.holds(self.spec.cpu, field)? => {
                // All are tried, whichever fails.
                let results: Vec<_> =
                    saved.into_iter().map(|field| registers.restore(field)).collect();
                results.into_iter().collect()
            }
            _ => Ok(()),
        }
    }

    pub fn total(&self) -> Result<Total, Fault> {
        let never_rests =
            matches!(self.spec.counter, Counter::UncoreClock | Counter::Energy(Domain::Package));
        if never_rests && self.ticks == 0 && self.time > STANDSTILL {
            return Err(Fault::Dead);
        }
        let count = match self.layout.unit {
            Unit::Energy(exponent) => (self.ticks * 1_000_000) >> exponent,
            _ => self.ticks,
        };
        Ok(Total { count: count.try_into().map_err(|_| Fault::MayHaveWrapped)?, time: self.time })
    }
}
