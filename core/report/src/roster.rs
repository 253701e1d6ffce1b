//! Ranks side by side, and nodes, with the one that stands out.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_machine::MIB;
use perfrig_sdk::check::{Evidence, Task};
use perfrig_series::find_outliers;
use serde::Serialize;

use crate::calls::Calls;
use crate::format::{counted, quantity, shortened};
use crate::series::{NodeMeans, brief};

/// Of more, the page gets those at both ends of each measure.
const MOST_ROWS: usize = 1000;
const ROWS_AT_END: usize = 50;
/// The highest is not named unless it is so many times the mean.
const LEAST_EXCESS: f64 = 1.05;

#[derive(Clone, Serialize)]
struct Measure {
    title: &'static str,
    unit: &'static str,
    /// The least distance from the median that matters.
    #[serde(skip)]
    least: f64,
    #[serde(skip)]
    values: Vec<Option<f64>>,
    median: f64,
}

/// Its name, what else is said of it, its values, and the measures in which it stands out.
type Row = (String, String, Vec<Option<f32>>, Vec<usize>);

#[derive(Serialize)]
pub struct Roster {
    /// As in `node`.
    pub word: &'static str,
    count: usize,
    measures: Vec<Measure>,
    rows: Vec<Row>,
    #[serde(skip)]
    pub headline: String,
    #[serde(skip)]
    pub has_outlier: bool,
}

impl Measure {
    fn new(title: &'static str, unit: &'static str, least: f64, values: Vec<Option<f64>>) -> Self {
        Self { title, unit, least, values, median: 0.0 }
    }

    /// The positions of the members that have a value, the lowest first.
    fn ascending(&self) -> Vec<(usize, f64)> {
        let known = self.values.iter().enumerate().filter_map(|(at, value)| Some((at, (*value)?)));
        let mut all = Vec::from_iter(known);
        all.sort_by(|a, b| a.1.total_cmp(&b.1));
        all
    }

    /// The farthest come first.
    fn outliers(&self) -> Vec<usize> {
        let named = self.ascending().into_iter().rev().map(|(at, value)| (at.to_string(), value));
        let far = find_outliers(self.title, self.unit, self.least, named.collect());
        far.iter().filter_map(|outlier| outlier.node.parse().ok()).collect()
    }

    /// For use in a sentence.
    fn name(&self) -> String {
        match self.title.split_at(1) {
            (first, rest) if rest.starts_with(char::is_lowercase) => first.to_lowercase() + rest,
            _ => self.title.into(),
        }
    }

    fn in_words(&self, value: f64) -> String {
        match self.unit.strip_suffix("/s") {
            Some(unit) => quantity(value, unit) + "/s",
            None => quantity(value, self.unit),
        }
    }

    fn against_median(&self, member: usize) -> String {
        let [value, median] =
            [self.values[member].unwrap_or_default(), self.median].map(|it| self.in_words(it));
        format!("{} {value}, against a median of {median}", self.name())
    }
}

impl Roster {
    /// Each member has its name, and what else is said of it. The first measure tells the worst.
    fn new(
        word: &'static str,
        members: Vec<(String, String)>,
        mut measures: Vec<Measure>,
    ) -> Option<Self> {
        measures.retain(|it| it.values.iter().flatten().any(|value| *value > 0.0));
        let count = Some(members.len()).filter(|count| *count > 1 && !measures.is_empty())?;
        let mut shown = BTreeSet::from_iter((0..count).filter(|_| count <= MOST_ROWS));
        let (mut odd, mut oddest) = (BTreeMap::<usize, Vec<usize>>::new(), None);
        for (number, measure) in measures.iter_mut().enumerate() {
            let (all, far) = (measure.ascending(), measure.outliers());
            measure.median = (all[(all.len() - 1) / 2].1 + all[all.len() / 2].1) / 2.0;
            let ends = all.iter().take(ROWS_AT_END).chain(all.iter().rev().take(ROWS_AT_END));
            shown.extend(ends.map(|(at, _)| *at));
            oddest = oddest.or(far.first().copied());
            far.into_iter().for_each(|at| odd.entry(at).or_default().push(number));
        }
        let row = |at: usize| {
            let values = measures.iter().map(|it| it.values[at].map(brief)).collect();
            let (name, detail) = members[at].clone();
            (name, detail, values, odd.get(&at).cloned().unwrap_or_default())
        };
        let rows = shown.into_iter().map(row).collect();
        let (headline, has_outlier) = (String::new(), oddest.is_some());
        let mut roster = Self { word, count, measures, rows, headline, has_outlier };
        let name = |at: usize| match &members[at] {
            (name, detail) if word == "node" || detail.is_empty() => format!("{word} {name}"),
            (name, detail) => format!("{word} {name} {detail}"),
        };
        let mut sentences = Vec::new();
        if let Some(at) = oddest {
            let parts = odd[&at].iter().take(3).map(|it| roster.measures[*it].against_median(at));
            sentences.push(format!(
                "{} stands out: {}.",
                name(at),
                Vec::from_iter(parts).join("; ")
            ));
        }
        if odd.len() > 1 {
            sentences.push(format!(
                "Also marked: {}.",
                counted(odd.len() - 1, &format!("other {word}"))
            ));
        }
        sentences.extend(roster.highest(oddest, &name));
        let capital = |text: &String| text[..1].to_uppercase() + &text[1..];
        roster.headline = Vec::from_iter(sentences.iter().map(capital)).join(" ");
        Some(roster)
    }

