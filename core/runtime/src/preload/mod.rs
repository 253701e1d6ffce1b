//! The libraries for markers and pinning that perfrig carries, and loads into a program.

mod markers;
mod relay;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

pub use markers::{Marked, Markers, Region};
use perfrig_sdk::OsText;
pub use relay::Question;
use rustix::fs::{MemfdFlags, memfd_create};

static MARKERS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/markers.so"));
static PIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/pin.so"));

/// What is added to a program's environment. It must outlive the program.
#[derive(Default)]
pub struct Preload {
    libraries: Vec<File>,
    pub variables: BTreeMap<String, OsText>,
}

fn anonymous_file() -> io::Result<File> {
    Ok(memfd_create("perfrig", MemfdFlags::CLOEXEC)?.into())
}

/// By this path the program reaches a file of perfrig's without inheriting it.
fn link(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

impl Preload {
    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.insert(name.into(), value.into().into());
    }

    /// Puts `value` before what the user has set.
    fn prepend(&mut self, name: &str, value: String) {
        let mut value = OsString::from(value);
        if let Some(users) = std::env::var_os(name).filter(|it| !it.is_empty()) {
            value.extend([":".into(), users]);
        }
        self.set(name, value);
    }

    fn load(&mut self, library: &[u8]) -> io::Result<()> {
        let mut file = anonymous_file()?;
        file.write_all(library)?;
        self.libraries.push(file);
        self.prepend("LD_PRELOAD", self.libraries.iter().map(link).collect::<Vec<_>>().join(":"));
        // AddressSanitizer would refuse to start behind another library.
        self.prepend("ASAN_OPTIONS", "verify_asan_link_order=0".into());
        Ok(())
    }

    /// Gives each thread the next of `cpus`. Bit `n` of `skip` leaves out the `n`th new thread.
    pub fn pin(&mut self, cpus: &[u32], skip: u64) -> io::Result<()> {
        self.set("PERFRIG_PIN", cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(","));
        self.set("PERFRIG_PIN_SKIP", format!("{skip:x}"));
        self.set("KMP_AFFINITY", "disabled");
        if std::env::var_os("OMP_NUM_THREADS").is_none() {
            self.set("OMP_NUM_THREADS", cpus.len().to_string());
        }
        self.load(PIN)
    }

    /// Has the program's marked regions counted into `markers`.
    pub fn mark(&mut self, markers: &Markers) -> io::Result<()> {
        self.set("PERFRIG_MARKERS", link(&markers.memory));
        self.load(MARKERS)
    }
}
