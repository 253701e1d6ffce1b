//! Leaves out the waits of the phases in which an instrumented program had switched recording off.
//!
//! Sites count all the time, and the hooks' tree has only the recorded calls. Where both have the
//! same number of calls, the costs stay as they are.

use std::collections::HashMap;

use perfrig_sdk::profile::{Frame, Metric, Profile};

use super::costs::{self, Called, Costs};

const NO_PATH: &str = "there is no critical path, since samples do not tell when recording was off";
const ESTIMATED: &str = "waits are estimated where a call was made both with and without recording";

/// A process, an anchor, and the role of the calls there.
type Key<'a> = (u32, u32, &'a str);

#[derive(Default)]
struct Sums {
    visits: f64,
    waiting: f64,
    /// The transfer or overhead, of which each call has about as much.
    usual: f64,
}

/// What is kept of each kind of cost.
#[derive(Clone, Copy, Default)]
struct Kept {
    waiting: f64,
    usual: f64,
}

fn is_usual(metric: usize) -> bool {
    metric == costs::TRANSFER || metric == costs::OVERHEAD
}

fn is_runtimes(frame: &Frame) -> bool {
    ["mpi", "openmp"].contains(&frame.paradigm.as_str())
}

/// What the hooks have recorded of one kind of call.
#[derive(Default)]
struct Recorded {
    visits: f64,
    seconds: f64,
}

/// An anchor is a call's own path or its caller's, so each call is listed under both.
fn recorded<'a>(profile: &'a Profile, calls: &[Called]) -> HashMap<Key<'a>, Recorded> {
    let [visits, time] = [Metric::VISITS, Metric::TIME].map(|name| profile.metric_named(name));
    let mut all = HashMap::<Key, Recorded>::new();
    for thread in &profile.threads {
        let starts_teams = calls.iter().any(|it| it.tid == thread.tid && it.role == "parallel");
        let mut add = |path: u32, visits: f64, seconds: f64| {
            let role = profile.frame_of(path).role.as_str();
            for anchor in profile.stack(path).take(2) {
                let sums = all.entry((thread.pid, anchor, role)).or_default();
                (sums.visits, sums.seconds) = (sums.visits + visits, sums.seconds + seconds);
            }
        };
        for cost in thread.costs.iter().filter(|cost| is_runtimes(profile.frame_of(cost.path))) {
            let role = &profile.frame_of(cost.path).role;
            let is_region = |path: &u32| profile.frame_of(*path).role == "parallel";
            // Every thread of a team visits a region, but only one starts it.
            if Some(cost.metric) == visits && (starts_teams || !is_region(&cost.path)) {
                add(cost.path, cost.value, 0.0);
            } else if Some(cost.metric) == time && !is_region(&cost.path) {
                add(cost.path, 0.0, cost.value);
                // A region's waiting is in its barriers.
                let region = profile.stack(cost.path).filter(is_region).last();
                region
                    .filter(|_| role.ends_with("barrier"))
                    .inspect(|it| add(*it, 0.0, cost.value));
            }
        }
    }
    all
}

impl Kept {
    const ALL: Self = Self { waiting: 1.0, usual: 1.0 };

    /// One long wait may be all there is, so waiting is what the recorded time has room for.
    fn of(all: &Sums, recorded: &Recorded) -> Self {
        if recorded.visits >= all.visits {
            return Self::ALL;
        }
        let usual = recorded.visits / all.visits;
        let room = (recorded.seconds - usual * all.usual).max(0.0);
        Self { waiting: if room < all.waiting { room / all.waiting } else { 1.0 }, usual }
    }
}

impl Costs {
    /// Those of the calls that `profile` has. It gets the caveats.
    pub fn while_recording(&self, profile: &mut Profile) -> Self {
        let is_path = |path: &&u32| (**path as usize) < profile.paths.list().len();
        let key_of = |Called { pid, spot, role, .. }: &'_ Called| {
            let anchor = *profile.details.anchors.get(*spot as usize).filter(is_path)?;
            Some((*pid, anchor, role.clone()))
        };
        let (mut sums, mut keys) = (HashMap::<_, Sums>::new(), HashMap::new());
        for (called, key) in self.calls.iter().filter_map(|it| Some((it, key_of(it)?))) {
            sums.entry(key.clone()).or_default().visits += called.visits as f64;
            keys.insert((called.pid, Some(called.spot)), key);
        }
        for ([pid, _], spot, metric, value) in &self.list {
            let Some(sums) = keys.get(&(*pid, *spot)).and_then(|key| sums.get_mut(key)) else {
                continue;
            };
            match *metric {
                costs::WAITING | costs::IMBALANCE | costs::LOCK_WAIT => sums.waiting += value,
                metric if is_usual(metric) => sums.usual += value,
                _ => {}
            }
        }

        let recorded = recorded(profile, &self.calls);
        let kept_at = |key: &(u32, u32, String)| {
            Some(Kept::of(sums.get(key)?, recorded.get(&(key.0, key.1, &key.2))?))
        };
        // Hooks do not see a loop fetch its iterations, so that goes with its region.
        let kept = |key: &(u32, u32, String)| match key.2.as_str() {
            "loop" => profile.stack(key.1).find_map(|it| kept_at(&(key.0, it, "parallel".into()))),
            _ => kept_at(key),
        };
        let (mut part, mut is_estimated) = (Self::default(), false);
        for (thread, spot, metric, value) in self.list.iter().copied() {
            let Some(kept) = keys.get(&(thread[0], spot)).and_then(kept) else { continue };
            is_estimated |= kept.usual < 1.0;
            let share = if is_usual(metric) { kept.usual } else { kept.waiting };
            part.list.push((thread, spot, metric, share * value));
        }
        part.measured = self.measured.clone();
        part.measured.retain(|metric| *metric != costs::CRITICAL_PATH);
        let caveats = [(NO_PATH, part.measured != self.measured), (ESTIMATED, is_estimated)];
        profile.details.caveats.extend(caveats.iter().filter(|it| it.1).map(|it| it.0.into()));
        part
    }
}
