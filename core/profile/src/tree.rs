//! Orders of the call tree. Trees can be thousands of levels deep, so nothing here recurses.

use crate::model::{CallPath, MetricKind};

/// The first call path that is not where depth-first pre-order puts it.
pub(crate) fn first_out_of_order(paths: &[CallPath]) -> Option<usize> {
    let mut open = Vec::new();
    paths.iter().enumerate().position(|(id, path)| {
        while open.last() != path.parent.as_ref() {
            if open.pop().is_none() {
                return true;
            }
        }
        open.push(id);
        false
    })
}

/// The children of call paths that are in pre-order.
pub(crate) struct Tree {
    /// For each call path, the first one after its subtree.
    ends: Vec<usize>,
}

impl Tree {
    pub fn new(paths: &[CallPath]) -> Self {
        let mut ends: Vec<usize> = (1..=paths.len()).collect();
        for (id, path) in paths.iter().enumerate().rev() {
            if let Some(parent) = path.parent {
                ends[parent] = ends[parent].max(ends[id]);
            }
        }
        Self { ends }
    }

    /// The first call path after the subtree of `id`.
    pub fn end(&self, id: usize) -> usize {
        self.ends[id]
    }

    pub fn roots(&self) -> impl Iterator<Item = usize> {
        self.siblings(0, self.ends.len())
    }

    pub fn children(&self, id: usize) -> impl Iterator<Item = usize> {
        self.siblings(id + 1, self.ends[id])
    }

    fn siblings(&self, first: usize, end: usize) -> impl Iterator<Item = usize> {
        let within = move |id: usize| (id < end).then_some(id);
        std::iter::successors(within(first), move |id| within(self.ends[*id]))
    }

    /// The call path of each row position. An inclusive metric keeps siblings together.
    pub fn row_order(&self, kind: MetricKind) -> Vec<usize> {
        if kind != MetricKind::Inclusive {
            return (0..self.ends.len()).collect();
        }
        let mut order = Vec::with_capacity(self.ends.len());
        for root in self.roots() {
            order.push(root);
            (root..self.ends[root]).for_each(|id| order.extend(self.children(id)));
        }
        order
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(parents: &[Option<usize>]) -> Vec<CallPath> {
        parents.iter().map(|&parent| CallPath { parent, ..CallPath::default() }).collect()
    }

    #[test]
    fn inclusive_rows_keep_siblings_together_and_finish_one_tree_first() {
        // A(B(D(F)), C(E)), G(H)
        let paths = paths(&[None, Some(0), Some(1), Some(2), Some(0), Some(4), None, Some(6)]);
        assert_eq!(first_out_of_order(&paths), None);
        assert_eq!(Tree::new(&paths).row_order(MetricKind::Inclusive), [0, 1, 4, 2, 3, 5, 6, 7]);
    }

    #[test]
    fn breadth_first_order_is_refused() {
        assert_eq!(first_out_of_order(&paths(&[None, Some(0), Some(0), Some(1)])), Some(3));
        assert_eq!(first_out_of_order(&paths(&[Some(0)])), Some(0));
    }
}
