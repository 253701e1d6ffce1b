//! The kernel's `/dev/cpu/N/msr`, in which a register's address is the offset.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use perfrig_machine::{entries, read_line};

use crate::{Fault, Registers};

/// A device is opened when it is first used, so the module may be loaded late.
pub struct Devices {
    sysroot: PathBuf,
    files: BTreeMap<u32, File>,
}

fn has_module(sysroot: &Path) -> bool {
    entries(sysroot.join("dev/cpu")).iter().any(|(_, cpu)| cpu.join("msr").exists())
}

/// Only root can see this.
fn are_writes_off(sysroot: &Path) -> bool {
    read_line(sysroot.join("sys/module/msr/parameters/allow_writes"))
        .is_some_and(|state| state == "off")
}

/// What files show to be in the way. It touches no register.
pub fn obstacle(sysroot: &Path) -> Option<Fault> {
    let lockdown = read_line(sysroot.join("sys/kernel/security/lockdown"));
    if !has_module(sysroot) {
        Some(Fault::NoModule)
    } else if lockdown.is_some_and(|levels| !levels.contains("[none]")) {
        Some(Fault::Lockdown)
    } else {
        are_writes_off(sysroot).then_some(Fault::WritesOff)
    }
}

impl Devices {
    pub fn new(sysroot: &Path) -> Self {
        Self { sysroot: sysroot.into(), files: BTreeMap::new() }
    }

    fn file(&mut self, cpu: u32) -> Result<&File, Fault> {
        let vacant = match self.files.entry(cpu) {
            Entry::Occupied(file) => return Ok(file.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        let path = self.sysroot.join(format!("dev/cpu/{cpu}/msr"));
        match File::options().read(true).write(true).open(path) {
            Ok(file) => Ok(vacant.insert(file)),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(Fault::NoPrivilege),
            Err(_) if !has_module(&self.sysroot) => Err(Fault::NoModule),
            Err(_) => Err(Fault::Unreadable),
        }
    }
}

impl Registers for Devices {
    fn read(&mut self, cpu: u32, address: u32) -> Result<u64, Fault> {
        let mut bytes = [0; 8];
        self.file(cpu)?.read_exact_at(&mut bytes, address.into()).map_err(|_| Fault::Unreadable)?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn write(&mut self, cpu: u32, address: u32, value: u64) -> Result<(), Fault> {
        let written = self.file(cpu)?.write_all_at(&value.to_le_bytes(), address.into());
        // The driver has these two causes for EPERM.
        written.map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied if are_writes_off(&self.sysroot) => Fault::WritesOff,
            ErrorKind::PermissionDenied => Fault::Lockdown,
            _ => Fault::Unreadable,
        })
    }
}
