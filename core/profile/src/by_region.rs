//! Adding up call paths by their region, in bounded memory.

use crate::{Definitions, Error, Metric, Profile, Scope, ValueType, Values};

const MOST_BYTES: usize = 16 << 20;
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

/// In four lanes, so that the additions do not wait for each other.
pub(crate) fn sum(values: &[f64]) -> f64 {
    let (chunks, rest) = values.as_chunks::<4>();
    let lanes =
        chunks.iter().fold([0.0; 4], |sums, chunk| std::array::from_fn(|at| sums[at] + chunk[at]));
    lanes.iter().chain(rest).sum()
}

/// Adds up a row by process.
pub(crate) struct ByProcess {
    /// Empty if each process is one location.
    process_of: Vec<usize>,
    sums: Vec<f64>,
}

impl ByProcess {
    pub fn new(definitions: &Definitions) -> Self {
        let mut process_of: Vec<usize> =
            definitions.locations.iter().map(|location| location.process).collect();
        if process_of.iter().copied().eq(0..definitions.processes.len()) {
            process_of.clear();
        }
        Self { process_of, sums: vec![0.0; definitions.processes.len()] }
    }

    pub fn sums<'a>(&'a mut self, row: &'a [f64]) -> &'a [f64] {
        if self.process_of.is_empty() {
            return row;
        }
        self.sums.fill(0.0);
        self.process_of.iter().zip(row).for_each(|(process, value)| self.sums[*process] += value);
        &self.sums
    }
}

/// `cube_diff` does not mark its output. Its visits are signed, and those of the roots cancel.
fn is_difference(profile: &Profile) -> Result<bool, Error> {
    let mut visits = profile.numbers(Metric::VISITS, Scope::Exclusive)?;
    if matches!(visits.metric().value_type, ValueType::Unsigned(_)) {
        return Ok(false);
    }
    let mut of_roots = 0.0;
    for (id, path) in profile.definitions().call_paths.iter().enumerate() {
        let row = visits.row(id)?.numbers();
        if row.iter().any(|visits| *visits < 0.0) {
            return Ok(true);
        }
        of_roots += if path.parent.is_none() { sum(row) } else { 0.0 };
    }
    Ok(of_roots == 0.0)
}

impl Profile {
    /// Refuses the output of `cube_diff`.
    pub fn require_run(&self) -> Result<(), Error> {
        match !self.is_sampled() && is_difference(self)? {
            true => Err(Error::Difference { path: self.path().into() }),
            false => Ok(()),
        }
    }
}

/// Reads each call path's own visits and time once, and refuses what cannot be either.
pub(crate) struct Usage<'a> {
    profile: &'a Profile,
    visits: Values<'a>,
    time: Values<'a>,
    visits_so_far: f64,
    own_time: Vec<f64>,
}

impl<'a> Usage<'a> {
    pub fn new(profile: &'a Profile) -> Result<Self, Error> {
        if profile.is_sampled() {
            return Err(Error::Sampled { path: profile.path().into() });
        }
        profile.require_run()?;
        let visits = profile.numbers(Metric::VISITS, Scope::Exclusive)?;
        let time = profile.numbers(Metric::TIME, Scope::Exclusive)?;
        Ok(Self { profile, visits, time, visits_so_far: 0.0, own_time: Vec::new() })
    }

    fn add_sampled_callees(&mut self, path: usize) -> Result<(), Error> {
        let (Definitions { regions, call_paths, locations, .. }, tree) =
            (self.profile.definitions(), self.profile.tree());
        let is_sampled = |path: &usize| {
            let region = &regions[call_paths[*path].region];
            region.is_sampled() || region.is_throttled()
        };
        self.own_time = vec![0.0; locations.len()];
        let mut waiting = Vec::from_iter(Some(path).filter(|path| !is_sampled(path)));
        while let Some(inner) = waiting.pop() {
            let row = self.time.row(inner)?.numbers();
            self.own_time.iter_mut().zip(row).for_each(|(sum, seconds)| *sum += seconds);
            waiting.extend(tree.children(inner).filter(is_sampled));
        }
        Ok(())
    }

    /// A function with hooks has the time of its callees without, as the hooks have measured it.
    pub fn visits_and_time(&mut self, path: usize) -> Result<(&[f64], &[f64]), Error> {
        let has_samples = self.profile.definitions().added_samples().is_some();
        if has_samples {
            self.add_sampled_callees(path)?;
        }
        let time = if has_samples { &self.own_time } else { self.time.row(path)?.numbers() };
        let visits = self.visits.row(path)?.numbers();
        self.visits_so_far += sum(visits);
        let negative = visits.iter().fold(false, |found, visits| found | (*visits < 0.0));
        if negative || !(0.0..MOST_VISITS).contains(&self.visits_so_far) || !sum(time).is_finite() {
            let id = self.profile.call_path_id(path);
            return Err(self
                .profile
                .damaged(format!("call path {id} has impossible visits or time")));
        }
        Ok((visits, time))
    }
}
