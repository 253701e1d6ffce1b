//! A pass that is planned, for a terminal.

use perfrig_profile::Filter;
use perfrig_sdk::{OsText, Pass};
use perfrig_settings::format::{shell_word, table};

fn word(text: &OsText) -> String {
    String::from_utf8_lossy(&shell_word(text.as_os_str())).into()
}

pub fn describe_pass(title: String, pass: &Pass, command: &[OsText]) -> String {
    let variables = pass.environment.iter().map(|(name, value)| format!("{name}={}", word(value)));
    let filter = pass.filter.as_deref().and_then(|text| Filter::parse(text).ok());
    let facts = [
        ("command", Some(Vec::from_iter(command.iter().map(word)).join(" "))),
        ("processes", Some(pass.processes.to_string())),
        ("threads", pass.threads.map(|threads| threads.to_string())),
        ("environment", Some(Vec::from_iter(variables).join(" "))),
        ("sources", Some(pass.sources.join(", "))),
        ("interval", Some(format!("{} s", pass.interval))),
        ("groups", Some(pass.groups.join(", "))),
        ("stack samples", pass.stack_rate.map(|rate| format!("{rate} a second"))),
        ("throttling", Some(if pass.throttle { "on" } else { "off" }.into())),
        ("excluded", Some(pass.exclude.join(", "))),
        ("filter patterns", filter.map(|filter| filter.pattern_count().to_string())),
        ("timeline", pass.trace_bytes.map(|bytes| format!("at most {bytes} bytes"))),
    ];
    let rows = facts.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?]));
    let rows: Vec<_> = rows.filter(|row| !row[1].is_empty()).collect();
    table("", &[vec![title, pass.label.clone()]]) + &table("  ", &rows)
}
