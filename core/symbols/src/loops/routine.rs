//! One function's code, with the samples that have fallen into it.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_sdk::account::{Build, Need, Obstacle, Slowness};

use super::graph::{Cycle, Graph};
use super::op::*;
use super::unoptimised::{is_unoptimised, only_counts};
use super::values::{FIXED, Motion, Values};
use super::vectors::prospect;

/// A loop with less of its function's time is not looked into, and nor is a longer one.
const LEAST_SHARE: f64 = 0.005;
const LONGEST_BODY: usize = 3000;
/// A loop is short if the code around it has this much time, beside its own.
const SHORT: f64 = 0.125;
/// How far past a slow instruction its samples are looked for.
const SKID: usize = 6;
/// Of a loop's time, for a bottleneck.
const MOST: f64 = 0.5;
/// Of a function's time, right behind an access that waits for memory.
const WAITING: f64 = 0.15;
/// In a loop with fewer lines, the slow one is simply the program's work.
const FEWEST_LINES: usize = 4;
const CACHE_LINE: u64 = 64;
const NEIGHBOUR_BYTES: u64 = 16;
/// A vector loop with more arithmetic for each access that jumps makes good use of what it loads.
const MOST_OPERATIONS_PER_JUMP: usize = 3;

/// Time at one instruction.
#[derive(Clone, Copy)]
pub struct Hit {
    pub address: u64,
    pub seconds: f64,
    /// Whether it is inside a function of libm, which that instruction has called.
    pub is_math_call: bool,
}

/// What is known beside the code.
pub struct Context<'a> {
    pub build: &'a Build,
    /// Any number that tells one source line from another.
    pub line_of: &'a dyn Fn(u64) -> Option<u64>,
    /// Whether the program's memory is larger than the core's own cache, and than the last one.
    pub exceeds_near_cache: bool,
    pub exceeds_last_cache: bool,
    /// Less time at one instruction may be chance.
    pub notable_seconds: f64,
}

#[derive(Default)]
pub struct Study {
    pub is_unoptimised: bool,
    /// Of the function's own time: what optimising would not shorten.
    pub lasting_seconds: f64,
    pub loops: Vec<HotLoop>,
}

#[derive(Debug)]
pub struct HotLoop {
    pub address: u64,
    /// That of the instruction which repeats it.
    pub turn: u64,
    /// Positions among the hits.
    pub hits: Vec<usize>,
    pub width: Width,
    pub float_bits: Option<u32>,
    pub obstacle: Option<Obstacle>,
    pub needs: BTreeSet<Need>,
    /// With the address of an instruction, and its line's seconds.
    pub bottleneck: Option<(Slowness, u64, f64)>,
}

pub struct Routine<'a> {
    machine: &'a Machine,
    context: &'a Context<'a>,
    ops: Vec<Op>,
    graph: Graph,
    cycles: Vec<Cycle>,
    /// By instruction: the innermost loop around it, its seconds, and those in libm.
    cycle_of: Vec<Option<usize>>,
    seconds: Vec<f64>,
    math_seconds: Vec<f64>,
    /// By hit.
    positions: Vec<usize>,
}

/// The width that most of the arithmetic has, and the size of its floating-point numbers.
fn arithmetic<'a>(ops: impl Iterator<Item = &'a Op>) -> (Width, Option<u32>) {
    let (mut floats, mut integers) = (Vec::new(), Vec::new());
    for op in ops {
        match op.work {
            Work::Float(bits, width) => floats.push((width, Some(bits))),
            Work::IntegerVector(width) => integers.push((width, None)),
            _ => {}
        }
    }
    let mut all = if floats.is_empty() { integers } else { floats };
    all.sort_by_key(|(width, bits)| (*width, *bits));
    all.get(all.len() / 2).copied().unwrap_or((Width::Scalar, None))
}

