//! The metrics that the page offers, and their values on each path.

use perfrig_parallel::STATES;
use perfrig_profile::OwnFrames;
use perfrig_profile::marks::THREADS;
use perfrig_sdk::profile::{Combine, Metric, Profile};

use super::shape::Sum;

const MOST_METRICS: usize = 12;

/// Time comes first, then the waits, and the kinds of MPI's waiting last.
pub fn offered(model: &Profile) -> Vec<u32> {
    let adds_up = |(number, metric): &(u32, &Metric)| {
        metric.combine == Combine::Sum
            && metric.name != Metric::VISITS
            && (metric.name == Metric::TIME || model.costs(*number).any(|cost| cost.value > 0.0))
    };
    let mut all: Vec<_> = model.metrics.iter().filter(adds_up).collect();
    all.sort_by_key(|(_, Metric { name, .. })| {
        (name != Metric::TIME, name != Metric::WAIT_TIME, STATES.iter().any(|it| it.0 == name))
    });
    all.into_iter().take(MOST_METRICS).map(|(number, _)| number).collect()
}

/// The paths of libraries' own threads. Those are blocked all the time, which says nothing.
pub fn helpers(model: &Profile, owners: &OwnFrames) -> Vec<bool> {
    let has_own_code = model.paths.iter().any(|(path, _)| !owners.is_installed(path));
    let mut is_in_thread: Vec<bool> = Vec::new();
    for (number, path) in model.paths.iter() {
        let is_below = path.caller.is_some_and(|caller| is_in_thread[caller as usize]);
        is_in_thread.push(is_below || model.frame_of(number).name == THREADS);
    }
    let is_foreign = |path| owners.of(path).is_none() || has_own_code && owners.is_installed(path);
    (0..).zip(is_in_thread).map(|(path, is_in_thread)| is_in_thread && is_foreign(path)).collect()
}

/// Also gives the total. `is_left_out` is by path, or empty.
pub fn by_path(model: &Profile, metric: u32, is_left_out: &[bool]) -> (Vec<Sum>, f64) {
    let (mut sums, mut all) = (vec![[0.0; 2]; model.paths.list().len()], 0.0);
    for cost in model.costs(metric).filter(|it| is_left_out.get(it.path as usize) != Some(&true)) {
        sums[cost.path as usize][0] += cost.value.max(0.0);
    }
    for (number, path) in model.paths.iter().rev() {
        let [own, below] = sums[number as usize];
        sums[number as usize][1] = own + below;
        *path.caller.map_or(&mut all, |caller| &mut sums[caller as usize][1]) += own + below;
    }
    (sums, all)
}
