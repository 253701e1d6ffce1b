//! A comparison in a terminal.

use std::fmt::{self, Display, Formatter};

use super::Comparison;
use super::changes::{Changes, Row, Scaling};
use super::group::Group;
use super::words::{self, Names};
use crate::caveat::Caveat;
use crate::format::{printable, shortened, table};

const LONGEST_NAME: usize = 60;
const GROUPS: [Group; 4] = [Group::Resources, Group::Counters, Group::Other, Group::Functions];

fn line(row: &Row, names: &Names) -> Vec<String> {
    let caveats = (!row.caveats.is_empty())
        .then(|| format!("[{}]", shortened(&Caveat::in_words(&row.caveats), 100)));
    [format!("  {}", names.of(row))].into_iter().chain(words::cells(row)).chain(caveats).collect()
}

impl Display for Changes {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let names = Names::new(GROUPS.into_iter().flat_map(|it| self.shown(it)), LONGEST_NAME);
        let mut lines = vec![[vec![self.label.clone()], words::columns(self)].concat()];
        for group in GROUPS {
            lines.extend(self.shown(group).next().map(|_| vec![words::heading(self, group)]));
            lines.extend(self.shown(group).map(|row| line(row, &names)));
        }
        write!(f, "{}", table("", &lines))?;
        for (row, number) in names.numbered.iter().zip(1..) {
            writeln!(f, "[{number}] {}", printable(&words::whole_name(row)))?;
        }
        if self.columns.iter().any(|column| column.command != self.columns[0].command) {
            for column in &self.columns {
                writeln!(f, "{} ran {}", printable(&column.name), shortened(&column.command, 200))?;
            }
        }
        Ok(())
    }
}

impl Display for Scaling {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "Scaling of {}\n{}", printable(&self.name), table("  ", &self.rows()))
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let changes = self.comparisons.iter().map(ToString::to_string);
        let mut parts: Vec<String> =
            changes.chain(self.scaling.iter().map(ToString::to_string)).collect();
        let notes = self.notes.iter().map(String::as_str).chain([self.key()]);
        parts.push(notes.map(|note| printable(note) + "\n").collect());
        write!(f, "{}", parts.join("\n"))
    }
}
