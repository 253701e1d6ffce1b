//! The known processors, and the allow-list of each. Nothing here comes from a file.

use x86::cpuid::{CpuId, native_cpuid::cpuid_count};
use x86::msr::*;

use crate::allow_list::Field;
use crate::model::{Chip, Control, CounterLayout, ENABLE, Model, Unit, Vendor};
use crate::protocol::{Counter, Domain, KERNEL, USER};

// The registers that the x86 crate lacks.
const PLATFORM_ENERGY_STATUS: u32 = 0x64d;
const UNCORE_CLOCK_CONTROL: u32 = 0x703;
const UNCORE_CLOCK_COUNT: u32 = 0x704;
const AMD_INSTRUCTIONS: u32 = 0xc000_00e9;
const AMD_GLOBAL_CONTROL: u32 = 0xc000_0301;
const AMD_HARDWARE_CONFIGURATION: u32 = 0xc001_0015;
const AMD_SELECT0: u32 = 0xc001_0200;
const AMD_COUNT0: u32 = 0xc001_0201;
const AMD_ENERGY_UNIT: u32 = 0xc001_0299;
const AMD_CORE_ENERGY: u32 = 0xc001_029a;
const AMD_PACKAGE_ENERGY: u32 = 0xc001_029b;

const EVENT_AND_MASK: u64 = 0xffff;
const EDGE: u64 = 1 << 18;
const INVERT: u64 = 1 << 23;
const THRESHOLD: u64 = 0xff << 24;
/// Not the interrupt (20), the pin (19) or any-thread (21), which would show a sibling's work.
const INTEL_SELECT: u64 = EVENT_AND_MASK | USER | KERNEL | EDGE | ENABLE | INVERT | THRESHOLD;
/// With the event's upper four bits. Not the interrupt, nor the choice of host or guest.
const AMD_SELECT: u64 = INTEL_SELECT | 0xf << 32;
/// Kernel and user mode. Not any-thread (2) or the interrupt (3).
const FIXED_MODES: u64 = 0b0011;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// It has the uncore clock in MSRs 0x703 and 0x704, and a fixed unit for memory.
    EarlierServer,
    /// It has a fixed unit for the platform.
    LaterServer,
    Desktop,
    Zen,
}

fn describe(chip: Chip) -> Option<Model> {
    // The most general and fixed counters that are used, whatever CPUID claims.
    let (name, kind, general, fixed) = match (chip.vendor, chip.family, chip.model) {
        (Vendor::Intel, 6, 79) => ("Broadwell-EP", Kind::EarlierServer, 4, 3),
        (Vendor::Intel, 6, 85) => ("Skylake-SP or Cascade Lake", Kind::EarlierServer, 4, 3),
        (Vendor::Intel, 6, 106 | 108) => ("Ice Lake-SP", Kind::EarlierServer, 8, 4),
        (Vendor::Intel, 6, 125 | 126 | 167) => ("Ice Lake or Rocket Lake", Kind::Desktop, 8, 4),
        (Vendor::Intel, 6, 143) => ("Sapphire Rapids", Kind::LaterServer, 8, 4),
        (Vendor::Intel, 6, 207) => ("Emerald Rapids", Kind::LaterServer, 8, 4),
        (Vendor::Intel, 6, 173 | 174) => ("Granite Rapids", Kind::LaterServer, 8, 4),
        (Vendor::Amd, 23, 48..) => ("Zen 2", Kind::Zen, 6, 1),
        (Vendor::Amd, 25, ..=175) => ("Zen 3 or 4", Kind::Zen, 6, 1),
        (Vendor::Amd, 26, ..=79 | 96..=127) => ("Zen 5", Kind::Zen, 6, 1),
        _ => return None,
    };
    let chip = Chip { general: chip.general.min(general), fixed: chip.fixed.min(fixed), ..chip };
    let mut model = Model { known: Some((name, chip.vendor)), ..Model::default() };
    model.add(Counter::Aperf, free_running(IA32_APERF, 64, Unit::Events));
    model.add(Counter::Mperf, free_running(IA32_MPERF, 64, Unit::Events));
    match kind {
        Kind::Zen => amd(&mut model, chip),
        _ => intel(&mut model, chip, kind),
    }
    Some(model)
}

fn free_running(count: u32, width: u8, unit: Unit) -> CounterLayout {
    CounterLayout { count, width, unit, control: Control::None, needs: None }
}

fn programmed(count: u32, width: u8, control: Control, needs: Option<Field>) -> CounterLayout {
    CounterLayout { count, width, unit: Unit::Events, control, needs }
}

fn bit(address: u32, position: u8) -> Field {
    Field { address, mask: 1 << position, value: 1 << position }
}

impl Model {
    pub fn here() -> Self {
        this_chip().map(Self::of).unwrap_or_default()
    }

    pub fn of(chip: Chip) -> Self {
        describe(chip).unwrap_or_default()
    }

    /// Admits reading the counter's registers, and putting back the count of one with a control.
    fn add(&mut self, counter: Counter, layout: CounterLayout) {
        self.allowed.readable.insert(layout.count);
        self.allowed.readable.extend(layout.needs.map(|field| field.address));
        if let Unit::EnergyIn(address) = layout.unit {
            self.allowed.readable.insert(address);
        }
        if matches!(layout.control, Control::Select(_) | Control::Nibble { .. }) {
            self.allowed.restorable.insert(layout.count);
        }
        self.layouts.insert(counter, layout);
    }

    fn admit_writing(&mut self, address: u32, bits: u64) {
        self.allowed.readable.insert(address);
        *self.allowed.writable.entry(address).or_default() |= bits;
    }
}

