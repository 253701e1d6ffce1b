//! What a loop is measured against: this CPU's vectors and caches.

use perfrig_machine::{cpus, entries, read_line};

pub const NATIVE_FLAG: &str =
    if cfg!(target_arch = "x86_64") { "-march=native" } else { "-mcpu=native" };

/// What any process holds that is none of its data.
const BASE_BYTES: f64 = 4.0 * perfrig_machine::MIB;

pub fn vector_bits() -> u32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        return if is_x86_feature_detected!("avx512f") { 512 } else { 256 };
    }
    // The file exists only with SVE.
    let bytes = read_line("/proc/sys/abi/sve_default_vector_length");
    bytes.and_then(|text| text.parse::<u32>().ok()?.checked_mul(8)).unwrap_or(128)
}

/// The most memory that a process can have and still work out of a cache, in bytes.
pub struct Caches {
    pub near: f64,
    pub last: f64,
}

impl Caches {
    /// For a process with so many threads. A rank of MPI has only their part of a shared cache.
    pub fn new(threads: f64, is_rank: bool) -> Self {
        let cache = |(_, path): (String, std::path::PathBuf)| {
            let number =
                |file| read_line(path.join(file))?.trim_end_matches('K').parse::<u32>().ok();
            let users = cpus::parse(&read_line(path.join("shared_cpu_list"))?)?.len();
            Some((number("level")?, 1024.0 * f64::from(number("size")?), users.max(1) as f64))
        };
        let all = entries("/sys/devices/system/cpu/cpu0/cache").into_iter().filter_map(cache);
        let mut caches = Self { near: BASE_BYTES, last: BASE_BYTES };
        for (level, bytes, users) in all {
            let part = (threads / users).max(if is_rank { 0.0 } else { 1.0 });
            // Half of it, since others use it too and it does not fill evenly.
            let room = BASE_BYTES + 0.5 * part * bytes;
            caches.near = if level == 2 { room } else { caches.near };
            caches.last = caches.last.max(room);
        }
        caches
    }
}