    /// A sentence on the first measure, unless its highest is `named` already.
    fn highest(&self, named: Option<usize>, name: &dyn Fn(usize) -> String) -> Option<String> {
        let first = &self.measures[0];
        let all = first.ascending();
        let mean = all.iter().map(|(_, value)| value).sum::<f64>() / all.len() as f64;
        let (at, most) = *all.last().filter(|(at, _)| Some(*at) != named)?;
        let (what, value) = (first.name(), first.in_words(most));
        match most >= LEAST_EXCESS * mean {
            true => Some(format!(
                "{} has the most {what}: {value}, which is {:.2} times the mean.",
                name(at),
                most / mean
            )),
            false => named
                .is_none()
                .then(|| format!("No {} has 5% more {what} than the mean.", self.word)),
        }
    }
}

/// Of the nodes, and of the ranks. `word` is that for a rank.
pub fn all(
    evidence: &Evidence,
    calls: Option<&Calls>,
    traffic: &[NodeMeans],
    word: &'static str,
) -> Vec<Roster> {
    let profiled = calls.map(|calls| &calls.ranks);
    let tasks = evidence
        .nodes
        .iter()
        .flat_map(|node| node.tasks.iter().map(|task| (task.rank, &*node.name, Some(task))));
    let mut ranks: Vec<(u32, &str, Option<&Task>)> = tasks.collect();
    // A lone profile has no tasks, and one task may have started all ranks.
    if ranks.len() < 2 {
        ranks = profiled.into_iter().flatten().map(|(rank, it)| (*rank, &*it.node, None)).collect();
    }
    ranks.sort_by_key(|rank| rank.0);
    let time = |at: usize| {
        ranks.iter().map(|rank| Some(profiled?.get(&rank.0)?.seconds[at])).collect::<Vec<_>>()
    };
    let of_task =
        |value: fn(&Task) -> Option<f64>| ranks.iter().map(|rank| value(rank.2?)).collect();
    let (tenth, is_sampled) = (0.1 * evidence.wall_seconds, calls.is_some_and(|it| it.is_sampled));
    let has_mpi = time(1).iter().flatten().any(|seconds| *seconds > 0.0);
    let measures = vec![
        Measure::new(if has_mpi { "Work outside MPI" } else { "Work" }, "s", tenth, time(0)),
        Measure::new(
            if is_sampled { "CPU time in MPI" } else { "Time in MPI" },
            "s",
            tenth,
            time(1),
        ),
        Measure::new("CPU time", "s", tenth, of_task(|task| task.cpu_seconds)),
        Measure::new("Wall time", "s", tenth, of_task(|task| Some(task.wall_seconds))),
        Measure::new("Peak memory", "B", 64.0 * MIB, of_task(|task| task.peak_memory)),
        Measure::new("Read and written", "B", 64.0 * MIB, of_task(|task| task.io_bytes)),
        Measure::new("Clock rate", "GHz", 0.2, of_task(|task| Some(task.kilohertz? * 1e-6))),
        Measure::new("GPU use", "%", 10.0, of_task(|task| task.gpu_percent)),
    ];

    let mut nodes = BTreeMap::<&str, Vec<usize>>::new();
    ranks.iter().enumerate().for_each(|(at, rank)| nodes.entry(rank.1).or_default().push(at));
    let mean_of_ranks = |measure: &Measure| {
        let mean = |own: &Vec<usize>| {
            Some(own.iter().map(|at| measure.values[*at]).sum::<Option<f64>>()? / own.len() as f64)
        };
        Measure { values: nodes.values().map(mean).collect(), ..measure.clone() }
    };
    let of_whole_node = |NodeMeans { title, unit, by_node }: &NodeMeans| {
        let least = if *unit == "W" { 10.0 } else { MIB };
        Measure::new(
            title,
            unit,
            least,
            nodes.keys().map(|node| by_node.get(*node).copied()).collect(),
        )
    };
    let by_node =
        measures.iter().map(mean_of_ranks).chain(traffic.iter().map(of_whole_node)).collect();
    let node_names =
        nodes.iter().map(|(name, own)| (shortened(name, 60), counted(own.len(), word)));
    let rank_names = ranks.iter().map(|(rank, node, _)| {
        (
            rank.to_string(),
            if nodes.len() > 1 { format!("on {}", shortened(node, 60)) } else { String::new() },
        )
    });
    let rosters = [
        Roster::new("node", node_names.collect(), by_node),
        Roster::new(word, rank_names.collect(), measures),
    ];
    rosters.into_iter().flatten().collect()
}
