use serde::{Deserialize, Serialize};

use crate::Column;

/// The program's numbers for a whole pass, itemised by name: a GPU's kernels, for example.
///
/// A column of [`crate::Kind::Total`] adds up over items and ranks. A gauge does not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Breakdown {
    /// Its heading in reports, such as `GPU kernels`.
    pub name: String,
    /// What each item has a value for.
    pub columns: Vec<Column>,
    /// The most important first. At most [`Breakdown::MAX_ITEMS`].
    pub items: Vec<Item>,
    /// Limits of all its numbers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
}

/// One line of a [`Breakdown`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Item {
    /// Any text. Only the first 1000 characters are kept.
    pub name: String,
    /// Which device, where there is an item for each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<u32>,
    /// One for each column. `None` if it was not measured.
    pub values: Vec<Option<f64>>,
}

const LONGEST_NAME: usize = 1000;

impl Breakdown {
    /// Further items are left out, with a caveat.
    pub const MAX_ITEMS: usize = 1000;

    /// A breakdown with no items yet.
    pub fn new(name: &str, columns: impl IntoIterator<Item = Column>) -> Self {
        Self { name: name.into(), columns: columns.into_iter().collect(), ..Self::default() }
    }

    /// Adds an item.
    pub fn add(&mut self, name: &str, instance: Option<u32>, values: Vec<Option<f64>>) {
        self.items.push(Item { name: name.into(), instance, values });
    }

    /// Makes it what readers may rely on: bounded, and with one value for each column.
    pub(crate) fn tidy(&mut self) {
        if self.items.len() > Self::MAX_ITEMS {
            self.caveats.push(format!("only {} of {} items", Self::MAX_ITEMS, self.items.len()));
            self.items.truncate(Self::MAX_ITEMS);
        }
        for item in &mut self.items {
            item.name = item.name.chars().take(LONGEST_NAME).collect();
            item.values.resize(self.columns.len(), None);
        }
    }
}
