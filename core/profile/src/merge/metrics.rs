//! The metrics of a merged profile. Its counters may come from several runs.

use perfrig_sdk::profile::{Cost, Exact, Metric};

use super::ranks::{Outline, RankFile};

#[derive(Default)]
pub struct Metrics<'a> {
    pub list: Vec<Metric>,
    /// How many of them are no counters.
    plain: usize,
    pub runs: Vec<CountedRun<'a>>,
}

pub struct CountedRun<'a> {
    pub ranks: &'a [RankFile],
    pub outlines: Vec<CountedRank>,
    /// Those that no earlier run has.
    pub counters: Vec<String>,
}

pub struct CountedRank {
    pub metrics: Vec<Metric>,
    /// By thread.
    pub is_exact: Vec<bool>,
}

fn exact(outline: &Outline) -> Option<&Exact> {
    outline.details.exact.as_ref()
}

fn counters(outline: &Outline) -> &[String] {
    exact(outline).map_or(&[], |exact| &exact.counters)
}

fn exact_threads(outline: &Outline) -> impl Iterator<Item = (u32, &str)> {
    let threads = outline.threads.iter().filter(|thread| thread.is_exact);
    threads.map(|thread| (thread.process, thread.name.as_str()))
}

impl<'a> Metrics<'a> {
    /// Those of counted calls come first, as in Score-P's profiles.
    pub fn of(outlines: &[Outline], has_time: bool) -> Self {
        let mut list: Vec<Metric> = Vec::new();
        for outline in
            outlines.iter().find(|outline| exact(outline).is_some()).into_iter().chain(outlines)
        {
            for metric in &outline.metrics {
                let is_wanted = !counters(outline).contains(&metric.name)
                    && (has_time || metric.name != Metric::TIME);
                if is_wanted && list.iter().all(|known| known.name != metric.name) {
                    list.push(metric.clone());
                }
            }
        }
        Self { plain: list.len(), list, runs: Vec::new() }
    }

    /// A run is left out, with a caveat, unless it has counts for every thread of the `main` one.
    pub fn add_counters(
        &mut self,
        ranks: &'a [RankFile],
        outlines: &[Outline],
        main: &[Outline],
        caveats: &mut Vec<String>,
    ) {
        let Some(names) = outlines.iter().map(counters).find(|names| !names.is_empty()) else {
            return;
        };
        let is_alike = |(own, main): (&Outline, &Outline)| {
            (counters(own) == names || exact(own).is_none())
                && own.details.incomplete == main.details.incomplete
                && exact_threads(own).eq(exact_threads(main))
        };
        let differs = outlines.len() != main.len() || !outlines.iter().zip(main).all(is_alike);
        let failure = outlines.iter().find_map(|outline| exact(outline)?.uncounted.as_deref());
        if let Some(why) =
            failure.or(differs.then_some("their run had other threads, or ended otherwise"))
        {
            return caveats
                .push(format!("call paths have no counts of {}: {why}", names.join(", ")));
        }
        let mut counters = names.to_vec();
        counters.retain(|name| self.list.iter().all(|known| known.name != *name));
        self.list.extend(counters.iter().map(|name| Metric::count(name, name, "#")));
        let of_rank = |outline: &Outline| CountedRank {
            metrics: outline.metrics.clone(),
            is_exact: outline.threads.iter().map(|thread| thread.is_exact).collect(),
        };
        self.runs.push(CountedRun {
            ranks,
            outlines: outlines.iter().map(of_rank).collect(),
            counters,
        });
    }

    /// Keeps the costs of these `counters`, or else of all that is no counter, and gives them the
    /// numbers of the list in place of a rank's `own`.
    pub fn keep(&self, costs: &mut Vec<Cost>, own: &[Metric], counters: Option<&[String]>) {
        let number = |metric: &Metric| {
            let position = self.list.iter().position(|known| known.name == metric.name)?;
            let is_wanted =
                counters.map_or(position < self.plain, |names| names.contains(&metric.name));
            is_wanted.then_some(position as u32)
        };
        let numbers: Vec<Option<u32>> = own.iter().map(number).collect();
        costs.retain_mut(|cost| {
            numbers[cost.metric as usize].map(|number| cost.metric = number).is_some()
        });
    }
}
