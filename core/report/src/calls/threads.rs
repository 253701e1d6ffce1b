//! The heat map of functions and threads.

use perfrig_profile::Definitions;
use serde::Serialize;

use super::sums::{Activity, Sums, location_name};
use crate::format::shortened;
use crate::series::brief;

const MOST_COLUMNS: usize = 1024;

#[derive(Serialize)]
pub struct Threads {
    /// A thread, or several that follow one another. Those show their highest value.
    columns: Vec<String>,
    /// Each with whether it is a sum of many functions, and its seconds in each column.
    rows: Vec<(String, bool, Vec<f32>)>,
}

impl Threads {
    pub(super) fn new(definitions: &Definitions, sums: &Sums) -> Option<Self> {
        let count = Some(definitions.locations.len()).filter(|count| *count > 1)?;
        let width = count.div_ceil(MOST_COLUMNS);
        let name = |location| shortened(&location_name(definitions, location), 60);
        let column = |first: usize| match (first + width).min(count) - 1 {
            last if last == first => name(first),
            last => format!("the highest from {} to {}", name(first), name(last)),
        };
        let (mut rows, least) = (Vec::new(), 0.001 * sums.by_path.iter().sum::<f64>());
        let mut add = |name: String, is_sum, seconds: &[f64]| {
            if seconds.iter().sum::<f64>() > least {
                let highest = |some: &[f64]| brief(some.iter().copied().fold(0.0, f64::max));
                rows.push((name, is_sum, seconds.chunks(width).map(highest).collect()));
            }
        };
        for (name, activity) in [
            ("Useful work", Activity::Work),
            ("In MPI", Activity::Mpi),
            ("Waiting for threads", Activity::Waiting),
        ] {
            let seconds = sums.by_location.iter().map(|times| times[activity as usize]);
            add(name.into(), true, &seconds.collect::<Vec<_>>());
        }
        for it in &sums.followed {
            add(shortened(&definitions.regions[it.region].name, 200), false, &it.seconds);
        }
        let columns = (0..count).step_by(width).map(column).collect();
        Some(Self { columns, rows })
    }
}