impl<'a> Routine<'a> {
    pub fn new(machine: &'a Machine, ops: Vec<Op>, hits: &[Hit], context: &'a Context) -> Self {
        let graph = Graph::of(&ops);
        let (cycles, mut cycle_of) = (graph.cycles(), vec![None; ops.len()]);
        for (number, cycle) in cycles.iter().enumerate() {
            cycle.body.iter().for_each(|at| cycle_of[*at] = Some(number));
        }
        let position = |hit: &Hit| ops.partition_point(|op| op.address <= hit.address).max(1) - 1;
        let positions = Vec::from_iter(hits.iter().map(position));
        let (mut seconds, mut math_seconds) = (vec![0.0; ops.len()], vec![0.0; ops.len()]);
        for (hit, at) in hits.iter().zip(&positions) {
            (if hit.is_math_call { &mut math_seconds } else { &mut seconds })[*at] += hit.seconds;
        }
        Self { machine, context, ops, graph, cycles, cycle_of, seconds, math_seconds, positions }
    }

    pub fn study(&self) -> Study {
        let is_unoptimised = is_unoptimised(&self.ops, self.machine, self.context.build);
        let all: f64 = self.seconds.iter().chain(&self.math_seconds).sum();
        let hot = (0..self.cycles.len()).filter(|it| self.seconds_in(*it) > LEAST_SHARE * all);
        Study {
            is_unoptimised,
            lasting_seconds: if is_unoptimised { self.lasting_seconds() } else { 0.0 },
            loops: hot.map(|number| self.describe(number, is_unoptimised)).collect(),
        }
    }

    /// A loop's instructions, without those of the loops inside it.
    fn own(&self, number: usize) -> impl Iterator<Item = usize> {
        self.cycles[number]
            .body
            .iter()
            .copied()
            .filter(move |at| self.cycle_of[*at] == Some(number))
    }

    fn seconds_in(&self, number: usize) -> f64 {
        self.own(number).map(|at| self.seconds[at] + self.math_seconds[at]).sum()
    }

    fn at(&self, positions: &[usize]) -> Vec<&Op> {
        positions.iter().map(|at| &self.ops[*at]).collect()
    }

    fn arithmetic(&self, number: usize) -> (Width, Option<u32>) {
        arithmetic(self.own(number).map(|at| &self.ops[at]))
    }

    fn lines(&self, number: usize, wanted: impl Fn(&Op) -> bool) -> BTreeSet<u64> {
        let ops = self.own(number).map(|at| &self.ops[at]).filter(|op| wanted(op));
        ops.filter_map(|op| (self.context.line_of)(op.address)).collect()
    }

    fn describe(&self, number: usize, is_unoptimised: bool) -> HotLoop {
        let body = &self.cycles[number].body;
        let (width, float_bits) = self.arithmetic(number);
        let prospect = match float_bits.filter(|_| width == Width::Scalar) {
            None => Ok(BTreeSet::new()),
            Some(_) if is_unoptimised => Err(Obstacle::Unoptimised),
            Some(32 | 64) => self.needs(number),
            Some(_) => Err(Obstacle::Unknown),
        };
        let obstacle = prospect.as_ref().err().copied();
        let bottleneck = match width {
            _ if obstacle == Some(Obstacle::Memory) => None,
            Width::Scalar => self.bottleneck(number, is_unoptimised),
            _ => self.wrong_order(number, is_unoptimised),
        };
        let is_hit = |hit: &usize| self.cycle_of[self.positions[*hit]] == Some(number);
        let leaves = |at: &usize| self.graph.next[*at].iter().any(|to| !body.contains(to));
        let branches = self.own(number).filter(|at| matches!(self.ops[*at].flow, Flow::Branch(_)));
        HotLoop {
            address: self.ops[body[0]].address,
            turn: self.ops[branches.filter(leaves).last().unwrap_or(body[0])].address,
            hits: (0..self.positions.len()).filter(is_hit).collect(),
            width,
            float_bits,
            obstacle,
            needs: prospect.unwrap_or_default(),
            bottleneck: bottleneck
                .map(|(slowness, at, seconds)| (slowness, self.ops[at].address, seconds)),
        }
    }

