use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use perf_event::Builder;
use rustix::io::{FdFlags, fcntl_setfd};

/// An event as `perf_event_open` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub pmu_type: u32,
    pub config: u64,
}

/// Where a program's events are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    UserOnly,
    UserAndKernel,
}

/// A count, and the nanoseconds for which it was wanted and for which it had a counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub count: u64,
    pub enabled: u64,
    pub running: u64,
}

/// An open counter.
pub struct Counter(perf_event::Counter);

impl Counter {
    /// Counts a held process and all its descendants, from its `exec` on.
    pub fn follow_program(encoding: Encoding, pid: u32, mode: Mode) -> io::Result<Self> {
        let mut builder = Builder::new().observe_pid(pid as i32);
        builder.inherit(true).enable_on_exec(true);
        Self::open(builder, encoding, mode)
    }

    /// Counts from now on, whatever runs. For an uncore PMU, `cpu` stands for its socket.
    pub fn on_cpu(encoding: Encoding, cpu: u32) -> io::Result<Self> {
        let mut builder = Builder::new().any_pid().one_cpu(cpu as usize);
        builder.enabled(true);
        Self::open(builder, encoding, Mode::UserAndKernel)
    }

    #[allow(unsafe_code)]
    fn open(mut builder: Builder, encoding: Encoding, mode: Mode) -> io::Result<Self> {
        builder.exclude_kernel(mode == Mode::UserOnly).exclude_hv(mode == Mode::UserOnly);
        builder.attrs_mut().type_ = encoding.pmu_type;
        builder.attrs_mut().config = encoding.config;
        let counter = builder.build()?;
        // SAFETY: `counter` owns the descriptor and outlives this borrow.
        let descriptor = unsafe { BorrowedFd::borrow_raw(counter.as_raw_fd()) };
        // The perf-event crate would let the measured program inherit it.
        fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
        Ok(Self(counter))
    }

    pub fn read(&mut self) -> io::Result<Reading> {
        let read = self.0.read_count_and_time()?;
        Ok(Reading { count: read.count, enabled: read.time_enabled, running: read.time_running })
    }
}
