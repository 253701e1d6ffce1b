//! The heaviest call paths, for the flame graph and the call tree.

use std::collections::HashMap;

use perfrig_profile::{Definitions, Error, Metric, Profile, Scope};
use serde::Serialize;

use super::sums::{Activity, Sums, row};
use crate::format::shortened;

const MOST_PATHS: usize = 5000;
const LONGEST_NAME: usize = 400;
/// As the page holds them.
const MOST_BYTES_OF_NAMES: usize = 1_000_000;

#[derive(Serialize)]
struct Function {
    name: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    throttled: bool,
}

/// Its caller, its function, its activity, its seconds with and without callees, and its visits.
type Path = (Option<usize>, usize, Activity, f32, f32, Option<f64>);

#[derive(Serialize)]
pub struct Tree {
    functions: Vec<Function>,
    /// A caller comes before its callees.
    paths: Vec<Path>,
    #[serde(skip)]
    pub left_out: usize,
    #[serde(skip)]
    pub caveats: Vec<String>,
}

impl Tree {
    pub(super) fn read(profile: &Profile, sums: &Sums) -> Result<Self, Error> {
        let Definitions { regions, call_paths, locations, .. } = profile.definitions();
        let mut inclusive = sums.by_path.clone();
        for (id, path) in call_paths.iter().enumerate().rev() {
            if let Some(parent) = path.parent {
                inclusive[parent] += inclusive[id];
            }
        }
        // The sort is stable, so a path never comes before its caller.
        let mut shown: Vec<usize> = (0..call_paths.len()).collect();
        shown.sort_by(|a, b| inclusive[*b].total_cmp(&inclusive[*a]));

        let (mut functions, mut numbers, mut bytes) = (Vec::new(), HashMap::new(), 0);
        let fits = |id: &&usize| {
            let region = call_paths[**id].region;
            numbers.entry(region).or_insert_with(|| {
                let name = shortened(&regions[region].label(), LONGEST_NAME);
                bytes += crate::script_json::json(&name).len();
                functions.push(Function { name, throttled: regions[region].is_throttled() });
                functions.len() - 1
            });
            bytes <= MOST_BYTES_OF_NAMES
        };
        let count = shown.iter().take(MOST_PATHS).take_while(fits).count();
        shown.truncate(count);
        shown.sort_unstable();

        let mut visits = profile.values(Metric::VISITS, Scope::Exclusive).ok();
        let (mut cells, mut paths) = (vec![0.0; locations.len()], Vec::new());
        for id in shown.iter().copied() {
            let visited = visits.as_mut().map(|values| row(values, id, &mut cells)).transpose()?;
            paths.push((
                call_paths[id].parent.and_then(|parent| shown.binary_search(&parent).ok()),
                numbers[&call_paths[id].region],
                sums.activities[id],
                inclusive[id] as f32,
                sums.by_path[id] as f32,
                visited
                    .filter(|()| !regions[call_paths[id].region].is_sampled())
                    .map(|()| cells.iter().sum()),
            ));
        }
        let (left_out, caveats) = (call_paths.len() - count, profile.definitions().caveats());
        Ok(Self { functions, paths, left_out, caveats })
    }
}
