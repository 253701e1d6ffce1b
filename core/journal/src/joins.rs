//! Lets a source add columns to another source's table.

use std::collections::BTreeMap;

use perfrig_sdk::wire::Row;
use perfrig_sdk::{Kind, Table};

/// A slot, and the position of one of its tables as the plugin gives them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TableId {
    slot: u16,
    position: usize,
}

struct Join {
    addition: TableId,
    owner: TableId,
    width: usize,
    /// The addition's latest row with a value, until the owner's next takes it along.
    waiting: Option<Row>,
}

#[derive(Default)]
pub struct Joins(Vec<Join>);

/// Only levels can wait for another source's row, or miss it.
fn fits(addition: &Table, owner: &Table) -> bool {
    let is_new = |name| owner.columns.iter().all(|column| !column.name.eq_ignore_ascii_case(name));
    addition.scope == owner.scope
        && addition.columns.len() + owner.columns.len() <= Table::MAX_COLUMNS
        && addition.columns.iter().all(|column| column.kind == Kind::Gauge && is_new(&column.name))
}

impl Joins {
    /// Settles the tables of each slot. A slot that cannot have its own gets the table in the way.
    pub fn settle(
        given: Vec<(u16, Vec<Table>)>,
    ) -> (Self, BTreeMap<u16, Result<Vec<Table>, String>>) {
        let mut owners: BTreeMap<String, (TableId, Table)> = BTreeMap::new();
        let (mut joins, mut settled) = (Vec::new(), BTreeMap::new());
        let (additions, others): (Vec<_>, Vec<_>) =
            given.into_iter().partition(|(_, tables)| tables.iter().any(|table| table.joins));
        for (slot, tables) in others.into_iter().chain(additions) {
            let is_in_the_way = |table: &&Table| {
                owners
                    .get(&table.name)
                    .is_some_and(|(_, owner)| !(table.joins && fits(table, owner)))
            };
            if let Some(table) = tables.iter().find(is_in_the_way) {
                settled.insert(slot, Err(table.name.clone()));
                continue;
            }
            settled.insert(slot, Ok(Vec::new()));
            for (position, table) in tables.into_iter().enumerate() {
                let addition = TableId { slot, position };
                if let Some((owner, whole)) = owners.get_mut(&table.name) {
                    let width = table.columns.len();
                    joins.push(Join { addition, owner: *owner, width, waiting: None });
                    whole.columns.extend(table.columns);
                } else {
                    owners.insert(table.name.clone(), (addition, table));
                }
            }
        }
        let in_order: BTreeMap<TableId, Table> = owners.into_values().collect();
        for (TableId { slot, .. }, table) in in_order {
            settled
                .get_mut(&slot)
                .into_iter()
                .flatten()
                .for_each(|tables| tables.push(table.clone()));
        }
        (Self(joins), settled)
    }

    /// Turns the rows that a plugin gave into those of its settled tables.
    pub fn apply(&mut self, slot: u16, mut rows: Vec<Row>) -> Vec<Row> {
        for join in self.0.iter_mut().filter(|join| join.owner.slot == slot) {
            let row = &mut rows[join.owner.position];
            let added = join.waiting.take();
            let added = added.unwrap_or(Row { measured: 0, cells: vec![0; join.width] });
            row.measured |= added.measured << row.cells.len();
            row.cells.extend(added.cells);
        }
        for join in self.0.iter_mut().rev().filter(|join| join.addition.slot == slot) {
            let row = rows.remove(join.addition.position);
            join.waiting = if row.measured == 0 { join.waiting.take() } else { Some(row) };
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::{Column, Scope};

    use super::*;

    fn table(name: &str, column: &str) -> Table {
        Table::new(name, Scope::Task).column(Column::gauge(column, "", ""))
    }

    fn row(cells: &[u64], measured: u64) -> Row {
        Row { measured, cells: cells.into() }
    }

    #[test]
    fn an_additions_row_goes_with_the_owners_next_and_no_other() {
        let addition = vec![table("T", "B").joins(), table("Own", "C")];
        let (mut joins, tables) = Joins::settle(vec![(0, addition), (1, vec![table("T", "A")])]);
        assert_eq!(tables[&0], Ok(vec![table("Own", "C")]));
        assert_eq!(tables[&1], Ok(vec![table("T", "A").column(Column::gauge("B", "", ""))]));
        assert_eq!(joins.apply(0, vec![row(&[7], 1), row(&[8], 1)]), [row(&[8], 1)]);
        assert_eq!(joins.apply(1, vec![row(&[5], 1)]), [row(&[5, 7], 3)]);
        assert_eq!(joins.apply(1, vec![row(&[6], 1)]), [row(&[6, 0], 1)]);
    }

    #[test]
    fn an_addition_alone_keeps_its_table_and_a_misfit_is_refused() {
        let addition = || vec![table("T", "a").joins()];
        assert_eq!(Joins::settle(vec![(0, addition())]).1[&0], Ok(addition()));
        let (_, tables) = Joins::settle(vec![(0, addition()), (1, vec![table("T", "A")])]);
        assert_eq!(tables[&0], Err("T".into()));
    }
}
