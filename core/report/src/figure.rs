//! A number that carries its limits with it.

use std::borrow::Borrow;

use perfrig_experiment::Outcome;
use perfrig_sdk::Metric;
use serde::Serialize;

use crate::caveat::Caveat;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Figure {
    pub value: f64,
    pub unit: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<Caveat>,
    /// The seconds that it covers, if it stops before the end. For a sum, those that make its rate
    /// the sum of its parts' rates.
    #[serde(skip)]
    pub until: Option<f64>,
}

impl Figure {
    pub fn new(value: f64, unit: &str) -> Self {
        Self { value, unit: unit.into(), caveats: Vec::new(), until: None }
    }

    pub fn with(mut self, caveats: impl IntoIterator<Item: Borrow<Caveat>>) -> Self {
        caveats.into_iter().for_each(|caveat| caveat.borrow().add_to(&mut self.caveats));
        self
    }

    pub fn is_partial(&self) -> bool {
        self.caveats.iter().any(Caveat::is_partial)
    }

    pub fn of_metric(metric: &Metric) -> Self {
        Self::new(metric.value, &metric.unit).with(Caveat::stored(
            &metric.caveat,
            false,
            metric.until,
        ))
    }

    /// With what its source says of all its numbers.
    pub fn within(self, Outcome { remarks, .. }: &Outcome) -> Self {
        self.with(Caveat::stored(&remarks.caveats, remarks.is_partial, None))
    }

    /// Turns KiB and MiB into bytes.
    pub fn in_base_unit(self) -> Self {
        match self.unit.as_str() {
            "KiB" => Self { value: self.value * 1024.0, unit: "B".into(), ..self },
            "MiB" => Self { value: self.value * perfrig_machine::MIB, unit: "B".into(), ..self },
            _ => self,
        }
    }

    /// The mean rate, over the time that the figure covers.
    pub fn per_second(&self, wall_seconds: f64, unit: &str) -> Option<Self> {
        let seconds = Some(self.until.unwrap_or(wall_seconds)).filter(|seconds| *seconds > 0.0)?;
        Some(Self::new(self.value / seconds, unit).with(&self.caveats))
    }
}
