//! What plugins have itemised, such as a GPU's kernels, over all ranks of a pass.

use std::collections::HashMap;

use perfrig_experiment::{Experiment, PassRecord};
use perfrig_sdk::{Breakdown, Column, Item, Kind};
use serde::Serialize;

use crate::format::{function_name, quantity, shortened};
use crate::section::{Cell, Section};

const LINES: usize = 5;
const ROWS: usize = 100;

#[derive(Debug, Serialize)]
pub struct Itemised {
    name: String,
    plugin: String,
    pass: usize,
    /// Totals are their sum, and gauges their mean.
    ranks: usize,
    columns: Vec<Column>,
    items: Vec<Item>,
    caveats: Vec<String>,
}

impl Itemised {
    /// The main pass's, then each other from the first pass that has it.
    pub fn all(experiment: &Experiment) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for pass in experiment.main().into_iter().chain(&experiment.passes) {
            for outcome in pass.outcomes() {
                for breakdown in &outcome.breakdowns {
                    if !all
                        .iter()
                        .any(|known| known.name == breakdown.name && known.plugin == outcome.plugin)
                    {
                        all.push(Self::join(pass, &outcome.plugin, breakdown));
                    }
                }
            }
        }
        all
    }

    fn join(pass: &PassRecord, plugin: &str, first: &Breakdown) -> Self {
        let outcomes = pass.outcomes().filter(|outcome| outcome.plugin == plugin);
        let is_alike =
            |other: &&Breakdown| other.name == first.name && other.columns == first.columns;
        let parts: Vec<_> =
            outcomes.flat_map(|outcome| &outcome.breakdowns).filter(is_alike).collect();
        let (mut items, mut places) = (Vec::<(Item, f64)>::new(), HashMap::new());
        for item in parts.iter().flat_map(|part| &part.items) {
            let at = *places.entry(&item.name).or_insert(items.len());
            let Some((sum, count)) = items.get_mut(at) else {
                items.push((item.clone(), 1.0));
                continue;
            };
            *count += 1.0;
            sum.instance.take_if(|instance| Some(*instance) != item.instance);
            for ((sum, value), column) in
                sum.values.iter_mut().zip(&item.values).zip(&first.columns)
            {
                *sum = sum.zip(*value).map(|(sum, value)| match column.kind {
                    Kind::Gauge => sum + (value - sum) / *count,
                    _ => sum + value,
                });
            }
        }
        let mut items: Vec<Item> = items.into_iter().map(|counted| counted.0).collect();
        // The plugin's order holds for one rank. For several, their times say what it would be.
        if let Some(at) =
            first.columns.iter().position(|column| column.unit == "s").filter(|_| parts.len() > 1)
        {
            let time = |item: &Item| item.values.get(at).copied().flatten().unwrap_or(0.0);
            items.sort_by(|a, b| time(b).total_cmp(&time(a)));
        }
        let mut caveats: Vec<String> = parts.iter().flat_map(|part| part.caveats.clone()).collect();
        caveats.sort();
        caveats.dedup();
        let (name, columns) = (first.name.clone(), first.columns.clone());
        let (plugin, pass, ranks) = (plugin.into(), pass.number, parts.len());
        Self { name, plugin, pass, ranks, columns, items, caveats }
    }

    pub fn breakdown(&self) -> Breakdown {
        let mut breakdown = Breakdown::new(&self.name, self.columns.clone());
        (breakdown.items, breakdown.caveats) = (self.items.clone(), self.caveats.clone());
        breakdown
    }

    pub fn section(&self, names_pass: bool) -> Section {
        let mut heading = self.name.clone();
        if self.ranks > 1 {
            heading += &format!(", {} ranks together", self.ranks);
        }
        if names_pass {
            heading += &format!(", pass {}", self.pass);
        }
        let mut section = Section::new(Cell::new(heading, self.caveats.join("; "))).weighing(2.0);
        let names = self.columns.iter().map(|column| column.name.clone());
        section.columns = ["Name".into()].into_iter().chain(names).collect();
        for (at, item) in self.items.iter().take(ROWS).enumerate() {
            let values = item.values.iter().zip(&self.columns);
            let cells = values
                .map(|(value, column)| (column, value.map(|value| quantity(value, &column.unit))));
            let shown = cells.clone().map(|cell| cell.1.unwrap_or("not measured".into()));
            let row = [shortened(&item.name, 200)].into_iter().chain(shown);
            section.rows.push(row.map(Cell::from).collect());
            if at < LINES {
                let named =
                    cells.filter_map(|(column, text)| Some(format!("{} {}", column.name, text?)));
                section.line(&function_name(&item.name, 40), named.collect::<Vec<_>>().join(", "));
            }
        }
        let more = |shown: usize| self.items.len().checked_sub(shown).filter(|count| *count > 0);
        let more =
            |shown| more(shown).map(|count| format!("and {count} more, which --format json lists"));
        more(LINES).into_iter().for_each(|text| section.line("", text));
        section.rows.extend(more(ROWS).map(|text| vec![text.into()]));
        section
    }
}
