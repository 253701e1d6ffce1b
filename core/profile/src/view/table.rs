//! A view as a table for the terminal.

use std::fmt::{self, Display, Formatter};

use perfrig_settings::format::{counted, grouped, printable};

use super::lines::Line;
use super::show::{Layout, View};
use crate::text::{duration, rounded};

/// Deeper levels are numbered, so that a line's length has a limit.
const MOST_INDENTED_LEVELS: usize = 40;

impl View<'_> {
    fn is_time(&self) -> bool {
        self.unit == "sec"
    }

    fn value(&self, value: f64) -> String {
        match self.is_time() {
            // Rounding errors of a subtraction would show as -0.000000.
            true => format!("{:.6}", if value.abs() < 5e-7 { 0.0 } else { value }),
            false if value.fract() == 0.0 && value.abs() < 1e30 => grouped(value as i128),
            false => rounded(value),
        }
    }

    fn cells(&self, line: &Line) -> [String; 7] {
        let bound = |figure: String| if line.throttled { format!(">={figure}") } else { figure };
        let share = |value: f64| match self.total > 0.0 {
            true => format!("{:.1}", 100.0 * value / self.total).replace("-0.0", "0.0"),
            false => "-".into(),
        };
        [
            bound(self.value(line.inclusive)),
            share(line.inclusive),
            bound(self.value(line.exclusive)),
            share(line.exclusive),
            line.visits.map_or("-".into(), |visits| bound(grouped(visits))),
            line.imbalance.map_or("-".into(), |ranks| format!("{:.2}", ranks.max_over_mean)),
            line.imbalance.map_or("-".into(), |ranks| ranks.max_rank.to_string()),
        ]
    }

    fn heading(&self, out: &mut Formatter) -> fmt::Result {
        let (metric, unit) = (
            printable(self.metric),
            if self.is_time() { "s".into() } else { printable(self.unit) },
        );
        let (processes, threads) =
            (counted(self.processes, "process"), counted(self.threads, "thread"));
        writeln!(
            out,
            "Total {metric}: {} {unit}, summed over {threads} in {processes}.",
            self.value(self.total)
        )?;
        if let Some(seconds) = self.seconds_per_visit.filter(|_| self.is_time()) {
            writeln!(
                out,
                "Times include the cost of measuring, about {} for each visit.",
                duration(seconds)
            )?;
        }
        if self.has_imbalance {
            let scope = if self.layout == Layout::Tree { "inclusive" } else { "exclusive" };
            writeln!(
                out,
                "max/mean compares the rank with the most {scope} {metric} to the ranks' mean."
            )?;
        }
        self.caveats.iter().try_for_each(|caveat| writeln!(out, "Note: {}", printable(caveat)))?;
        writeln!(out)
    }
}

fn name(out: &mut Formatter, line: &Line) -> fmt::Result {
    let (depth, parameters) =
        line.position.map_or((0, &[][..]), |position| (position.depth, position.parameters));
    write!(out, "{:1$}", "", 2 * depth.min(MOST_INDENTED_LEVELS))?;
    if depth > MOST_INDENTED_LEVELS {
        write!(out, "[{depth}] ")?;
    }
    write!(out, "{}", printable(line.name))?;
    parameters.iter().try_for_each(|parameter| {
        write!(out, " {}={}", printable(&parameter.key), printable(&parameter.value))
    })?;
    writeln!(out, "{}", if line.throttled { "  (throttled: at least)" } else { "" })
}

impl Display for View<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let titles =
            ["inclusive", "%", "exclusive", "%", "visits", "max/mean", "rank"].map(String::from);
        let mut widths = titles.each_ref().map(String::len);
        for cells in self.lines.iter().map(|line| self.cells(line)) {
            widths.iter_mut().zip(cells).for_each(|(width, cell)| *width = cell.len().max(*width));
        }
        let columns = if self.has_imbalance { 7 } else { 5 };
        let row = |out: &mut Formatter, cells: [String; 7]| {
            cells
                .iter()
                .zip(widths)
                .take(columns)
                .try_for_each(|(cell, width)| write!(out, "{cell:>width$}  "))
        };
        self.heading(out)?;
        row(out, titles)?;
        writeln!(out, "{}", if self.layout == Layout::Tree { "call path" } else { "region" })?;
        for line in &self.lines {
            row(out, self.cells(line))?;
            name(out, line)?;
        }
        match self.hidden_lines {
            0 => Ok(()),
            hidden => writeln!(out, "\nNot shown: {}.", counted(hidden, "line")),
        }
    }
}