    /// Whether another loop of the function does the same arithmetic on vectors. Without lines,
    /// any vector loop beside it may be that one.
    fn has_vector_version(&self, number: usize) -> bool {
        let lines = |number| self.lines(number, |op| matches!(op.work, Work::Float(..)));
        let own = lines(number);
        let is_vector = |other: &usize| self.arithmetic(*other).0 != Width::Scalar;
        (0..self.cycles.len())
            .filter(is_vector)
            .any(|other| own.is_empty() || !own.is_disjoint(&lines(other)))
    }

    /// The only way through the loop, and whether it has passed by calls for `sqrt`'s `errno`.
    fn straight_path(&self, number: usize) -> Result<(Vec<usize>, bool), Obstacle> {
        let body = &self.cycles[number].body;
        let members = BTreeSet::from_iter(body.iter().copied());
        let count = |wanted: &dyn Fn(&Op) -> bool| {
            self.at(body).into_iter().filter(|it| wanted(it)).count()
        };
        let calls = count(&|op| op.flow == Flow::Call);
        // It is a side way if it comes to a call before any branch, and no sample has seen it.
        let is_side_way = |from: usize| {
            let onward = |at: &usize| self.graph.next[*at].first().copied();
            let mut way = std::iter::successors(Some(from), onward).take(body.len());
            let is_used = |at: usize| self.seconds[at] + self.math_seconds[at] > 0.0;
            let end = way.find(|at| {
                !matches!(self.ops[*at].flow, Flow::Next | Flow::Jump(_)) || is_used(*at)
            });
            end.is_some_and(|at| self.ops[at].flow == Flow::Call && !is_used(at))
        };
        let (mut path, mut exits, mut side_ways) = (Vec::new(), 0, 0);
        let trouble = if calls > count(&|op| op.slow == Some(Slow::Root)) {
            Obstacle::Call
        } else {
            Obstacle::Branch
        };
        let mut at = body[0];
        while path.is_empty() || at != body[0] {
            path.push(at);
            let (inside, outside): (Vec<usize>, Vec<usize>) =
                self.graph.next[at].iter().partition(|to| members.contains(to));
            exits += outside.len();
            side_ways += inside.len().saturating_sub(1);
            at = match inside[..] {
                _ if self.ops[at].flow == Flow::Call => return Err(Obstacle::Call),
                _ if path.len() > body.len() => return Err(trouble),
                [only] => only,
                [side, main] | [main, side] if is_side_way(side) => main,
                _ => return Err(trouble),
            };
        }
        let on_path = |wanted: &dyn Fn(&Op) -> bool| {
            self.at(&path).into_iter().filter(|it| wanted(it)).count()
        };
        let is_plain = exits == 1
            && side_ways <= on_path(&|op| op.slow == Some(Slow::Root))
            && side_ways == on_path(&|op| op.work == Work::FloatComparison);
        if is_plain { Ok((path, side_ways > 0)) } else { Err(trouble) }
    }

    fn is_short(&self, number: usize) -> bool {
        let around = self.cycles[number].parent.map_or(0.0, |parent| self.seconds_in(parent));
        let outside = (0..self.ops.len()).filter(|at| self.cycle_of[*at].is_none());
        around + outside.map(|at| self.seconds[at]).sum::<f64>() > SHORT * self.seconds_in(number)
    }