fn intel(model: &mut Model, chip: Chip, kind: Kind) {
    for number in 0..chip.general {
        let [select, count] = [IA32_PERFEVTSEL0, IA32_PMC0].map(|first| first + u32::from(number));
        let global = bit(IA32_PERF_GLOBAL_CTRL, number);
        let layout = programmed(count, chip.width, Control::Select(select), Some(global));
        model.add(Counter::General(number), layout);
        model.admit_writing(select, INTEL_SELECT);
        model.admit_writing(IA32_PERF_GLOBAL_CTRL, global.mask);
    }
    for position in 0..chip.fixed {
        let control = Control::Nibble { address: IA32_FIXED_CTR_CTRL, position };
        let global = bit(IA32_PERF_GLOBAL_CTRL, 32 + position);
        let count = IA32_FIXED_CTR0 + u32::from(position);
        model.add(Counter::Fixed(position), programmed(count, chip.width, control, Some(global)));
        model.admit_writing(IA32_FIXED_CTR_CTRL, FIXED_MODES << (4 * position));
        model.admit_writing(IA32_PERF_GLOBAL_CTRL, global.mask);
    }
    if kind == Kind::EarlierServer {
        let control = Control::Enable(UNCORE_CLOCK_CONTROL);
        model.add(Counter::UncoreClock, programmed(UNCORE_CLOCK_COUNT, 48, control, None));
        model.admit_writing(UNCORE_CLOCK_CONTROL, ENABLE);
    }
    let stated = Unit::EnergyIn(MSR_RAPL_POWER_UNIT);
    let mut energy =
        |domain, count, unit| model.add(Counter::Energy(domain), free_running(count, 32, unit));
    energy(Domain::Package, MSR_PKG_ENERGY_STATUS, stated);
    energy(Domain::AllCores, MSR_PP0_ENERGY_STATUS, stated);
    match kind {
        Kind::EarlierServer => energy(Domain::Memory, MSR_DRAM_ENERGY_STATUS, Unit::Energy(16)),
        Kind::LaterServer => {
            energy(Domain::Memory, MSR_DRAM_ENERGY_STATUS, stated);
            energy(Domain::Platform, PLATFORM_ENERGY_STATUS, Unit::Energy(0));
        }
        _ => {
            energy(Domain::Memory, MSR_DRAM_ENERGY_STATUS, stated);
            energy(Domain::Graphics, MSR_PP1_ENERGY_STATUS, stated);
            energy(Domain::Platform, PLATFORM_ENERGY_STATUS, stated);
        }
    }
}

fn amd(model: &mut Model, chip: Chip) {
    for number in 0..chip.general {
        let [select, count] = [AMD_SELECT0, AMD_COUNT0].map(|first| first + 2 * u32::from(number));
        let global = chip.has_global_enable.then(|| bit(AMD_GLOBAL_CONTROL, number));
        let layout = programmed(count, chip.width, Control::Select(select), global);
        model.add(Counter::General(number), layout);
        model.admit_writing(select, AMD_SELECT);
        global.inspect(|global| model.admit_writing(AMD_GLOBAL_CONTROL, global.mask));
    }
    if chip.fixed > 0 {
        // Linux sets this bit. Its register controls much else, so it is only read here.
        let needs = Some(bit(AMD_HARDWARE_CONFIGURATION, 30));
        let layout = CounterLayout { needs, ..free_running(AMD_INSTRUCTIONS, 48, Unit::Events) };
        model.add(Counter::Fixed(0), layout);
    }
    for (domain, count) in
        [(Domain::Package, AMD_PACKAGE_ENERGY), (Domain::OneCore, AMD_CORE_ENERGY)]
    {
        model
            .add(Counter::Energy(domain), free_running(count, 32, Unit::EnergyIn(AMD_ENERGY_UNIT)));
    }
}

fn this_chip() -> Option<Chip> {
    let cpuid = CpuId::new();
    let vendor = match cpuid.get_vendor_info()?.as_str() {
        "GenuineIntel" => Vendor::Intel,
        "AuthenticAMD" => Vendor::Amd,
        _ => return None,
    };
    let features = cpuid.get_feature_info()?;
    let (family, model) = (features.family_id(), features.model_id());
    let mut chip =
        Chip { vendor, family, model, general: 0, fixed: 0, width: 48, has_global_enable: false };
    if vendor == Vendor::Amd {
        let has_leaf = |leaf| cpuid_count(0x8000_0000, 0).eax >= leaf;
        let is_six = cpuid.get_extended_processor_and_feature_identifiers()?;
        chip.general = if is_six.has_perf_cntr_extensions() { 6 } else { 0 };
        chip.fixed = (has_leaf(0x8000_0008) && cpuid_count(0x8000_0008, 0).ebx & 2 != 0).into();
        chip.has_global_enable = has_leaf(0x8000_0022) && cpuid_count(0x8000_0022, 0).eax & 1 != 0;
    } else if let Some(pmu) =
        cpuid.get_performance_monitoring_info().filter(|pmu| pmu.version_id() >= 2)
    {
        (chip.general, chip.fixed) = (pmu.number_of_counters(), pmu.fixed_function_counters());
        chip.width = pmu.counter_bit_width().min(pmu.fixed_function_counters_bit_width());
        chip.has_global_enable = true;
        // Some Skylake microcode uses the fourth counter for transactional memory.
        let [force_abort, always_abort] = [13, 11].map(|bit| cpuid_count(7, 0).edx >> bit & 1 == 1);
        if force_abort && !always_abort {
            chip.general = chip.general.min(3);
        }
        // A narrower counter could wrap between two polls.
        if !(48..=64).contains(&chip.width) {
            (chip.general, chip.fixed) = (0, 0);
        }
    }
    Some(chip)
}
