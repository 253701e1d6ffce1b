//! One metric by source line and resource.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use perfrig_sdk::profile::{FrameKind, Metric, Profile, Resource};
use perfrig_settings::format::printable;
use serde::Serialize;

/// What one line cost by itself, on all its call paths and in all threads.
#[derive(Serialize)]
pub struct LineCost<'a> {
    pub value: f64,
    /// Of the total. `None` where lines cancel each other out.
    #[serde(skip)]
    pub share: Option<f64>,
    pub function: &'a str,
    pub kind: FrameKind,
    /// The compiled function that holds an inlined one.
    pub inlined_in: Option<&'a str>,
    pub module: &'a str,
    pub file: &'a str,
    pub line: Option<u32>,
    pub resource: Option<&'a Resource>,
}

#[derive(Serialize)]
pub struct LineCosts<'a> {
    pub metric: &'a str,
    pub title: &'a str,
    pub unit: &'a str,
    pub total: f64,
    /// Largest first.
    pub lines: Vec<LineCost<'a>>,
}

impl<'a> LineCosts<'a> {
    /// Without the lines that have less than `least_share` of the total.
    pub fn new(profile: &'a Profile, metric: u32, least_share: f64) -> Self {
        let mut sums: BTreeMap<_, f64> = BTreeMap::new();
        for cost in profile.costs(metric) {
            let path = profile.paths[cost.path];
            let mut frames = profile.stack(cost.path).map(|outer| profile.paths[outer].frame);
            let holder = frames.find(|frame| profile.frames[*frame].kind != FrameKind::Inlined);
            let holder = holder.filter(|holder| *holder != path.frame);
            *sums.entry((path.frame, path.line, path.resource, holder)).or_default() += cost.value;
        }
        // An empty `sum` is -0.
        let total = sums.values().fold(0.0, |sum, value| sum + value);
        let size: f64 = sums.values().map(|value| value.abs()).sum();
        let has_shares = size <= total * (1.0 + 1e-9);
        let mut lines = Vec::new();
        for ((frame, line, resource, holder), value) in sums {
            let frame = &profile.frames[frame];
            lines.push(LineCost {
                value,
                share: has_shares.then_some(value / total),
                function: &frame.name,
                kind: frame.kind,
                inlined_in: holder.map(|holder| profile.frames[holder].name.as_str()),
                module: &frame.module,
                file: &frame.file,
                line,
                resource: resource.map(|number| &profile.resources[number]),
            });
        }
        // Dividing exact times leaves crumbs.
        lines.retain(|line| line.value.abs() > least_share.max(1e-12) * size);
        lines.sort_by(|a, b| b.value.abs().total_cmp(&a.value.abs()));
        let Metric { name, title, unit, .. } = &profile.metrics[metric];
        Self { metric: name, title, unit: if unit == "sec" { "s" } else { unit }, total, lines }
    }
}

/// As in `norm (vector.h:12), inlined in solve`, or `load (io.c:40), file /data/input`.
impl Display for LineCost<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}", printable(self.function))?;
        if let Some(line) = self.line {
            write!(
                out,
                " ({}:{line})",
                printable(self.file.rsplit('/').next().unwrap_or_default())
            )?;
        }
        if let Some(holder) = self.inlined_in.filter(|holder| *holder != self.function) {
            write!(out, ", inlined in {}", printable(holder))?;
        }
        self.resource.iter().try_for_each(|named| {
            write!(out, ", {} {}", printable(&named.kind), printable(&named.name))
        })
    }
}

impl Display for LineCosts<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let is_whole = self.lines.iter().all(|line| line.value.fract() == 0.0);
        let decimals = if is_whole && self.total.fract() == 0.0 { 0 } else { 6 };
        let total = format!("{:.decimals$}", self.total);
        writeln!(
            out,
            "Total {}: {total} {}, summed over all threads.\n",
            printable(self.metric),
            printable(self.unit)
        )?;
        let width = total.len().max(9);
        writeln!(out, "{:>width$}      %  line", "exclusive")?;
        self.lines.iter().try_for_each(|line| {
            let share = line.share.map_or("-".into(), |share| format!("{:.1}", 100.0 * share));
            writeln!(out, "{:>width$.decimals$}  {share:>5}  {line}", line.value)
        })
    }
}
