//! What each path of a profile with lines counts for: a function, a line, and a node of the tree.

use std::collections::HashMap;

use perfrig_profile::OwnFrames;
use perfrig_sdk::profile::{Frame, FrameKind, Numbered, Profile};

/// Paths that count together, of which several may be on one stack.
#[derive(Default)]
pub struct Groups {
    pub count: usize,
    /// By path.
    pub of: Vec<u32>,
    /// By path: whether none of its callers is in its group.
    is_outermost: Vec<bool>,
}

/// A cost without callees, and with them.
pub type Sum = [f64; 2];

impl Groups {
    fn new(of: Vec<u32>, count: usize, order: &[(u32, bool)]) -> Self {
        let (mut open, mut is_outermost) = (vec![0; count], vec![false; of.len()]);
        for (path, is_entered) in order.iter().map(|(path, is)| (*path as usize, *is)) {
            let open = &mut open[of[path] as usize];
            is_outermost[path] |= is_entered && *open == 0;
            *open += if is_entered { 1 } else { -1 };
        }
        Self { count, of, is_outermost }
    }

    /// A group that is on a stack twice counts once.
    pub fn sums(&self, by_path: &[Sum]) -> Vec<Sum> {
        let mut sums = vec![[0.0; 2]; self.count];
        for (path, [own, total]) in by_path.iter().enumerate() {
            let sum = &mut sums[self.of[path] as usize];
            sum[0] += own;
            sum[1] += if self.is_outermost[path] { *total } else { 0.0 };
        }
        sums
    }
}

pub struct Function<'a> {
    pub frame: &'a Frame,
    pub is_always_inlined: bool,
    /// Whether it is the user's own on some stack.
    pub is_own: bool,
    /// The programs and libraries that hold it.
    pub modules: Vec<&'a str>,
}

pub struct Shape<'a> {
    pub functions: Vec<Function<'a>>,
    /// Each with its caller and its function. A caller comes before its callees.
    pub nodes: Numbered<(Option<u32>, u32)>,
    /// Each with its function.
    pub lines: Numbered<(u32, Option<u32>)>,
    pub by_function: Groups,
    pub by_node: Groups,
    pub by_line: Groups,
}

/// Each path as it is entered, and as it is left.
fn walk(model: &Profile) -> Vec<(u32, bool)> {
    let (mut callees, mut waiting) = (vec![Vec::new(); model.paths.list().len()], Vec::new());
    for (number, path) in model.paths.iter() {
        let siblings = path.caller.map_or(&mut waiting, |caller| &mut callees[caller as usize]);
        siblings.push((number, true));
    }
    let mut order = Vec::new();
    while let Some((path, is_entered)) = waiting.pop() {
        order.push((path, is_entered));
        if is_entered {
            waiting.push((path, false));
            waiting.append(&mut callees[path as usize]);
        }
    }
    order
}

impl<'a> Shape<'a> {
    pub fn new(model: &'a Profile, owners: &OwnFrames) -> Self {
        let (mut functions, mut numbers) = (Vec::new(), HashMap::new());
        let mut number_of = |frame: &'a Frame| {
            let holder = if frame.file.is_empty() { &frame.module } else { &frame.file };
            let line = frame.line.filter(|_| frame.kind == FrameKind::Interpreted);
            let number = *numbers.entry((&frame.name, holder, line)).or_insert_with(|| {
                let modules = Vec::new();
                functions.push(Function { frame, is_always_inlined: true, is_own: false, modules });
                functions.len() - 1
            });
            functions[number].is_always_inlined &= frame.kind == FrameKind::Inlined;
            functions[number].modules.push(&frame.module);
            number as u32
        };
        let of_frame: Vec<u32> = model.frames.list().iter().map(&mut number_of).collect();

        let (mut nodes, mut lines) = (Numbered::default(), Numbered::default());
        let mut of: Vec<[u32; 3]> = Vec::with_capacity(model.paths.list().len());
        for (number, path) in model.paths.iter() {
            let (caller, function) =
                (path.caller.map(|at| of[at as usize]), of_frame[path.frame as usize]);
            let is_own = owners.of(number) == Some(number);
            functions[function as usize].is_own |= is_own;
            // A library's inlined code, such as a vector's `[]`, is part of the line that uses it.
            let is_folded = !is_own && model.frames[path.frame].kind == FrameKind::Inlined;
            of.push(caller.filter(|_| is_folded).unwrap_or_else(|| {
                let node = nodes.number(&(caller.map(|caller| caller[1]), function));
                [function, node, lines.number(&(function, path.line))]
            }));
        }
        let order = walk(model);
        let groups =
            |at: usize, count| Groups::new(of.iter().map(|it| it[at]).collect(), count, &order);
        Self {
            by_function: groups(0, functions.len()),
            by_node: groups(1, nodes.list().len()),
            by_line: groups(2, lines.list().len()),
            functions,
            nodes,
            lines,
        }
    }
}
