//! A process's memory over time, in bounded room, and whether it grows steadily.

use std::collections::HashMap;

use super::tally::Holder;

const MOST_POINTS: usize = 64;
const FEWEST_POINTS: usize = 12;
/// In seconds.
const FIRST_STRETCH: f64 = 0.03;
const LEAST_GROWTH: f64 = (16 << 20) as f64;
/// What a program does before this part of its life may be loading.
const START: f64 = 0.4;
/// After this part it may be freeing its memory.
const END: f64 = 0.7;
/// Of the top. An array that doubles is there twice for a moment, and then has two thirds of that.
const KEPT: f64 = 0.6;

/// The lowest readings of a stretch of time, so that what comes and goes is left out.
#[derive(Clone, Default)]
pub struct Point {
    pub seconds: f64,
    /// Private and resident.
    pub bytes: f64,
    /// What is mapped for data, and what the samples tell of that.
    pub mapped: f64,
    pub allocated: f64,
    pub holders: HashMap<Holder, f64>,
}

#[derive(Default)]
pub struct History {
    pub points: Vec<Point>,
    doublings: i32,
}

#[derive(Clone)]
pub struct Rise {
    pub seconds: f64,
    pub bytes: f64,
    pub last_bytes: f64,
    pub holders: Vec<(Holder, f64)>,
}

impl History {
    pub fn add(&mut self, point: Point) {
        let stretch = FIRST_STRETCH * 2f64.powi(self.doublings);
        let is_same =
            |last: &&mut Point| (last.seconds / stretch) as u64 == (point.seconds / stretch) as u64;
        let Some(last) = self.points.last_mut().filter(is_same) else {
            self.points.push(point);
            if self.points.len() > MOST_POINTS {
                self.doublings += 1;
                std::mem::take(&mut self.points).into_iter().for_each(|point| self.add(point));
            }
            return;
        };
        (last.bytes, last.mapped) = (last.bytes.min(point.bytes), last.mapped.min(point.mapped));
        last.allocated = last.allocated.min(point.allocated);
        last.holders.retain(|holder, bytes| {
            point.holders.get(holder).inspect(|now| *bytes = bytes.min(**now)).is_some()
        });
    }

    /// Of a process that has lived for so many seconds.
    pub fn rise(&self, life: f64) -> Option<Rise> {
        // The last stretch may have just begun, and so have only a high reading.
        let points = &self.points[..self.points.len().saturating_sub((self.doublings > 0).into())];
        let most = |value: fn(&Point) -> f64| points.iter().map(value).fold(0.0, f64::max);
        let (top, top_allocated) = (most(|it| it.bytes), most(|it| it.allocated));
        let first = points.iter().find(|it| it.seconds >= START * END * life)?;
        let slack = 0.01 * (top - first.bytes);
        let end = points.iter().position(|it| it.bytes >= top - slack)?;
        let (rising, last) = (&points[..=end], &points[end]);
        let part = &rising[rising.iter().rposition(|it| it.seconds <= START * last.seconds)?..];
        let first = &part[0];
        let (seconds, bytes) = (last.seconds - first.seconds, last.bytes - first.bytes);
        if rising.len() < FEWEST_POINTS || last.seconds < END * life || bytes < LEAST_GROWTH {
            return None;
        }
        let from = |third: f64| {
            let time = first.seconds + seconds * third / 3.0 + 1e-9;
            &part[part.iter().rposition(|it| it.seconds <= time).unwrap_or(0)..]
        };
        // The lowest that it is from then on. Only what stays counts.
        let floor = |third| from(third).iter().map(|it| it.bytes).fold(f64::INFINITY, f64::min);
        let is_steady =
            [0.0, 1.0, 2.0].iter().all(|at| floor(at + 1.0) - floor(*at) > 0.12 * bytes);
        // A program that sets up one thing after another has no owner that grows all the time.
        let holders = rises(first, last);
        let [early, late] = [rises(first, &from(1.0)[0]), rises(&from(2.0)[0], last)];
        // One that begins just before the first third is over has a turn like the others.
        let begun = &from(0.5)[0].holders;
        let lasting = holders
            .iter()
            .filter(|(it, _)| [begun, &early, &late].iter().all(|each| each.contains_key(it)));
        let (lasting, known): (f64, f64) =
            (lasting.map(|(_, bytes)| bytes).sum(), holders.values().sum());
        let is_setup = known > 0.5 * bytes && lasting < 0.5 * known.min(bytes);
        // An array that is there from the start, and is filled by and by, has its bound.
        let is_new =
            (last.mapped - first.mapped).max(last.allocated - first.allocated) > 0.5 * bytes;
        // A last pause that is unlike the earlier ones is the use of what was loaded.
        let is_held =
            |it: &&Point| it.bytes > top - 5.0 * slack && it.allocated >= 0.97 * top_allocated;
        let held_until = points[end..].iter().rfind(is_held).map_or(0.0, |it| it.seconds);
        // The top may be a moment of copying, above what is then used.
        let is_kept = |it: &Point| it.bytes >= KEPT * top && it.allocated >= KEPT * top_allocated;
        let rest = longest(&points[end..], |from, to| {
            is_kept(from)
                && (to.bytes - from.bytes).abs() <= 5.0 * slack
                && (to.allocated - from.allocated).abs() <= 0.03 * top_allocated
        });
        let pause = longest(part, |from, to| to.bytes <= from.bytes + slack);
        let is_over = rest.max(held_until - last.seconds) > (2.0 * pause).max(0.1 * life);
        (is_steady && is_new && !is_setup && !is_over).then(|| Rise {
            seconds,
            bytes,
            last_bytes: last.bytes,
            holders: holders.into_iter().collect(),
        })
    }
}