    fn needs(&self, number: usize) -> Result<BTreeSet<Need>, Obstacle> {
        let (cycle, build) = (&self.cycles[number], self.context.build);
        if !cycle.is_innermost {
            return Err(Obstacle::Outer);
        } else if cycle.body.len() > LONGEST_BODY {
            return Err(Obstacle::Unknown);
        }
        let (path, sets_errno) = self.straight_path(number)?;
        let mut prospect =
            prospect(&self.at(&self.graph.way_to(path[0])), &self.at(&path), self.machine)?;
        prospect.needs.extend(sets_errno.then_some(Need::NoErrno));
        let may_reorder = build.has("-ffast-math") || build.level() == Some("-Ofast");
        let is_explained = prospect.has_many_arrays
            || prospect.needs.iter().any(|need| *need != Need::Reordering || !may_reorder);
        match prospect.needs {
            _ if self.has_vector_version(number) => Err(Obstacle::Remainder),
            _ if self.is_short(number) => Err(Obstacle::Short),
            _ if prospect.is_hungry && self.context.exceeds_last_cache => Err(Obstacle::Memory),
            _ if build.vectorises() && !is_explained => Err(Obstacle::Unknown),
            needs => Ok(needs),
        }
    }

    /// A sample points past the slow instruction, or past the next that waits for its result.
    fn behind(&self, slow: usize) -> Vec<usize> {
        let onward = |at: &usize| {
            let stays = |to: &&usize| self.cycle_of[**to] == self.cycle_of[slow];
            self.graph.next[*at].iter().find(stays).copied().filter(|to| *to != slow)
        };
        let (mut window, mut results, mut users) = (Vec::new(), self.ops[slow].writes, 0);
        for at in std::iter::successors(onward(&slow), onward).take(SKID) {
            window.push(at);
            let op = &self.ops[at];
            if op.reads & results != 0 {
                let is_copy = op.work == Work::Move || op.result.is_some();
                (results, users) = (results | op.writes, users + usize::from(!is_copy));
            }
            let loads = op.access.as_ref().is_some_and(|access| access.loads);
            if users == 2 || loads || op.slow.is_some() || op.flow == Flow::Call {
                break;
            }
        }
        window
    }

    /// In code without optimisation, the instructions whose time is a wait for memory.
    fn waits(&self) -> BTreeSet<usize> {
        let least = (WAITING * self.seconds.iter().sum::<f64>()).max(self.context.notable_seconds);
        let is_far = |at: &usize| {
            self.context.exceeds_near_cache
                && self.ops[*at].is_based_on(!self.machine.variable_bases)
        };
        let behind = (0..self.ops.len()).filter(is_far).flat_map(|at| &self.graph.next[at]);
        behind.copied().filter(|at| self.seconds[*at] > least).collect()
    }

    fn lasting_seconds(&self) -> f64 {
        let mut lasting = self.waits();
        for (at, op) in self.ops.iter().enumerate() {
            if op.slow.is_some() || self.math_seconds[at] > 0.0 {
                lasting.extend(self.behind(at));
            }
        }
        let delays = self.cycles.iter().filter(|it| only_counts(&self.at(&it.body), self.machine));
        lasting.extend(delays.flat_map(|cycle| &cycle.body));
        lasting.into_iter().map(|at| self.seconds[at]).sum()
    }

    /// An access that jumps in this loop, and goes from neighbour to neighbour in the one around.
    fn against_the_grain(&self, number: usize, frame: Registers) -> Option<usize> {
        let Cycle { parent, is_innermost, body } = &self.cycles[number];
        let outer = Some(&self.cycles[(*parent)?].body).filter(|it| it.len() <= LONGEST_BODY)?;
        if !is_innermost || !self.context.exceeds_near_cache || self.is_short(number) {
            return None;
        }
        let [values, around] = [body, outer].map(|it| Values::with_frame(&self.at(it), frame));
        let jumps = |inner: &usize| match values.stride(*inner) {
            Some(Motion::Step(step)) => step.unsigned_abs() > CACHE_LINE,
            motion => motion == Some(Motion::UnknownStep),
        };
        // A tuned kernel steps through columns too, but keeps a block of results in registers.
        let computes = |op: &&Op| matches!(op.work, Work::Float(..) | Work::IntegerVector(_));
        let operations = self.at(body).into_iter().filter(computes).count();
        let is_tuned = (values.carried & VECTORS).count_ones() > 1
            || operations > MOST_OPERATIONS_PER_JUMP * (0..body.len()).filter(jumps).count();
        if is_tuned && self.arithmetic(number).0 != Width::Scalar {
            return None;
        }
        let is_it = |(inner, at): &(usize, &usize)| {
            // Where the outer loop was vectorised, the neighbour is the next vector.
            let bytes = self.ops[**at].access.as_ref().map_or(0, |it| it.bytes.unsigned_abs());
            let near = bytes.clamp(NEIGHBOUR_BYTES, CACHE_LINE / 2);
            let outer = outer.iter().position(|it| it == *at).and_then(|it| around.stride(it));
            let is_near = |step: i64| (1..=near).contains(&step.unsigned_abs());
            jumps(inner) && matches!(outer, Some(Motion::Step(step)) if is_near(step))
        };
        body.iter().enumerate().find(is_it).map(|(_, at)| *at)
    }

