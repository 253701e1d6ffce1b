//! A counter group's events and metrics, over all ranks of its pass.

use perfrig_experiment::{CounterGroup, Experiment};
use perfrig_sdk::Scope;
use serde::Serialize;

use crate::caveat::Caveat;
use crate::figure::Figure;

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
    /// Whether it was counted without being asked for.
    #[serde(skip)]
    pub is_default: bool,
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
        let is_same = |other: &&mut Self| {
            (&other.name, other.scope, other.instance) == (&self.name, self.scope, self.instance)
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
            let key =
                |group: &CounterGroup| (group.group.clone(), group.backend.clone(), group.pass);
            match all.iter_mut().find(|ranks| key(ranks[0]) == key(group)) {
                Some(ranks) => ranks.push(group),
                None => all.push(vec![group]),
            }
        }
        let planned = |number| {
            experiment
                .passes
                .iter()
                .find(|pass| pass.number == number)
                .map(|pass| pass.plan.processes)
        };
        let settings = &experiment.settings;
        all.iter()
            .map(|ranks| Self {
                is_default: !settings.chosen.groups
                    && settings.base.groups.contains(&ranks[0].group),
                ..Self::join(ranks, planned(ranks[0].pass).unwrap_or(1) as usize)
            })
            .collect()
    }

    fn join(ranks: &[&CounterGroup], planned: usize) -> Self {
        let (mut events, mut metrics) = (Vec::new(), Vec::new());
        for group in ranks {
            let of_group = Caveat::stored(&group.caveats, group.is_partial, group.until);
            let named = |name: &String, scope, instance, figure: Figure| Named {
                name: name.clone(),
                scope,
                instance,
                figure: figure.with(&of_group),
                parts: 1,
            };
            for (count, value) in
                group.counts.iter().filter_map(|count| Some((count, count.value()?)))
            {
                let percent = count.coverage.map(|share| (share * 1000.0).round() / 10.0);
                let scaled =
                    percent.map(|percent| Caveat::Scaled((ranks.len() == 1).then_some(percent)));
                let value = if count.scale.is_some() { value } else { value.round() };
                let figure = Figure::new(value, &count.unit)
                    .with(Caveat::stored(&count.caveat, false, count.until))
                    .with(scaled);
                named(&count.event, count.scope, count.instance, figure).add_to(&mut events);
            }
            for metric in &group.metrics {
                named(&metric.name, metric.scope, None, Figure::of_metric(metric))
                    .add_to(&mut metrics);
            }
        }
        for event in
            events.iter_mut().filter(|event| event.scope == Scope::Task && event.parts < planned)
        {
            event.figure.caveats.push(Caveat::OnlySome {
                found: event.parts,
                expected: planned,
                of: "ranks",
            });
        }
        for metric in metrics.iter_mut().filter(|metric| metric.parts > 1) {
            metric.figure.value /= metric.parts as f64;
            metric.figure.caveats.push(Caveat::MeanOfRanks(metric.parts));
        }
        let CounterGroup { group, backend, pass, .. } = ranks[0];
        Self {
            group: group.clone(),
            backend: backend.clone(),
            pass: *pass,
            ranks: ranks.len(),
            is_whole: ranks.iter().flat_map(|group| &group.counts).all(|count| count.raw.is_some()),
            is_default: false,
            events,
            metrics,
        }
    }
}