fn rises(from: &Point, to: &Point) -> HashMap<Holder, f64> {
    let rise = |(holder, bytes): (&Holder, &f64)| {
        (*holder, bytes - from.holders.get(holder).unwrap_or(&0.0))
    };
    to.holders.iter().map(rise).filter(|(_, bytes)| *bytes > 0.0).collect()
}

/// The seconds of the longest stretch whose points are all like its first.
fn longest(points: &[Point], is_like: impl Fn(&Point, &Point) -> bool) -> f64 {
    let from = |at: usize| {
        let flat = points[at..].iter().take_while(|it| is_like(&points[at], it));
        flat.last().map_or(0.0, |it| it.seconds - points[at].seconds)
    };
    (0..points.len()).map(from).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The MiB a second over 100 s, of a curve that gives the MiB that are resident and mapped.
    fn rate(curve: impl Fn(f64) -> [f64; 2]) -> Option<f64> {
        let mut history = History::default();
        for seconds in (1..2500).map(|reading| f64::from(reading) / 25.0) {
            let [bytes, mapped] = curve(seconds).map(|mebibytes| mebibytes * 1048576.0);
            history.add(Point { seconds, bytes, mapped, ..Point::default() });
        }
        assert!(history.points.len() <= MOST_POINTS);
        history.rise(100.0).map(|rise| (rise.bytes / rise.seconds / 1048576.0).round())
    }

    #[test]
    fn growth_is_found_in_steps_under_temporaries_and_before_a_cleaning_up() {
        assert_eq!(rate(|at| [500.0 + 8.0 * at; 2]), Some(8.0));
        assert!(
            rate(|at| [100.0 * (at / 12.5).ceil(); 2]).is_some_and(|it| (7.0..=9.0).contains(&it))
        );
        assert_eq!(rate(|at| [2.0 * at + 900.0 * at.fract().round(); 2]), Some(2.0));
        assert_eq!(rate(|at| [(8.0 * at).min(32.0 * (100.0 - at)); 2]), Some(8.0));
    }

    #[test]
    fn owners_that_take_turns_are_a_setting_up() {
        let rise = |turn: u32| {
            let (mut history, mut point) = (History::default(), Point::default());
            for step in 1..=100 {
                (point.seconds, point.bytes) = (step.into(), f64::from(step) * 1e7);
                *point.holders.entry(Some(step / turn)).or_default() += 1e7;
                history.add(Point { mapped: point.bytes, ..point.clone() });
            }
            history.rise(100.0)
        };
        assert!(rise(20).is_none() && rise(1000).is_some());
    }

    #[test]
    fn the_last_and_largest_of_several_turns_is_no_growth() {
        let rise = |start: u32| {
            let (mut history, mut point) = (History::default(), Point::default());
            for step in 1..=100 {
                (point.seconds, point.bytes) = (step.into(), f64::from(step) * 1e7);
                *point.holders.entry(Some((step >= start).into())).or_default() += 1e7;
                history.add(Point { mapped: point.bytes, ..point.clone() });
            }
            history.rise(100.0)
        };
        assert!(rise(55).is_none() && rise(42).is_some());
    }

    #[test]
    fn a_rest_below_a_moment_of_copying_is_use_and_freeing_is_not() {
        // Both rise to 640 MiB in 80 s. Then these MiB are resident and allocated.
        let grows = |then: fn(f64) -> [f64; 2]| {
            let mut history = History::default();
            for seconds in (1..1000).map(|reading| f64::from(reading) / 10.0) {
                let now = if seconds < 80.0 { [8.0 * seconds; 2] } else { then(seconds - 80.0) };
                let [bytes, allocated] = now.map(|mebibytes| mebibytes * 1048576.0);
                history.add(Point { seconds, bytes, mapped: bytes, allocated, ..Point::default() });
            }
            history.rise(100.0).is_some()
        };
        assert!(!grows(|_| [640.0, 500.0]) && !grows(|_| [500.0; 2]));
        assert!(grows(|_| [640.0, 0.0]) && grows(|at| [640.0, 640.0 - 32.0 * at]));
    }

    #[test]
    fn loading_filling_phases_and_a_late_leap_are_no_growth() {
        for loading in [10.0, 50.0, 80.0] {
            assert_eq!(rate(|at| [8.0 * at.min(loading); 2]), None);
        }
        assert_eq!(rate(|at| [8.0 * at, 800.0]), None);
        assert_eq!(rate(|at| [(at % 25.0) * (30.0 + 0.01 * at); 2]), None);
        assert_eq!(rate(|at| [100.0 + 50.0 * (at - 85.0).max(0.0); 2]), None);
    }
}
