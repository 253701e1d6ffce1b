//! The rows of a heat map: one for each task or node, or for each few.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::format::shortened;

const MOST_OF_TASKS: usize = 512;
const MOST_OF_NODES: usize = 128;
const LONGEST_NAME: usize = 40;

#[derive(Debug, Default, Serialize)]
pub struct Lanes {
    pub tasks: Vec<String>,
    pub nodes: Vec<String>,
}

/// A step's number, and a task's.
pub type TaskKey = (u32, u32);

/// Gives each member's lane, and each lane's name. One member alone has none.
fn share<K: Copy + Ord>(
    members: &[K],
    most: usize,
    name: impl Fn(K, K) -> String,
) -> (BTreeMap<K, usize>, Vec<String>) {
    let groups =
        || members.chunks(members.len().div_ceil(most).max(1)).filter(|_| members.len() > 1);
    let lanes =
        groups().enumerate().flat_map(|(lane, group)| group.iter().map(move |it| (*it, lane)));
    (lanes.collect(), groups().map(|group| name(group[0], group[group.len() - 1])).collect())
}

impl Lanes {
    /// `tasks` have their nodes, and `word` is that for one.
    pub fn of_tasks(
        &mut self,
        tasks: &BTreeMap<TaskKey, &str>,
        word: &str,
    ) -> BTreeMap<TaskKey, usize> {
        let keys: Vec<TaskKey> = tasks.keys().copied().collect();
        let has_steps = keys.first().map(|key| key.0) != keys.last().map(|key| key.0);
        let has_nodes = tasks.values().zip(tasks.values().skip(1)).any(|(a, b)| a != b);
        let number = |(step, task): TaskKey| {
            if has_steps { format!("{step}.{task}") } else { task.to_string() }
        };
        let name = |first: TaskKey, last: TaskKey| {
            let is_one_node = tasks.range(first..=last).all(|(_, node)| *node == tasks[&first]);
            let on = (has_nodes && is_one_node)
                .then(|| format!(" on {}", shortened(tasks[&first], LONGEST_NAME)));
            match (first == last, on.unwrap_or_default()) {
                (true, on) => format!("{word} {}{on}", number(first)),
                (false, on) => format!("{word}s {}-{}{on}", number(first), number(last)),
            }
        };
        let lanes;
        (lanes, self.tasks) = share(&keys, MOST_OF_TASKS, name);
        lanes
    }

    pub fn of_nodes<'a>(&mut self, nodes: &[&'a str]) -> BTreeMap<&'a str, usize> {
        let name =
            |first: &str, last: &str| match [first, last].map(|it| shortened(it, LONGEST_NAME)) {
                [only, _] if first == last => only,
                [first, last] => format!("{first} to {last}"),
            };
        let lanes;
        (lanes, self.nodes) = share(nodes, MOST_OF_NODES, name);
        lanes
    }
}
