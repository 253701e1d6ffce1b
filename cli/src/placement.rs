//! What `counters`, `pin` and `power` share: the machine's files, CPU lists and times.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfrig_machine::cpu_list::Domains;
use perfrig_machine::cpus;
use perfrig_machine::topology::{Topology, online};

use crate::output::{self, Failure};

#[derive(clap::Args)]
pub struct Machine {
    /// Read the node's /sys and /proc under this directory
    #[arg(long, value_name = "DIR", env = "PERFRIG_SYSROOT", default_value = "/")]
    pub sysroot: PathBuf,

    /// Accepted for LIKWID's sake
    #[arg(short = 'V', long, hide = true)]
    verbose: Option<u8>,
}

pub fn usage(message: impl Into<String>) -> Failure {
    Failure { message: message.into(), status: 2 }
}

/// perfrig itself has failed, before the program ran.
pub fn failed(message: impl ToString) -> Failure {
    Failure { message: message.to_string(), status: 125 }
}

/// The program's status, unless that would pass results that are not written for a success.
pub fn final_status(of_program: u8, is_unwritten: bool) -> u8 {
    if of_program == 0 && is_unwritten { perfrig_host::Error::INCOMPLETE } else { of_program }
}

pub fn topology(sysroot: &Path) -> Result<Topology, Failure> {
    Topology::read(sysroot).map_err(failed)
}

/// The CPUs that this process may use. This machine's affinity says nothing about another's files.
pub fn usable(sysroot: &Path) -> Result<BTreeSet<u32>, Failure> {
    let is_bound = sysroot == Path::new("/")
        && std::env::var_os("LIKWID_IGNORE_CPUSET").is_none_or(|it| it == "0");
    cpus::allowed(0).filter(|_| is_bound).map_or_else(|| online(sysroot).map_err(failed), Ok)
}

/// `flag` is for messages.
pub fn expand(sysroot: &Path, flag: &str, expression: &str) -> Result<Vec<u32>, Failure> {
    let (topology, usable) = (topology(sysroot)?, usable(sysroot)?);
    let cpus = Domains::new(&topology, &usable).expand(expression);
    let cpus = cpus.map_err(|why| usage(format!("{flag}: {why}")))?;
    let chosen = cpus.iter().copied().collect();
    if cpus::parse(expression).is_some_and(|literal| literal != chosen) {
        let [usable, chosen] = [&usable, &chosen].map(cpus::format);
        output::error(&format!("{flag} counts within your CPUs, {usable}, so it means {chosen}"));
    }
    Ok(cpus)
}

/// Reads a time such as `300ms`.
pub fn parse_time(text: &str) -> Result<Duration, String> {
    let seconds = perfrig_settings::parse_seconds(text).filter(|it| (1e-5..=1e7).contains(it));
    seconds.map(Duration::from_secs_f64).ok_or("write a time from 10us, such as 300ms or 2s".into())
}

/// LIKWID takes it as hexadecimal, with or without `0x`.
pub fn parse_mask(text: &str) -> Result<u64, &'static str> {
    let digits = text.trim_start_matches("0x").trim_start_matches("0X");
    u64::from_str_radix(digits, 16).map_err(|_| "write a hexadecimal mask of 64 bits, such as 0x1")
}