    fn wrong_order(&self, number: usize, is_unoptimised: bool) -> Option<(Slowness, usize, f64)> {
        let all = self.seconds_in(number);
        // Code without optimisation is slow in any order, so only its waits count.
        let (frame, seconds) = if is_unoptimised {
            let waits = self.waits().into_iter().filter(|at| self.cycle_of[*at] == Some(number));
            (self.machine.variable_bases, waits.map(|at| self.seconds[at]).sum())
        } else {
            (0, all)
        };
        let at = self.against_the_grain(number, frame).filter(|_| seconds > MOST * all)?;
        Some((Slowness::LoopOrder, at, seconds))
    }

    fn bottleneck(&self, number: usize, is_unoptimised: bool) -> Option<(Slowness, usize, f64)> {
        let body = Some(&self.cycles[number].body).filter(|it| it.len() <= LONGEST_BODY)?;
        let (values, all) = (Values::of(&self.at(body)), self.seconds_in(number));
        let is_stream = |at| matches!(values.stride(at), Some(Motion::Step(step)) if step != 0);
        let has_other_lines = self.lines(number, |_| true).len() >= FEWEST_LINES;
        let is_real_work = has_other_lines || (0..body.len()).any(is_stream);
        // By line: an instruction, its slowness, its time in libm, and the instructions behind it.
        let mut lines = BTreeMap::<_, (usize, Slowness, f64, BTreeSet<usize>)>::new();
        for (inner, at) in body.iter().enumerate().filter(|it| self.cycle_of[*it.1] == Some(number))
        {
            let (op, math) = (&self.ops[*at], self.math_seconds[*at]);
            let stays =
                values.divisors[inner].as_ref().is_some_and(|it| values.motion(it) == FIXED);
            let slowness = match (op.slow, op.work) {
                _ if math > 0.0 => Slowness::MathCall,
                (None, _) => continue,
                // Its time may be that of its operand.
                _ if values.stride(inner) == Some(Motion::Irregular) || is_unoptimised => continue,
                (_, Work::Float(..)) if stays => Slowness::FloatDivision,
                _ if stays => Slowness::IntegerDivision,
                _ if has_other_lines => Slowness::DivisionOrRoot,
                _ => continue,
            };
            let key = ((self.context.line_of)(op.address), slowness as u8);
            let line = lines.entry(key).or_insert((*at, slowness, 0.0, BTreeSet::new()));
            line.0 = if math > self.math_seconds[line.0] { *at } else { line.0 };
            line.2 += math;
            line.3.extend(op.slow.map(|_| self.behind(*at)).unwrap_or_default());
        }
        let lines = lines.into_values().map(|(at, slowness, math, behind)| {
            (slowness, at, math + behind.iter().map(|it| self.seconds[*it]).sum::<f64>())
        });
        let slowest = lines.max_by(|a, b| a.2.total_cmp(&b.2)).filter(|it| it.2 > MOST * all);
        match slowest {
            Some(line) => Some(line).filter(|_| is_real_work),
            None => self.wrong_order(number, is_unoptimised),
        }
    }
}
