//! One process's resident memory, by kind. All amounts are in KiB.

use perfrig_machine::process::number_field;
use perfrig_machine::read_line;

/// What `/proc/PID/status` says, which is cheap to read but counts shared pages in full.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub anonymous: u64,
    /// Mapped files, which the kernel can drop and read again.
    pub files: u64,
    /// Shared memory, and mapped files of a tmpfs.
    pub shared: u64,
    /// The call paths that perfrig keeps in the process. They are in none of the above.
    pub call_paths: u64,
    /// The kernel's peak of all four together.
    pub peak: u64,
}

/// What the process holds when each page is divided among those that map it.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub files: u64,
    held: u64,
    anonymous_then: u64,
}

impl Footprint {
    /// `call_paths` is how much of them there is in all processes.
    pub fn read(thread: u32, call_paths: u64) -> Option<Self> {
        let status = read_line(format!("/proc/{thread}/status"))?;
        let field = |name| number_field(&status, name);
        let shared = field("RssShmem")?;
        Some(Self {
            anonymous: field("RssAnon")?,
            files: field("RssFile")?,
            shared: shared.saturating_sub(call_paths),
            call_paths: shared.min(call_paths),
            peak: field("VmHWM")?,
        })
    }

    pub fn resident(&self) -> u64 {
        self.anonymous + self.mapped()
    }

    /// What any other process can come to map too.
    pub fn mapped(&self) -> u64 {
        self.files + self.shared
    }

    /// The kernel walks the page tables for this, which takes milliseconds for each GiB.
    pub fn measure_share(&self, thread: u32) -> Option<Share> {
        let rollup = read_line(format!("/proc/{thread}/smaps_rollup"))?;
        let all = number_field(&rollup, "Pss")?.saturating_sub(self.call_paths);
        // Kernels before 5.3 do not tell the kinds apart.
        let files = number_field(&rollup, "Pss_File").unwrap_or(self.files).min(all);
        let anonymous_then = number_field(&rollup, "Anonymous")?;
        Some(Share { files, held: all - files, anonymous_then })
    }
}

impl Share {
    /// What the kernel cannot drop. Anonymous pages that came since are the process's own.
    pub fn held(&self, now: &Footprint) -> u64 {
        let held = (self.held + now.anonymous).saturating_sub(self.anonymous_then);
        held.min(now.anonymous + now.shared)
    }
}
