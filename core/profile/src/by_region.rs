//! Adding up call paths by their region, in bounded memory.

use crate::{Definitions, Error, Metric, Profile, Row, Scope, Values};

const MOST_BYTES: usize = 24 << 20;
/// Up to here, `f64` counts exactly.
const MOST_VISITS: f64 = (1u64 << 53) as f64;

/// Gives each region that is called `width` cells, has `add` add each of its call paths to them,
/// and hands them to `finish`. If not all regions fit in memory, they take turns.
pub(crate) fn fold<T: Clone + Default>(
    definitions: &Definitions,
    width: usize,
    mut add: impl FnMut(usize, &mut [T]) -> Result<(), Error>,
    mut finish: impl FnMut(usize, &[T]),
) -> Result<(), Error> {
    let Definitions { regions, call_paths, .. } = definitions;
    // In the order of their first calls, so that one turn reads rows that lie close together.
    let (mut called, mut places) = (Vec::new(), vec![None; regions.len()]);
    for path in call_paths {
        places[path.region].get_or_insert_with(|| {
            called.push(path.region);
            called.len() - 1
        });
    }
    let regions_in_turn = (MOST_BYTES / (width * size_of::<T>())).max(1);
    let mut turns = vec![Vec::new(); called.len().div_ceil(regions_in_turn)];
    for (id, place) in call_paths.iter().filter_map(|path| places[path.region]).enumerate() {
        turns[place / regions_in_turn].push((id, place % regions_in_turn));
    }
    for (paths, regions) in turns.into_iter().zip(called.chunks(regions_in_turn)) {
        let mut cells = vec![T::default(); regions.len() * width];
        for (id, place) in paths {
            add(id, &mut cells[place * width..][..width])?;
        }
        regions.iter().zip(cells.chunks(width)).for_each(|(region, cells)| finish(*region, cells));
    }
    Ok(())
}

/// For each call path, whether no caller has the same region. Counting only those keeps recursion
/// from counting twice.
pub(crate) fn outermost(definitions: &Definitions) -> Vec<bool> {
    let paths = &definitions.call_paths;
    let (mut open, mut times_open) = (Vec::new(), vec![0u32; definitions.regions.len()]);
    let is_outermost = |id: usize| {
        while let Some(closed) = open.pop_if(|last| Some(*last) != paths[id].parent) {
            times_open[paths[closed].region] -= 1;
        }
        open.push(id);
        times_open[paths[id].region] += 1;
        times_open[paths[id].region] == 1
    };
    (0..paths.len()).map(is_outermost).collect()
}

/// Reads each call path's own visits and time once, and refuses what cannot be either.
pub(crate) struct Usage<'a> {
    profile: &'a Profile,
    visits: Values<'a>,
    time: Values<'a>,
    visits_so_far: f64,
}

impl<'a> Usage<'a> {
    pub fn new(profile: &'a Profile) -> Result<Self, Error> {
        let visits = profile.numbers(Metric::VISITS, Scope::Exclusive)?;
        let time = profile.numbers(Metric::TIME, Scope::Exclusive)?;
        Ok(Self { profile, visits, time, visits_so_far: 0.0 })
    }

    pub fn visits_and_time(&mut self, path: usize) -> Result<(&Row, &Row), Error> {
        let (visits, time) = (self.visits.row(path)?, self.time.row(path)?);
        let mut possible = true;
        for location in 0..self.profile.definitions().locations.len() {
            let visits = visits.number(location);
            self.visits_so_far += visits;
            possible &= visits >= 0.0 && time.number(location).is_finite();
        }
        if !possible || self.visits_so_far >= MOST_VISITS {
            let id = self.profile.call_path_id(path);
            return Err(self
                .profile
                .damaged(format!("call path {id} has impossible visits or time")));
        }
        Ok((visits, time))
    }
}
