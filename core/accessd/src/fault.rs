//! Why a counter, or a client, is refused.

/// Why one counter gives no count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{}", self.refusal())]
pub enum Fault {
    NoModule,
    NoPrivilege,
    Lockdown,
    WritesOff,
    UnknownModel,
    NoSuchCounter,
    Forbidden,
    OutsideCpuset,
    NotWholeSocket,
    NoSharedAccess,
    Owned,
    Busy,
    Unreadable,
    Dead,
    Disturbed,
    MayHaveWrapped,
}

impl Fault {
    /// A fault's position is its number in the protocol.
    pub(crate) const ALL: [Self; 16] = [
        Self::NoModule,
        Self::NoPrivilege,
        Self::Lockdown,
        Self::WritesOff,
        Self::UnknownModel,
        Self::NoSuchCounter,
        Self::Forbidden,
        Self::OutsideCpuset,
        Self::NotWholeSocket,
        Self::NoSharedAccess,
        Self::Owned,
        Self::Busy,
        Self::Unreadable,
        Self::Dead,
        Self::Disturbed,
        Self::MayHaveWrapped,
    ];

    pub fn refusal(self) -> Refusal {
        const USE_PERF: &str = "count through perf_event";
        let (reason, remedy) = match self {
            Self::NoModule => {
                ("the kernel's msr module is not loaded", "an administrator can run: modprobe msr")
            }
            Self::NoPrivilege => (
                "opening /dev/cpu/N/msr needs root with CAP_SYS_RAWIO",
                "go through perfrig-accessd (-M 1), which must have both",
            ),
            Self::Lockdown => (
                "kernel lockdown forbids writing registers",
                "count through perf_event, or boot without lockdown and Secure Boot",
            ),
            Self::WritesOff => (
                "the msr module has allow_writes=off",
                "an administrator can run: echo on > /sys/module/msr/parameters/allow_writes",
            ),
            Self::UnknownModel => ("there is no allow-list for this processor model", USE_PERF),
            Self::NoSuchCounter => (
                "the processor does not show this counter, as is usual in a virtual machine, and for \
                 PMC3 on Skylake",
                USE_PERF,
            ),
            Self::Forbidden => ("the allow-list does not admit this setting", USE_PERF),
            Self::OutsideCpuset => {
                ("the CPU is outside your cpuset", "measure the CPUs of your own job")
            }
            Self::NotWholeSocket => (
                "the site gives a shared counter only to a job that has all CPUs that share it",
                "allocate the whole socket",
            ),
            Self::NoSharedAccess => ("the site gives nobody energy or socket-wide counters", ""),
            Self::Owned => (
                "another measurement owns the counter",
                "count one group at a time on a CPU, and give each rank CPUs of its own",
            ),
            Self::Busy => (
                "the counter is in use by the NMI watchdog, perf or another tool",
                "-f takes it over, and sysctl kernel.nmi_watchdog=0 frees the watchdog's",
            ),
            Self::Unreadable => ("the processor refuses the register, or is offline (EIO)", ""),
            Self::Dead => ("the register does not count, as is usual in a virtual machine", ""),
            Self::Disturbed => (
                "something else reprogrammed the counter during the measurement",
                "run no other counting tool at the same time",
            ),
            Self::MayHaveWrapped => (
                "the counter was not read for over a minute, so it may have wrapped",
                "do not suspend the process that reads it",
            ),
        };
        Refusal::new(reason, remedy)
    }
}

/// Why nothing can be counted, and what would help.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}{}{remedy}", if remedy.is_empty() { "" } else { "; " })]
pub struct Refusal {
    pub reason: String,
    pub remedy: String,
}

impl Refusal {
    pub fn new(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { reason: reason.into(), remedy: remedy.into() }
    }
}
