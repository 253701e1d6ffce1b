//! The summary's lines on call paths.

use perfrig_experiment::CallPaths;
use perfrig_sdk::RegionSummary;
use perfrig_sdk::check::Function;

use crate::calls::Calls;
use crate::format::{count, function_name, number, quantity};
use crate::section::{Cell, Section};

const SHOWN: usize = 8;
const LONGEST_NAME: usize = 56;

/// Where a function begins, as in ` (solver.c:10)`.
fn source(calls: Option<&Calls>, region: &RegionSummary) -> Option<String> {
    if let Some(place) = &region.script_place {
        return Some(format!(" ({place})"));
    }
    // Several files may have a function of that name.
    let distance = |function: &Function| (function.seconds - region.own_seconds).abs();
    let named = calls?.functions.iter().filter(|function| function.name == region.name);
    let function = named.min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
    Some(format!(" ({}:{})", function.file.as_ref()?.rsplit('/').next()?, function.line?))
}

pub fn section(paths: &CallPaths, calls: Option<&Calls>, wall_seconds: f64) -> Section {
    let threads =
        if paths.threads > 1 { format!(" in {} threads", paths.threads) } else { String::new() };
    let total = quantity(paths.seconds, "s");
    let mut section = Section::new(match paths.samples {
        Some(samples) => format!(
            "Functions by their own time, of {total} of CPU time{threads} ({} samples)",
            count(samples as f64)
        ),
        None => format!("Functions by their own time, of {total}{threads}"),
    })
    .weighing(if paths.samples.is_some() { 1.3 } else { 2.5 });
    let share = |seconds: f64| 100.0 * seconds / paths.seconds;
    let is_notable = |region: &&RegionSummary| share(region.own_seconds) >= 0.5;
    let heaviest: Vec<_> = paths.regions.iter().filter(is_notable).take(SHOWN).collect();
    let width = heaviest.iter().map(|region| count(region.visits as f64).len()).max().unwrap_or(0);
    for region in heaviest {
        let time = format!(
            "{:4.1}%  {:>10}",
            share(region.own_seconds),
            quantity(region.own_seconds, "s")
        );
        let has_callees =
            calls.is_some_and(|calls| calls.callers_of_throttled.contains(&region.name));
        let caveat = match (region.throttled, has_callees) {
            (true, _) if paths.added_samples.is_some() => {
                "throttled: at least these visits, time from samples"
            }
            (true, _) => "at least: throttled in some ranks",
            (_, true) => "with its throttled callees",
            _ => "",
        };
        let visits = if region.visits == 1 { "visit " } else { "visits" };
        let visits = format!("{:>width$} {visits}  ", count(region.visits as f64));
        let sampled = format!("{:>1$}  ", "sampled", width + " visits".len());
        let visits = if region.sampled { &sampled } else { &visits };
        let visits = if paths.samples.is_some() { "" } else { visits };
        let name = function_name(&region.name, LONGEST_NAME);
        let source =
            source(calls, region).filter(|_| !name.starts_with("!$omp ")).unwrap_or_default();
        section.line(&time, Cell::new(format!("{visits}{name}{source}"), caveat));
        section.weigh_share(region.own_seconds / paths.seconds, false);
    }
    if paths.mpi_seconds > 0.0 {
        let share = share(paths.mpi_seconds);
        section
            .line("MPI's functions", format!("{share:.1}% of that time, with MPI's start and end"));
        section.weigh(0.25);
    }
    if paths.throttled > 0 {
        let throttled = paths.regions.iter().filter(|region| region.throttled).take(3);
        let names: Vec<_> = throttled
            .map(|region| {
                function_name(region.name.split('(').next().unwrap_or_default(), LONGEST_NAME)
            })
            .collect();
        let more = paths.throttled.checked_sub(names.len()).filter(|more| *more > 0);
        let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
        let time = if paths.added_samples.is_some() { "from samples" } else { "their callers'" };
        section.limit(
            "Throttled",
            format!("{}{more}: too frequent to count; their time is {time}", names.join(", ")),
        );
    }
    if paths.samples.is_none() {
        section.limit("Overhead", overhead(paths, wall_seconds));
    }
    paths.incomplete.iter().for_each(|why| section.limit("Incomplete", why.clone()));
    paths.caveats.iter().for_each(|caveat| section.limit("Caveat", caveat.clone()));
    section
}

/// For a run that had a filter.
pub fn add_filter(section: &mut Section, paths: &CallPaths) {
    let (label, text) = match paths.filtered {
        Some(true) if paths.added_samples.is_some() => {
            ("Filtered", "some functions that were called are not counted")
        }
        Some(true) => ("Filtered", "excluded functions count as their callers' own time"),
        Some(false) => ("Filter", "it excluded none of the functions that were called"),
        None => ("Filter", "any function that it excluded counts as its callers' own time"),
    };
    section.limit(label, text);
}

fn overhead(paths: &CallPaths, wall_seconds: f64) -> Cell {
    let share = (paths.overhead_seconds / wall_seconds).min(1.0);
    let assumed = if paths.calibrated { "" } else { "an assumed " };
    let advice =
        if share > CallPaths::DISTORTING { "it distorts these times; use a filter" } else { "" };
    let (total, each) =
        (quantity(paths.overhead_seconds, "s"), number((paths.seconds_per_visit * 1e9).round()));
    let percent = 100.0 * share;
    let text =
        format!("about {total}, {percent:.1}% of the wall time, at {assumed}{each} ns a visit");
    Cell::new(text, advice)
}
