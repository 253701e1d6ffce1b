//! The rate of the time-stamp counter, at which x86 reference cycles tick.

/// Measured once, against the kernel's clock.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
pub fn time_stamp_hz() -> Option<f64> {
    use rustix::time::{ClockId, clock_gettime};

    static RATE: std::sync::OnceLock<f64> = std::sync::OnceLock::new();
    // SAFETY: every x86-64 processor has the instruction.
    let ticks = || unsafe { std::arch::x86_64::_rdtsc() };
    // The quickest of several readings is one that nothing has interrupted.
    let moment = || {
        let reading = |_| {
            let (before, time, after) = (ticks(), clock_gettime(ClockId::MonotonicRaw), ticks());
            let width = after.wrapping_sub(before);
            (width, before.wrapping_add(width / 2), time.tv_sec * 1_000_000_000 + time.tv_nsec)
        };
        (0..16).map(reading).min().unwrap_or_default()
    };
    let rate = *RATE.get_or_init(|| {
        let first = moment();
        std::thread::sleep(std::time::Duration::from_micros(200));
        let last = moment();
        last.1.wrapping_sub(first.1) as f64 * 1e9 / (last.2 - first.2) as f64
    });
    (1e8..2e10).contains(&rate).then(|| (rate / 1e5).round() * 1e5)
}

#[cfg(not(target_arch = "x86_64"))]
pub fn time_stamp_hz() -> Option<f64> {
    None
}
