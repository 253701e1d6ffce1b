//! Finds how far the nodes' clocks are apart, from the messages between them. None can arrive
//! before it was sent, and all ranks leave a barrier at about the same time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

/// The run is cut into so many stretches, each with offsets of its own, since clocks drift.
const STRETCHES: usize = 16;
/// Bounds that are this close say more than a guess does.
const TIGHT: i64 = 100_000;

/// What is known of the amount by which the second node's clock is ahead of the first's.
#[derive(Clone, Copy)]
struct Bounds {
    least: i64,
    most: i64,
    /// From the quickest barrier, with that one's length.
    guess: Option<(i64, i64)>,
}

impl Bounds {
    const NONE: Self = Self { least: i64::MIN / 2, most: i64::MAX / 2, guess: None };

    /// The amount, and how far off that may be. `usual` is what it is likely to be.
    fn estimate(&self, usual: i64) -> (i64, i64) {
        let width = self.most.saturating_sub(self.least);
        if width <= TIGHT {
            return (self.least.midpoint(self.most), width.abs());
        }
        let (doubt, guess) = self.guess.unwrap_or((width, usual));
        (guess.clamp(self.least, self.most), TIGHT + doubt.min(width).min(1 << 40))
    }
}

/// What has been seen. Times are on each node's own clock, set to Unix time.
pub struct Meetings {
    first: u64,
    length: u64,
    /// By the stretch, and the lower and the higher node.
    pairs: HashMap<(usize, u32, u32), Bounds>,
}

/// What to take off each node's times, at the middle of each stretch.
#[derive(Default)]
pub struct Clocks {
    first: u64,
    length: u64,
    offsets: Vec<[i64; STRETCHES]>,
}

impl Meetings {
    pub fn new(first: u64, last: u64) -> Self {
        Self {
            first,
            length: last.saturating_sub(first) / STRETCHES as u64 + 1,
            pairs: HashMap::new(),
        }
    }

    fn bounds(&mut self, (a, time): (u32, u64), b: u32) -> &mut Bounds {
        let stretch = ((time.saturating_sub(self.first) / self.length) as usize).min(STRETCHES - 1);
        self.pairs.entry((stretch, a.min(b), a.max(b))).or_insert(Bounds::NONE)
    }

    /// Each is a node and a time.
    pub fn happened_before(&mut self, early: (u32, u64), late: (u32, u64)) {
        let gap = late.1.wrapping_sub(early.1) as i64;
        if early.0 < late.0 {
            let bounds = self.bounds(early, late.0);
            bounds.most = bounds.most.min(gap);
        } else if early.0 > late.0 {
            let bounds = self.bounds(late, early.0);
            bounds.least = bounds.least.max(gap.saturating_neg());
        }
    }

    /// For the ends of a barrier, of which the shorter stay was `length`.
    pub fn happened_together(&mut self, a: (u32, u64), b: (u32, u64), length: u64) {
        let (low, high) = (a.min(b), a.max(b));
        let new = (length as i64, high.1.wrapping_sub(low.1) as i64);
        if low.0 != high.0 {
            let guess = &mut self.bounds(low, high.0).guess;
            *guess = Some(guess.map_or(new, |known| known.min(new)));
        }
    }

    /// Node 0 has the right time. Each other follows the surest chain of nodes to it.
    pub fn clocks(self, nodes: usize) -> Clocks {
        let mut links = vec![vec![Vec::new(); nodes]; STRETCHES];
        for ((stretch, low, high), bounds) in self.pairs {
            links[stretch][low as usize].push((high as usize, 1, bounds));
            links[stretch][high as usize].push((low as usize, -1, bounds));
        }
        let mut offsets = vec![[0i64; STRETCHES]; nodes];
        for (stretch, links) in links.iter().enumerate() {
            // A node of which nothing is known keeps its offset.
            let before = Vec::from_iter(offsets.iter().map(|own| own[stretch.saturating_sub(1)]));
            let mut is_done = vec![false; nodes];
            for start in 0..nodes {
                let mut next = BinaryHeap::from([Reverse((0i64, start, before[start]))]);
                while let Some(Reverse((doubt, node, offset))) = next.pop() {
                    if std::mem::replace(&mut is_done[node], true) {
                        continue;
                    }
                    offsets[node][stretch] = offset;
                    for (other, sign, bounds) in links[node].iter().filter(|it| !is_done[it.0]) {
                        let (ahead, more) = bounds.estimate(sign * (before[*other] - before[node]));
                        let offset = offset.saturating_add(sign * ahead);
                        next.push(Reverse((doubt.saturating_add(more), *other, offset)));
                    }
                }
            }
        }
        Clocks { first: self.first, length: self.length, offsets }
    }
}

impl Clocks {
    pub fn corrected(&self, node: u32, time: u64) -> u64 {
        let Some(offsets) = self.offsets.get(node as usize) else { return time };
        let at = time.saturating_sub(self.first) as f64 / self.length as f64 - 0.5;
        let at = at.clamp(0.0, (STRETCHES - 1) as f64);
        let [early, late] = [at.floor(), at.ceil()].map(|stretch| offsets[stretch as usize] as f64);
        time.saturating_add_signed(-(early + at.fract() * (late - early)) as i64)
    }

    /// The most by which any node's times have been moved, in seconds.
    pub fn largest(&self) -> f64 {
        self.offsets.iter().flatten().map(|offset| 1e-9 * offset.abs() as f64).fold(0.0, f64::max)
    }
}
