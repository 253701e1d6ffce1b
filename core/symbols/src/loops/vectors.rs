//! Whether a scalar loop could use vectors. In doubt, it could not.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_sdk::account::{Need, Obstacle};

use super::op::*;
use super::values::{FIXED, Motion, Values};

/// A value that is read so many iterations after it was written fits between two vectors.
const SAFE_DISTANCE: i64 = 16;
/// A loop without arrays that has less arithmetic only passes the time.
const FEWEST_OPERATIONS: usize = 5;
/// About what each core of a full node gets from its memory.
const BYTES_PER_CYCLE: f64 = 2.0;

pub struct Prospect {
    pub needs: BTreeSet<Need>,
    /// Whether it wants data faster than memory can give it.
    pub is_hungry: bool,
    /// Whether it has more arrays than GCC tests for overlap.
    pub has_many_arrays: bool,
}

/// The accesses that go through one array.
struct Stream<'a> {
    step: i64,
    /// Each with its offset.
    accesses: Vec<(i64, &'a Access)>,
}

impl Stream<'_> {
    fn has_gaps(&self) -> bool {
        let parts = self.accesses.iter().map(|(at, it)| (at.rem_euclid(self.step.abs()), it.bytes));
        BTreeMap::from_iter(parts).values().sum::<i64>() < self.step.abs()
    }

    fn stores(&self) -> bool {
        self.accesses.iter().any(|(_, access)| access.stores)
    }

    fn reads_what_it_wrote(&self) -> bool {
        let offsets = |wanted: fn(&Access) -> bool| {
            self.accesses.iter().filter(move |(_, it)| wanted(it)).map(|(at, _)| i128::from(*at))
        };
        let step = i128::from(self.step);
        let is_soon =
            |gap: i128| gap % step == 0 && (1..SAFE_DISTANCE.into()).contains(&(gap / step));
        offsets(|it| it.stores)
            .any(|store| offsets(|it| it.loads).any(|load| is_soon(store - load)))
    }
}

fn streams<'a>(
    way_in: &[&Op],
    body: &[&'a Op],
    values: &Values,
) -> Result<Vec<Stream<'a>>, Obstacle> {
    if (0..body.len()).any(|at| values.stride(at) == Some(Motion::Irregular)) {
        return Err(Obstacle::Indirect);
    }
    let mut streams = BTreeMap::new();
    for (at, address) in Values::first_addresses(way_in, body).into_iter().enumerate() {
        let Some((access, address)) = body[at].access.as_ref().zip(address) else { continue };
        match values.stride(at) {
            Some(FIXED) => {}
            Some(Motion::Step(step)) if step != i64::MIN => (streams.entry((address.terms, step)))
                .or_insert(Stream { step, accesses: Vec::new() })
                .accesses
                .push((address.constant, access)),
            _ => return Err(Obstacle::Stride),
        }
    }
    Ok(streams.into_values().collect())
}

/// The registers that hold something made of `source` after an iteration, and whether that was
/// only accumulated, and always by the same kind of operation.
fn spread(body: &[&Op], values: &Values, source: Register) -> (Registers, bool) {
    let (mut holders, mut only_accumulates) = (bit(source), true);
    let (mut adds, mut multiplies) = (false, false);
    for (at, op) in body.iter().enumerate() {
        let inputs = op.reads & holders;
        holders = if inputs == 0 { holders & !op.writes } else { holders | op.writes };
        if inputs != 0 && op.work != Work::Move {
            let is_kept = op.writes == 0 && values.stride(at) == Some(FIXED);
            only_accumulates &= is_kept || inputs.is_power_of_two() && inputs & op.accumulates != 0;
            adds |= !is_kept && !op.multiplies;
            multiplies |= op.multiplies;
        }
    }
    (holders, only_accumulates && !(adds && multiplies))
}

/// The vector registers whose values go through all iterations, if they are all sums or the like.
fn reductions(body: &[&Op], values: &Values) -> Result<Registers, Obstacle> {
    let carried = values.carried & VECTORS;
    let spreads = BTreeMap::from_iter(each(carried).map(|it| (it, spread(body, values, it))));
    let mut sums = 0;
    for (register, (holders, only_accumulates)) in &spreads {
        let onward =
            |from: Registers| each(from & carried).fold(from, |all, it| all | spreads[&it].0);
        let reached = each(carried).fold(*holders, |from, _| onward(from));
        match (reached & bit(*register) != 0, holders & bit(*register) != 0) {
            // Such as a neighbour that is kept to save a load.
            (false, _) => {}
            (true, true) if *only_accumulates => sums |= bit(*register),
            _ => return Err(Obstacle::Dependence),
        }
    }
    Ok(sums)
}

/// For an innermost loop without branches or calls, and the instructions that lead to it.
pub fn prospect(way_in: &[&Op], body: &[&Op], machine: &Machine) -> Result<Prospect, Obstacle> {
    let values = Values::of(body);
    if !each(values.carried & !VECTORS).all(|register| values.is_counter(register)) {
        return Err(Obstacle::Dependence);
    }
    let (sums, streams) = (reductions(body, &values)?, streams(way_in, body, &values)?);
    let mut needs = BTreeSet::from_iter((sums != 0).then_some(Need::Reordering));
    for (at, op) in body.iter().enumerate().filter(|(at, _)| values.stride(*at) == Some(FIXED)) {
        let uses_it = |wanted: fn(&Access) -> bool, from: usize| {
            let is_same = |other: &usize| values.addresses[*other] == values.addresses[at];
            (0..from).filter(is_same).any(|it| body[it].access.as_ref().is_some_and(wanted))
        };
        let Some(Access { loads, stores, .. }) = op.access else { continue };
        let is_on_stack = op.is_based_on(bit(machine.stack_pointer));
        // A variable that is volatile, or for which there was no register, carries a value too.
        if loads && !uses_it(|it| it.stores, at) && uses_it(|it| it.stores, body.len()) {
            return Err(Obstacle::Dependence);
        } else if stores && op.reads & sums != 0 && !is_on_stack && !streams.is_empty() {
            needs.insert(Need::LocalSum);
        } else if stores && !uses_it(|it| it.loads, body.len()) {
            return Err(Obstacle::Dependence);
        }
    }
    let count = |wanted: &dyn Fn(&Op) -> bool| body.iter().filter(|op| wanted(op)).count();
    let operations = count(&|op| matches!(op.work, Work::Float(..)));
    if streams.iter().any(Stream::reads_what_it_wrote) {
        return Err(Obstacle::Dependence);
    } else if streams.iter().any(Stream::has_gaps) {
        return Err(Obstacle::Stride);
    } else if streams.is_empty() && operations < FEWEST_OPERATIONS {
        return Err(Obstacle::Unknown);
    }
    // A core of today starts four instructions in a cycle, two of them arithmetic.
    let longest_sum = each(sums).map(|sum| count(&|op| op.accumulates & bit(sum) != 0)).max();
    let cycles = (body.len() as f64 / 4.0)
        .max(operations as f64 / 2.0)
        .max(4.0 * count(&|op| op.slow.is_some()) as f64)
        .max(3.0 * longest_sum.unwrap_or(0) as f64);
    let traffic = |it: &Stream| it.step.abs() as f64 * if it.stores() { 2.0 } else { 1.0 };
    let written = streams.iter().filter(|it| it.stores()).count();
    Ok(Prospect {
        needs,
        is_hungry: streams.iter().map(traffic).sum::<f64>() > BYTES_PER_CYCLE * cycles,
        has_many_arrays: written * (streams.len() - written)
            + written * written.saturating_sub(1) / 2
            > 10,
    })
}
