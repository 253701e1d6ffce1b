//! Adds up each region's threads.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_counters::results::{Cell, Evaluation};
use perfrig_counters::{caveat_for, summed};
use perfrig_runtime::preload::Region;
use perfrig_sdk::{Breakdown, Column, Event, Group};

const SCALED: &str = "scaled, as it took turns; 'perfrig counters -m' leaves it more counters";

/// Calls and times, whichever group was being counted. The longest region comes first.
pub fn times(regions: &[Region]) -> Breakdown {
    let columns = [
        Column::total("Calls", "", "How often the region was passed, by all threads"),
        Column::gauge(
            "Time",
            "s",
            "The longest thread's time in it, plus that of earlier and later ones",
        ),
        Column::total("Thread time", "s", "The time of all threads in it"),
    ];
    let mut sums = BTreeMap::<&str, [f64; 3]>::new();
    for region in regions {
        let [calls, time, thread_time] = sums.entry(&region.name).or_default();
        *time += region.seconds();
        for thread in &region.columns {
            *calls += thread.calls.unwrap_or(0) as f64;
            *thread_time += thread.seconds;
        }
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|(_, [_, a, _]), (_, [_, b, _])| b.total_cmp(a));
    let mut breakdown = Breakdown::new("Marked regions", columns);
    for (name, values) in sums {
        breakdown.add(name, None, values.map(Some).into());
    }
    breakdown
}

/// The events and metrics of the regions that have counted `group`.
pub fn counts<'a>(group: &Group, regions: impl Iterator<Item = &'a Region>) -> Breakdown {
    let event_column = |event: &Event| match event.share_of {
        Some(_) => Column::gauge(&event.name, &event.unit, &event.help),
        None => Column::total(&event.name, &event.unit, &event.help),
    };
    let metrics = group.metrics.iter().map(|metric| Column::gauge(&metric.name, "", ""));
    let columns = group.events.iter().map(event_column).chain(metrics);
    let mut breakdown = Breakdown::new(&format!("Marked regions, group {}", group.name), columns);
    let sum = |region: &'a Region| (region, summed(group, &region.columns, region.seconds()));
    let mut sums = Vec::from_iter(regions.map(sum));
    sums.sort_by(|(_, a), (_, b)| b.seconds.total_cmp(&a.seconds));

    // The events that each limit or reason concerns.
    let mut concerned = BTreeMap::<String, BTreeSet<&str>>::new();
    for (region, sum) in sums {
        let evaluation = Evaluation { group, columns: &[sum] };
        let events = evaluation.events();
        for (event, row) in group.events.iter().zip(&events).filter(|(event, _)| !event.unfitted) {
            let texts = match &row.cells[0] {
                Cell::Absent { absent } => [Some(absent.clone()), None],
                Cell::Measured { coverage, .. } => {
                    [caveat_for(event), coverage.map(|_| SCALED.into())]
                }
                Cell::Elsewhere { .. } => continue,
            };
            for text in texts.into_iter().flatten() {
                concerned.entry(text).or_default().insert(&event.name);
            }
        }
        let rows = events.into_iter().chain(evaluation.metrics());
        breakdown.add(&region.name, None, rows.map(|row| row.cells[0].value()).collect());
    }
    breakdown.caveats.clone_from(&group.caveats);
    for (text, names) in concerned {
        breakdown.caveats.push(format!("{}: {text}", Vec::from_iter(names).join(", ")));
    }
    breakdown
}
