//! The loops of a function, as the cycles among its instructions.

use std::collections::{BTreeSet, VecDeque};

use super::op::{Flow, Op};

/// Deeper ones count as part of the loop around them.
const DEEPEST: usize = 16;

pub struct Cycle {
    pub parent: Option<usize>,
    pub is_innermost: bool,
    /// Its instructions and those of the loops inside, in the order of one iteration.
    pub body: Vec<usize>,
}

/// Instructions are known by their positions.
pub struct Graph {
    pub next: Vec<Vec<usize>>,
    before: Vec<Vec<usize>>,
}

/// Depth first from `root`, through what `enter` accepts. Each comes after all that it leads to.
fn visit(
    edges: &[Vec<usize>],
    root: usize,
    mut enter: impl FnMut(usize) -> bool,
    order: &mut Vec<usize>,
) {
    let mut stack = vec![(root, 0)];
    while let Some((at, edge)) = stack.pop() {
        let Some(to) = edges[at].get(edge) else {
            order.push(at);
            continue;
        };
        stack.push((at, edge + 1));
        stack.extend(enter(*to).then_some((*to, 0)));
    }
}

impl Graph {
    pub fn of(ops: &[Op]) -> Self {
        let at = |address| ops.binary_search_by_key(&address, |op| op.address).ok();
        let targets = |(position, op): (usize, &Op)| {
            let following = Some(position + 1).filter(|it| *it < ops.len());
            let all = match op.flow {
                Flow::Next | Flow::Call => [following, None],
                Flow::Jump(target) => [at(target), None],
                Flow::Branch(target) => [at(target), following],
                Flow::Table | Flow::End => [None; 2],
            };
            Vec::from_iter(all.into_iter().flatten())
        };
        let mut next = Vec::from_iter(ops.iter().enumerate().map(targets));
        // A table's targets are not read. They are among what nothing else leads to.
        let reached = BTreeSet::from_iter(next.iter().flatten().copied());
        let tables = Vec::from_iter((0..ops.len()).filter(|it| ops[*it].flow == Flow::Table));
        for orphan in (1..ops.len()).filter(|it| !reached.contains(it)) {
            let nearest = tables[..tables.partition_point(|it| *it < orphan)].last();
            nearest.or(tables.first()).into_iter().for_each(|table| next[*table].push(orphan));
        }
        let mut graph = Self { before: vec![Vec::new(); ops.len()], next };
        for (from, targets) in graph.next.iter().enumerate() {
            targets.iter().for_each(|to| graph.before[*to].push(from));
        }
        graph
    }

    /// The shortest from the function's start, without `end` itself. Empty if there is none.
    pub fn way_to(&self, end: usize) -> Vec<usize> {
        let (mut came_from, mut open) = (vec![None; self.next.len()], VecDeque::from([0]));
        while let Some(at) = open.pop_front().filter(|at| *at != end) {
            for to in self.next[at].iter().filter(|to| **to != 0) {
                if came_from[*to].is_none() {
                    came_from[*to] = Some(at);
                    open.push_back(*to);
                }
            }
        }
        let mut way = Vec::from_iter(std::iter::successors(came_from[end], |at| came_from[*at]));
        way.reverse();
        way
    }

    /// Kosaraju's strongly connected components, without the lone instructions. Each begins with
    /// the one by which it is first entered.
    fn components(&self, members: &[usize]) -> Vec<Vec<usize>> {
        let (mut left, mut order) = (BTreeSet::from_iter(members.iter().copied()), Vec::new());
        for root in members {
            if left.remove(root) {
                visit(&self.next, *root, |to| left.remove(&to), &mut order);
            }
        }
        left.extend(members);
        let mut components = Vec::new();
        for root in order.into_iter().rev() {
            if left.remove(&root) {
                let mut component = Vec::new();
                visit(&self.before, root, |from| left.remove(&from), &mut component);
                let (mut rest, mut body) = (BTreeSet::from_iter(component), Vec::new());
                rest.remove(&root);
                visit(&self.next, root, |to| rest.remove(&to), &mut body);
                body.reverse();
                components.extend((body.len() > 1).then_some(body));
            }
        }
        components
    }

    /// A loop comes before those inside it, which are the cycles that avoid its first instruction.
    pub fn cycles(&self) -> Vec<Cycle> {
        let mut cycles = Vec::<Cycle>::new();
        let mut open = vec![(None, 0, Vec::from_iter(0..self.next.len()))];
        while let Some((parent, depth, members)) = open.pop() {
            for body in self.components(&members) {
                if depth < DEEPEST {
                    open.push((Some(cycles.len()), depth + 1, body[1..].to_vec()));
                }
                parent.into_iter().for_each(|it: usize| cycles[it].is_innermost = false);
                cycles.push(Cycle { parent, is_innermost: true, body });
            }
        }
        cycles
    }
}
