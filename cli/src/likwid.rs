//! The flags and the output that the commands which take LIKWID's place share.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfrig_counters::views::{Form, Sink, Written};
use perfrig_machine::cpu_list::Domains;
use perfrig_machine::{OwnCpus, cpus};
use perfrig_settings::Assignment;

use crate::builtins::REGISTER_BACKEND;
use crate::output::{self, Failure, Format, usage};
use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Machine {
    /// Read the node's /sys and /proc under this directory
    #[arg(long, value_name = "DIR", env = "PERFRIG_SYSROOT", default_value = "/")]
    pub sysroot: PathBuf,

    /// Accepted for LIKWID's sake
    #[arg(short = 'V', long, hide = true)]
    verbose: Option<u8>,
}

#[derive(clap::Args)]
pub struct AccessFlags {
    /// Count through registers: 0 directly, as root, and 1 through perfrig-accessd
    #[arg(short = 'M', value_name = "MODE", value_parser = ["0", "1"])]
    mode: Option<String>,

    /// With registers, take counters that the kernel or another tool uses
    #[arg(short, long)]
    force: bool,

    /// Accepted for LIKWID's sake
    #[arg(short = 'V', long, hide = true)]
    verbose: Option<u8>,
}

impl AccessFlags {
    /// Chooses the backend, and gives the values of its options.
    pub fn apply(&self, setup: &mut Setup) -> Vec<Assignment> {
        let assign = |flag: &str, option: &str, value: &str| Assignment {
            plugin: REGISTER_BACKEND.into(),
            option: option.into(),
            value: value.into(),
            origin: flag.into(),
            plugin_may_be_absent: false,
        };
        // Other processors have no such registers, and LIKWID ignores the flag there too.
        let mode = self.mode.as_deref().filter(|_| cfg!(target_arch = "x86_64"));
        if mode.is_some() {
            setup.backend = Some(REGISTER_BACKEND.into());
        }
        let way = if mode == Some("0") { "direct" } else { "daemon" };
        let access = mode.map(|_| assign("-M", "access", way));
        access.into_iter().chain(self.force.then(|| assign("-f", "force", "true"))).collect()
    }
}

/// perfrig itself has failed, before the program ran.
pub fn failed(message: impl ToString) -> Failure {
    Failure::new(125, message)
}

pub fn sink(format: Format) -> Sink {
    let form = if matches!(format, Format::Json) { Form::Json } else { Form::Text };
    Sink::new(form, Box::new(io::stdout()), Box::new(io::stderr()))
}

/// Gives the program's status, unless that would pass results that are not written for a success.
pub fn conclude(Written { notes, error }: Written, status: u8) -> u8 {
    notes.iter().chain(&error).for_each(|note| output::error(note));
    if status == 0 && error.is_some() { perfrig_host::Error::INCOMPLETE } else { status }
}

/// `flag` is for messages.
pub fn expand(sysroot: &Path, flag: &str, expression: &str) -> Result<Vec<u32>, Failure> {
    let OwnCpus { topology, usable } = OwnCpus::read(sysroot).map_err(failed)?;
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
    let seconds = perfrig_settings::parse_seconds(text).filter(|time| (1e-5..=1e7).contains(time));
    seconds.map(Duration::from_secs_f64).ok_or("write a time from 10us, such as 300ms or 2s".into())
}

/// LIKWID takes it as hexadecimal, with or without `0x`.
pub fn parse_mask(text: &str) -> Result<u64, &'static str> {
    let digits = text.trim_start_matches("0x").trim_start_matches("0X");
    u64::from_str_radix(digits, 16).map_err(|_| "write a hexadecimal mask of 64 bits, such as 0x1")
}
