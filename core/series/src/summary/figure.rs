use perfrig_sdk::Scope;
use serde::{Serialize, Serializer};

#[derive(Debug, Serialize)]
pub struct Figure {
    /// Its key in JSON.
    #[serde(skip)]
    pub name: String,
    pub label: String,
    pub value: f64,
    pub unit: String,
    /// `node` is all that ran on the nodes, not only the job.
    pub scope: Scope,
    /// Where it comes from, or what it leaves out.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

impl Figure {
    pub(super) fn new(label: &str, value: f64, unit: &str, scope: Scope) -> Self {
        let name = label.to_lowercase().replace(',', "").replace(' ', "_");
        Self { name, label: label.into(), value, unit: unit.into(), scope, detail: String::new() }
    }

    pub(super) fn detail(mut self, detail: impl AsRef<str>) -> Self {
        let separator =
            if self.detail.is_empty() || detail.as_ref().is_empty() { "" } else { "; " };
        self.detail += &format!("{separator}{}", detail.as_ref());
        self
    }
}

pub(super) fn by_name<S: Serializer>(figures: &[Figure], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(figures.iter().map(|figure| (&figure.name, figure)))
}

/// Empty if nothing is missing.
pub(super) fn share(known: usize, all: usize, what: &str) -> String {
    if known < all { format!("only {known} of {all} {what}") } else { String::new() }
}

pub(super) const PARTIAL: &str = "not measured all the time";
