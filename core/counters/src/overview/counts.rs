//! From the kernel's readings to counts and metrics that can be trusted.

use perfrig_sdk::{Count, Metric, Scope};

use super::events::{Class, Generic};
use crate::{Mode, Reading};

/// Joins the readings of one event, which has one for each kind of core.
pub fn count(generic: &Generic, mode: Mode, readings: &[Reading]) -> Count {
    let event = generic.describe();
    let total: u64 = readings.iter().map(|reading| reading.count).sum();
    let running: u64 = readings.iter().map(|reading| reading.running).sum();
    let enabled = readings.iter().map(|reading| reading.enabled).max().unwrap_or(0);
    if enabled == 0 {
        return Count::absent(&event, "the kernel did not count this program; it may be setuid");
    }
    if running == 0 {
        return Count::absent(&event, "no counter was free while the program ran");
    }
    // No program runs without branches or cache misses, but emulators accept them and count none.
    if generic.class == Class::Hardware && total == 0 {
        return Count::absent(&event, "the PMU accepted the event but never counted it");
    }
    let mut count = Count::new(&event, total);
    count.coverage = Some(running as f64 / enabled as f64).filter(|share| *share < 0.9995);
    if mode == Mode::UserOnly && generic.class != Class::Clock {
        count.caveat = Some("user mode only".into());
    }
    count
}

/// The ratios whose two counts exist.
pub fn metrics(counts: &[Count]) -> Vec<Metric> {
    let find = |name: &str| counts.iter().find(|count| count.event == name);
    let ratio = |&(name, top, bottom, factor, unit): &(&str, &str, &str, f64, &str)| {
        let (top, bottom) = (find(top)?, find(bottom)?);
        // Cycles in user mode over time in all modes would not be the clock rate.
        if top.caveat != bottom.caveat {
            return None;
        }
        let value = factor * top.value()? / bottom.value()?;
        let mut metric = Metric::new(name, value, unit, Scope::Task);
        let scaled = top.coverage.or(bottom.coverage).map(|_| "from scaled counts");
        let caveats: Vec<&str> = top.caveat.as_deref().into_iter().chain(scaled).collect();
        metric.caveat = Some(caveats.join("; ")).filter(|text| !text.is_empty());
        Some(metric)
    };
    [
        ("Instructions per cycle", "instructions", "cycles", 1.0, ""),
        ("Clock", "cycles", "task-clock", 1.0, "GHz"),
        ("Branch miss ratio", "branch-misses", "branches", 100.0, "%"),
        ("Cache miss ratio", "cache-misses", "cache-references", 100.0, "%"),
    ]
    .iter()
    .filter_map(ratio)
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::overview::events::GENERIC;

    fn counted(name: &str, mode: Mode, readings: &[(u64, u64, u64)]) -> Count {
        let reading = |&(count, enabled, running)| Reading { count, enabled, running };
        let generic = GENERIC.iter().find(|generic| generic.name == name).unwrap();
        count(generic, mode, &readings.iter().map(reading).collect::<Vec<_>>())
    }

    #[test]
    fn a_shared_counter_is_scaled_and_says_so() {
        let cycles = counted("cycles", Mode::UserAndKernel, &[(500, 100, 25)]);
        assert_eq!((cycles.raw, cycles.value()), (Some(500), Some(2000.0)));
        let instructions = counted("instructions", Mode::UserAndKernel, &[(3000, 100, 100)]);
        let [ipc] = &metrics(&[cycles, instructions])[..] else { panic!("one metric") };
        assert_eq!((ipc.value, ipc.caveat.as_deref()), (1.5, Some("from scaled counts")));
    }

    #[test]
    fn hybrid_cores_are_added_not_scaled() {
        let cycles = counted("cycles", Mode::UserAndKernel, &[(700, 100, 60), (200, 100, 40)]);
        assert_eq!((cycles.value(), cycles.coverage), (Some(900.0), None));
        let configs = GENERIC[5].encodings(&[4, 10]).into_iter().map(|each| each.config);
        assert_eq!(configs.collect::<Vec<_>>(), [4 << 32 | 1, 10 << 32 | 1]);
    }

    #[test]
    fn what_never_counted_is_absent() {
        for reading in [(0, 0, 0), (0, 100, 0), (0, 100, 100)] {
            assert_eq!(counted("branches", Mode::UserAndKernel, &[reading]).raw, None);
        }
        assert_eq!(counted("cpu-migrations", Mode::UserAndKernel, &[(0, 9, 9)]).raw, Some(0));
    }

    #[test]
    fn user_cycles_give_no_clock_rate() {
        let counts = |mode| ["cycles", "task-clock"].map(|name| counted(name, mode, &[(9, 9, 9)]));
        assert_eq!(metrics(&counts(Mode::UserAndKernel))[0].name, "Clock");
        assert_eq!(metrics(&counts(Mode::UserOnly)), []);
    }
}
