//! A counter group's events and metrics, over all ranks of its pass.

use perfrig_experiment::{CounterGroup, Experiment};
use perfrig_sdk::Scope;
use serde::Serialize;

use super::figures::Figure;

#[derive(Debug, Serialize)]
pub struct Counters {
    pub group: String,
    pub backend: String,
    pub pass: usize,
    /// How many ranks counted it. Events are their sum, and metrics their mean.
    pub ranks: usize,
    pub events: Vec<Named>,
    pub metrics: Vec<Named>,
    /// Whether every event was counted.
    #[serde(skip)]
    pub is_whole: bool,
}

#[derive(Debug, Serialize)]
pub struct Named {
    pub name: String,
    pub scope: Scope,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<u32>,
    #[serde(flatten)]
    pub figure: Figure,
    #[serde(skip)]
    parts: usize,
}

impl Named {
    fn add_to(self, list: &mut Vec<Self>) {
        let is_same = |it: &&mut Self| {
            (&it.name, it.scope, it.instance) == (&self.name, self.scope, self.instance)
        };
        match list.iter_mut().find(is_same) {
            Some(sum) => {
                sum.figure =
                    Figure { value: sum.figure.value + self.figure.value, ..sum.figure.clone() }
                        .with(&self.figure.caveats);
                sum.parts += 1;
            }
            None => list.push(self),
        }
    }
}

impl Counters {
    pub fn all(experiment: &Experiment) -> Vec<Self> {
        let mut all: Vec<Vec<&CounterGroup>> = Vec::new();
        for group in experiment.shown_counters() {
            let key = |it: &CounterGroup| (it.group.clone(), it.backend.clone(), it.pass);
            match all.iter_mut().find(|ranks| key(ranks[0]) == key(group)) {
                Some(ranks) => ranks.push(group),
                None => all.push(vec![group]),
            }
        }
        let planned = |number| {
            experiment.passes.iter().find(|it| it.number == number).map(|it| it.plan.processes)
        };
        all.iter()
            .map(|ranks| Self::join(ranks, planned(ranks[0].pass).unwrap_or(1) as usize))
            .collect()
    }

    fn join(ranks: &[&CounterGroup], planned: usize) -> Self {
        let (mut events, mut metrics) = (Vec::new(), Vec::new());
        for group in ranks {
            let named = |name: &String, scope, instance, figure: Figure| Named {
                name: name.clone(),
                scope,
                instance,
                figure: figure.with(&group.caveats),
                parts: 1,
            };
            for (count, value) in group.counts.iter().filter_map(|it| Some((it, it.value()?))) {
                let scaled = count.coverage.map(|it| match ranks.len() {
                    1 => format!("scaled from {:.1}% of the time", it * 100.0),
                    _ => "scaled from part of the time".into(),
                });
                let value = if count.scale.is_some() { value } else { value.round() };
                let figure = Figure::new(value, &count.unit).with(&count.caveat).with(&scaled);
                named(&count.event, count.scope, count.instance, figure).add_to(&mut events);
            }
            for metric in &group.metrics {
                named(&metric.name, metric.scope, None, Figure::of_metric(metric))
                    .add_to(&mut metrics);
            }
        }
        for event in events.iter_mut().filter(|it| it.scope == Scope::Task && it.parts < planned) {
            event.figure.caveats.push(format!("only {} of {planned} ranks", event.parts));
        }
        for metric in metrics.iter_mut().filter(|it| it.parts > 1) {
            metric.figure.value /= metric.parts as f64;
            metric.figure.caveats.push(format!("mean of {} ranks", metric.parts));
        }
        let CounterGroup { group, backend, pass, .. } = ranks[0];
        Self {
            group: group.clone(),
            backend: backend.clone(),
            pass: *pass,
            ranks: ranks.len(),
            is_whole: ranks.iter().flat_map(|it| &it.counts).all(|it| it.raw.is_some()),
            events,
            metrics,
        }
    }
}
