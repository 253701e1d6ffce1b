//! The summary's lines on call paths.

use perfrig_experiment::CallPaths;

use crate::format::{count, number, quantity};
use crate::text::Section;

const SHOWN: usize = 8;
const LONGEST_NAME: usize = 90;
/// Past this share of the wall time, the overhead changes which function seems heaviest.
const DISTORTING: f64 = 0.1;

fn shortened(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((cut, _)) => format!("{}...", &name[..cut]),
        None => name.into(),
    }
}

pub fn section(it: &CallPaths, wall_seconds: f64) -> Section {
    let threads =
        if it.threads > 1 { format!(" in {} threads", it.threads) } else { String::new() };
    let mut section = Section::new(format!(
        "Call paths: most own time, of {}{threads}",
        quantity(it.seconds, "s")
    ));
    let share = |seconds: f64| 100.0 * seconds / it.seconds;
    let is_notable = |region: &&perfrig_sdk::RegionSummary| share(region.own_seconds) >= 0.5;
    let heaviest: Vec<_> = it.regions.iter().filter(is_notable).take(SHOWN).collect();
    let width = heaviest.iter().map(|region| count(region.visits as f64).len()).max().unwrap_or(0);
    for region in heaviest {
        let time = format!(
            "{:4.1}%  {:>10}",
            share(region.own_seconds),
            quantity(region.own_seconds, "s")
        );
        let caveat = if region.throttled { "  [at least: throttled in some ranks]" } else { "" };
        let visits = if region.visits == 1 { "visit " } else { "visits" };
        section.line(
            &time,
            format!(
                "{:>width$} {visits}  {}{caveat}",
                count(region.visits as f64),
                shortened(&region.name)
            ),
        );
    }
    if it.mpi_seconds > 0.0 {
        section.line("In MPI", format!("{:.1}% of that time", share(it.mpi_seconds)));
    }
    if it.throttled > 0 {
        let throttled = it.regions.iter().filter(|region| region.throttled).take(3);
        let names: Vec<_> =
            throttled.map(|it| shortened(it.name.split('(').next().unwrap_or_default())).collect();
        let more = it.throttled.checked_sub(names.len()).filter(|more| *more > 0);
        let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
        section
            .line("Throttled", format!("{}{more}; their time is their callers'", names.join(", ")));
    }
    let overhead = (it.overhead_seconds / wall_seconds).min(1.0);
    let assumed = if it.calibrated { "" } else { "an assumed " };
    let advice =
        if overhead > DISTORTING { "  [it distorts these times; use a filter]" } else { "" };
    let (total, each) =
        (quantity(it.overhead_seconds, "s"), number((it.seconds_per_visit * 1e9).round()));
    section.line(
        "Overhead",
        format!(
            "about {total}, {:.1}% of the wall time, at {assumed}{each} ns a visit{advice}",
            100.0 * overhead
        ),
    );
    it.incomplete.iter().for_each(|why| section.line("Incomplete", why.clone()));
    it.caveats.iter().for_each(|caveat| section.line("Caveat", caveat.clone()));
    section
}
