//! Lets a source add columns to another source's table.

use std::collections::BTreeMap;

use perfrig_sdk::wire::Row;
use perfrig_sdk::{Kind, Table};

/// A slot, and the position of one of its tables as the plugin gives them.
type Place = (u16, usize);

struct Join {
    guest: Place,
    owner: Place,
    width: usize,
    /// The guest's latest row with a value, until the owner's next takes it along.
    waiting: Option<Row>,
}

#[derive(Default)]
pub struct Joins(Vec<Join>);

/// Only levels can wait for another source's row, or miss it.
fn fits(guest: &Table, owner: &Table) -> bool {
    let is_new = |name| owner.columns.iter().all(|it| !it.name.eq_ignore_ascii_case(name));
    guest.scope == owner.scope
        && guest.columns.len() + owner.columns.len() <= Table::MAX_COLUMNS
        && guest.columns.iter().all(|it| it.kind == Kind::Gauge && is_new(&it.name))
}

impl Joins {
    /// Settles the tables of each slot. A slot that cannot have its own gets the table in the way.
    pub fn settle(
        given: Vec<(u16, Vec<Table>)>,
    ) -> (Self, BTreeMap<u16, Result<Vec<Table>, String>>) {
        let mut owners: BTreeMap<String, (Place, Table)> = BTreeMap::new();
        let (mut joins, mut settled) = (Vec::new(), BTreeMap::new());
        let (guests, others): (Vec<_>, Vec<_>) =
            given.into_iter().partition(|(_, tables)| tables.iter().any(|it| it.joins));
        for (slot, tables) in others.into_iter().chain(guests) {
            let is_in_the_way = |table: &&Table| {
                owners.get(&table.name).is_some_and(|it| !(table.joins && fits(table, &it.1)))
            };
            if let Some(table) = tables.iter().find(is_in_the_way) {
                settled.insert(slot, Err(table.name.clone()));
                continue;
            }
            settled.insert(slot, Ok(Vec::new()));
            for (position, table) in tables.into_iter().enumerate() {
                let guest = (slot, position);
                if let Some((owner, whole)) = owners.get_mut(&table.name) {
                    let width = table.columns.len();
                    joins.push(Join { guest, owner: *owner, width, waiting: None });
                    whole.columns.extend(table.columns);
                } else {
                    owners.insert(table.name.clone(), (guest, table));
                }
            }
        }
        let in_order: BTreeMap<Place, Table> = owners.into_values().collect();
        for ((slot, _), table) in in_order {
            settled.get_mut(&slot).into_iter().flatten().for_each(|it| it.push(table.clone()));
        }
        (Self(joins), settled)
    }

    /// Turns the rows that a plugin gave into those of its settled tables.
    pub fn apply(&mut self, slot: u16, mut rows: Vec<Row>) -> Vec<Row> {
        for join in self.0.iter_mut().filter(|it| it.owner.0 == slot) {
            let row = &mut rows[join.owner.1];
            let added = join.waiting.take();
            let added = added.unwrap_or(Row { measured: 0, cells: vec![0; join.width] });
            row.measured |= added.measured << row.cells.len();
            row.cells.extend(added.cells);
        }
        for join in self.0.iter_mut().rev().filter(|it| it.guest.0 == slot) {
            let row = rows.remove(join.guest.1);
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
    fn a_guests_row_goes_with_the_owners_next_and_no_other() {
        let guest = vec![table("T", "B").joins(), table("Own", "C")];
        let (mut joins, tables) = Joins::settle(vec![(0, guest), (1, vec![table("T", "A")])]);
        assert_eq!(tables[&0], Ok(vec![table("Own", "C")]));
        assert_eq!(tables[&1], Ok(vec![table("T", "A").column(Column::gauge("B", "", ""))]));
        assert_eq!(joins.apply(0, vec![row(&[7], 1), row(&[8], 1)]), [row(&[8], 1)]);
        assert_eq!(joins.apply(1, vec![row(&[5], 1)]), [row(&[5, 7], 3)]);
        assert_eq!(joins.apply(1, vec![row(&[6], 1)]), [row(&[6, 0], 1)]);
    }

    #[test]
    fn a_guest_alone_keeps_its_table_and_a_misfit_is_refused() {
        let guest = || vec![table("T", "a").joins()];
        assert_eq!(Joins::settle(vec![(0, guest())]).1[&0], Ok(guest()));
        let (_, tables) = Joins::settle(vec![(0, guest()), (1, vec![table("T", "A")])]);
        assert_eq!(tables[&0], Err("T".into()));
    }
}
