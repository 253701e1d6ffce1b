//! What must hold of group files, event strings and formulas, for any text at all.

use crate::definition::{event_string, group_file};
use crate::formula::Formula;

/// Gives the number of metrics that have a value.
pub fn parse_all(text: &str) -> usize {
    assert!(event_string(text).iter().flatten().all(|entry| !entry.event.is_empty()));
    let parsed = group_file(text, "my.txt");
    let indented: String = text.lines().map(|line| format!("\t{line} \n")).collect();
    match (parsed, group_file(&indented, "my.txt")) {
        (Ok(group), Ok(alike)) => {
            assert!(!group.events.is_empty());
            assert_eq!((&group.events, &group.metrics), (&alike.events, &alike.metrics));
            group.metrics.iter().filter(|metric| has_value(&metric.1.formula)).count()
        }
        (plain, alike) => {
            assert_eq!(plain, alike);
            assert!(plain.is_err_and(|why| why.to_string().starts_with("my.txt")));
            0
        }
    }
}

fn has_value(text: &str) -> bool {
    let value = |text: &str| {
        let formula = Formula::parse(text).ok()?;
        let known = |name: &str| formula.names().position(|known| known == name).ok_or(());
        Some(formula.evaluate(|name| known(name).map(|at| 2.0 + at as f64)).unwrap())
    };
    let Some(plain) = value(text) else { return false };
    assert!(plain.is_none_or(f64::is_finite));
    // It may nest too deep by now.
    let negated = value(&format!("-({})", text.to_ascii_lowercase()));
    assert!(negated.is_none_or(|negated| negated == plain.map(|value| -value)), "{text}");
    plain.is_some()
}
