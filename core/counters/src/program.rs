//! A group's figures for a program whose threads have counted some of its events themselves.

use perfrig_sdk::{Count, Event, Group, Metric};

use crate::backend::qualify;
use crate::totals::evaluate;

/// What the event is called among its group's counts.
pub fn event_name(event: &Event, group: &Group) -> String {
    let mut count = Count::new(event, 0);
    qualify(&mut count, group);
    count.event
}

/// Gives all counts, and the metrics that they allow. `others` are as the backend gave them.
pub fn whole_program(
    group: &Group,
    mut own: Vec<Count>,
    others: Vec<Count>,
    seconds: f64,
) -> (Vec<Count>, Vec<Metric>) {
    own.iter_mut().for_each(|count| qualify(count, group));
    own.extend(others);
    let metrics = evaluate(group, &own, seconds).into_iter().flatten().collect();
    (own, metrics)
}
