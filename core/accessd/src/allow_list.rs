//! The only way to a register. It checks each access against the model's allow-list.

use std::collections::{BTreeMap, BTreeSet};

use crate::Fault;

/// The registers of all CPUs.
pub trait Registers {
    fn read(&mut self, cpu: u32, address: u32) -> Result<u64, Fault>;
    fn write(&mut self, cpu: u32, address: u32, value: u64) -> Result<(), Fault>;
}

#[derive(Clone, Debug, Default)]
pub(crate) struct AllowList {
    pub readable: BTreeSet<u32>,
    /// Control registers, each with the bits that a write may turn on.
    pub writable: BTreeMap<u32, u64>,
    /// Count registers. They are only ever written with a value that they had.
    pub restorable: BTreeSet<u32>,
}

/// Some bits of a register, and their value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    pub address: u32,
    pub mask: u64,
    pub value: u64,
}

/// What a field was before. Only this module makes one, so no request can choose its value.
#[derive(Debug)]
pub(crate) struct Saved {
    cpu: u32,
    field: Field,
}

impl AllowList {
    pub fn admits(&self, Field { address, mask, value }: Field) -> bool {
        self.writable.get(&address).is_some_and(|allowed| value & !(allowed & mask) == 0)
    }
}

pub(crate) struct CheckedRegisters<R> {
    allowed: AllowList,
    registers: R,
}

impl<R: Registers> CheckedRegisters<R> {
    pub fn new(allowed: AllowList, registers: R) -> Self {
        Self { allowed, registers }
    }

    pub fn read(&mut self, cpu: u32, address: u32) -> Result<u64, Fault> {
        if !self.allowed.readable.contains(&address) {
            return Err(Fault::Forbidden);
        }
        self.registers.read(cpu, address)
    }

    pub fn holds(&mut self, cpu: u32, field: Field) -> Result<bool, Fault> {
        Ok(self.read(cpu, field.address)? & field.mask == field.value)
    }

    /// Sets a field, and leaves the register's other bits as they are.
    pub fn set(&mut self, cpu: u32, field: Field) -> Result<Saved, Fault> {
        if !self.allowed.admits(field) {
            return Err(Fault::Forbidden);
        }
        let value = self.replace(cpu, field)?;
        Ok(Saved { cpu, field: Field { value, ..field } })
    }

    pub fn save_count(&mut self, cpu: u32, address: u32) -> Result<Saved, Fault> {
        if !self.allowed.restorable.contains(&address) {
            return Err(Fault::Forbidden);
        }
        Ok(Saved { cpu, field: Field { address, mask: !0, value: self.read(cpu, address)? } })
    }

    pub fn restore(&mut self, Saved { cpu, field }: Saved) -> Result<(), Fault> {
        self.replace(cpu, field).map(drop)
    }

    /// Gives the field's earlier value.
    fn replace(&mut self, cpu: u32, Field { address, mask, value }: Field) -> Result<u64, Fault> {
        let before = self.read(cpu, address)?;
        if before & mask != value {
            self.registers.write(cpu, address, before & !mask | value)?;
        }
        Ok(before & mask)
    }
}
