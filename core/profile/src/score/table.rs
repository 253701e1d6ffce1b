//! A score as scorep-score prints it, to the letter, or as JSON.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::{self, Display, Formatter};

use perfrig_settings::format::{grouped, printable};
use serde::Serialize;

use super::size_text;
use super::{Estimate, Groups, RegionType, Score, Sums};
use crate::text::at_least;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    MaxBuffer,
    TotalTime,
    TimePerVisit,
    Visits,
    Name,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TableOptions {
    pub list_regions: bool,
    pub mangled_names: bool,
    pub order: Order,
}

#[derive(Serialize)]
pub struct ScoreTable<'a> {
    estimate: Estimate,
    /// The value for `SCOREP_TOTAL_MEMORY`.
    total_memory: String,
    groups: Vec<Line<'a>>,
    groups_after_filter: Option<Vec<Line<'a>>>,
    regions: Option<Vec<Line<'a>>>,
    caveats: Vec<String>,
    #[serde(skip)]
    all: Sums,
}

#[derive(Serialize)]
struct Line<'a> {
    name: Cow<'a, str>,
    #[serde(rename = "type")]
    kind: RegionType,
    #[serde(flatten)]
    sums: Sums,
    #[serde(skip_serializing_if = "Option::is_none")]
    filtered: Option<bool>,
    #[serde(skip)]
    mark: char,
}

impl Order {
    pub(crate) fn compare(self, a: &Sums, a_name: &str, b: &Sums, b_name: &str) -> Ordering {
        match self {
            Self::MaxBuffer => b.max_buffer_bytes.cmp(&a.max_buffer_bytes),
            Self::TotalTime => b.seconds.total_cmp(&a.seconds),
            Self::TimePerVisit => a.microseconds_per_visit().total_cmp(&b.microseconds_per_visit()),
            Self::Visits => b.visits.cmp(&a.visits),
            Self::Name => a_name.cmp(b_name),
        }
    }

    fn arrange<'a>(self, lines: impl Iterator<Item = Line<'a>>) -> Vec<Line<'a>> {
        let mut lines: Vec<Line> = lines.filter(|line| line.sums.max_buffer_bytes > 0).collect();
        lines.sort_by(|a, b| self.compare(&a.sums, &a.name, &b.sums, &b.name));
        lines
    }
}

fn group_lines(groups: &Groups, mark: char) -> impl Iterator<Item = Line<'static>> {
    groups.iter().map(move |(&kind, group)| Line {
        name: kind.label().into(),
        kind,
        sums: group.sums(),
        filtered: None,
        mark,
    })
}

fn after_filter(groups: &Groups, order: Order) -> Vec<Line<'static>> {
    let mut lines = order.arrange(group_lines(groups, '-').map(|mut line| {
        if line.kind == RegionType::Filtered {
            return Line { mark: '+', ..line };
        }
        line.name += "-FLT";
        if line.kind == RegionType::All || line.kind.is_filterable() {
            line.mark = '*';
        }
        line
    }));
    lines.sort_by_key(|line| line.kind != RegionType::All);
    lines
}

impl<'a> Score<'a> {
    pub fn table(&self, options: TableOptions) -> ScoreTable<'a> {
        let TableOptions { list_regions, mangled_names, order } = options;
        let has_filter = self.groups_after_filter.is_some();
        let kept = if has_filter { '-' } else { ' ' };
        let regions =
            self.definitions.regions.iter().zip(&self.regions).map(|(region, score)| Line {
                name: if mangled_names { &region.mangled_name } else { &region.name }.into(),
                kind: score.kind,
                sums: score.sums,
                filtered: has_filter.then_some(score.filtered),
                mark: if score.filtered { '+' } else { kept },
            });
        ScoreTable {
            estimate: self.estimate,
            total_memory: self.estimate.total_memory_setting(),
            groups: order.arrange(group_lines(&self.groups, kept)),
            groups_after_filter: self
                .groups_after_filter
                .as_ref()
                .map(|groups| after_filter(groups, order)),
            regions: list_regions.then(|| order.arrange(regions)),
            caveats: self.caveats(),
            all: self.all(),
        }
    }
}

impl ScoreTable<'_> {
    fn header(&self, out: &mut Formatter) -> fmt::Result {
        let Estimate { trace_bytes, max_buffer_bytes, total_memory_bytes, .. } = self.estimate;
        let at_least = at_least(self.estimate.at_least);
        writeln!(out)?;
        for (what, bytes) in [
            ("aggregate size of event trace:", trace_bytes),
            ("requirements for largest trace buffer (max_buf):", max_buffer_bytes),
            ("memory requirements (SCOREP_TOTAL_MEMORY):", total_memory_bytes),
        ] {
            writeln!(out, "Estimated {what:<48} {at_least}{}", size_text(bytes))?;
        }
        let setting = format!("{at_least}SCOREP_TOTAL_MEMORY={}", self.total_memory);
        if self.estimate.fits_in_memory() {
            writeln!(out, "(hint: When tracing set {setting} to avoid intermediate flushes")?;
        } else {
            writeln!(
                out,
                "(warning: Score-P takes less than 4GB, so a trace would be flushed on the way."
            )?;
            writeln!(out, " Set SCOREP_TOTAL_MEMORY={} for the fewest flushes", self.total_memory)?;
        }
        writeln!(out, " or reduce requirements using USR regions filters.)")
    }

    fn cells(&self, kind: RegionType, sums: &Sums) -> [String; 6] {
        let share = if self.all.seconds == 0.0 { 0.0 } else { sums.seconds / self.all.seconds };
        [
            kind.label().into(),
            grouped(sums.max_buffer_bytes),
            grouped(sums.visits),
            format!("{:.2}", sums.seconds),
            format!("{:.1}", 100.0 * share),
            format!("{:.2}", sums.microseconds_per_visit()),
        ]
    }
}

impl Display for ScoreTable<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        const TITLES: [&str; 6] =
            ["    type", "max_buf[B]", "visits", "time[s]", "time[%]", "time/visit[us]"];
        let mut widths = self.cells(RegionType::All, &self.all).map(|cell| cell.len());
        widths[5] += widths[3];
        widths.iter_mut().zip(TITLES).for_each(|(width, title)| *width = title.len().max(*width));

        self.header(out)?;
        write!(out, "\nflt")?;
        TITLES.iter().zip(widths).try_for_each(|(title, width)| write!(out, " {title:>width$}"))?;
        writeln!(out, "  region")?;
        let blocks = [Some(&self.groups), self.groups_after_filter.as_ref(), self.regions.as_ref()];
        for (number, lines) in blocks.into_iter().flatten().enumerate() {
            if number > 0 {
                writeln!(out)?;
            }
            for Line { name, kind, sums, mark, .. } in lines {
                write!(out, " {mark} ")?;
                for (cell, width) in self.cells(*kind, sums).iter().zip(widths) {
                    write!(out, " {cell:>width$}")?;
                }
                let note = if sums.at_least { "  (at least)" } else { "" };
                writeln!(out, "  {}{note}", printable(name))?;
            }
        }
        Ok(())
    }
}
