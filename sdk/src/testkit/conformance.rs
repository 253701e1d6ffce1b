//! Takes a plugin through each of its roles as perfrig would, and lists what it does wrong.

use super::harness::{Finding, Harness, Step, options_of, require};
use super::{backend_checks, check_checks, profiler_checks, source_checks, strategy_checks};
use crate::wire::abi::EndpointBox;
use crate::wire::serve;
use crate::{Description, OptionKind, OptionSpec, Options, Plugin, Result};

/// Runs the checks of `perfrig plugins check` in this process, on this machine, with `options`
/// laid over the plugin's defaults. Sources and backends measure a shell for a moment.
pub fn check(plugin: fn() -> Plugin, options: &[(&str, &str)]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut watcher = |step| {
        if let Step::Found(finding) = step {
            findings.push(finding);
        }
    };
    check_endpoint(&|| serve(plugin), options, &mut watcher);
    findings
}

#[doc(hidden)]
pub fn check_endpoint(
    connect: &dyn Fn() -> EndpointBox,
    given: &[(&str, &str)],
    watcher: &mut dyn FnMut(Step),
) {
    let mut harness = Harness { connect, watcher, options: Options::default(), scratch: None };
    let Some(description) =
        harness.step("it describes itself", |harness| harness.connect().describe())
    else {
        return;
    };
    harness.options = options_of(&description, given);
    harness.step("its description is complete", |_| completeness(&description));
    if description.tables.is_some() {
        source_checks::run(&mut harness);
    }
    if description.check.is_some() {
        check_checks::run(&mut harness);
    }
    if description.store {
        harness.step("its store leaves other kinds of file alone", source_checks::foreign_file);
    }
    if let Some(groups) = &description.groups {
        backend_checks::run(&mut harness, groups);
    }
    if description.profiler {
        profiler_checks::run(&mut harness);
    }
    if description.strategy {
        strategy_checks::run(&mut harness);
    }
}

fn default_fits(OptionSpec { kind, default, .. }: &OptionSpec) -> bool {
    default.as_ref().is_none_or(|value| match kind {
        OptionKind::Flag => value.parse::<bool>().is_ok(),
        OptionKind::Integer => value.parse::<i64>().is_ok(),
        OptionKind::Number => value.parse().is_ok_and(f64::is_finite),
        OptionKind::Choice(choices) => choices.contains(value),
        OptionKind::Text | OptionKind::Path => true,
    })
}

fn completeness(plugin: &Description) -> Result<()> {
    let has_role =
        plugin.tables.is_some() || plugin.store || plugin.groups.is_some() || plugin.strategy;
    let has_role = has_role || plugin.profiler || plugin.check.is_some();
    require(has_role, || "it has no role; call a method such as source or check".into())?;
    require(!plugin.version.is_empty() && !plugin.help.is_empty(), || {
        "it lacks a version or help".into()
    })?;
    for option in &plugin.options {
        let name = &option.name;
        require(!option.help.is_empty(), || format!("option {name} has no help"))?;
        require(default_fits(option), || format!("option {name} refuses its own default"))?;
    }
    for column in plugin.tables.iter().flatten().flat_map(|table| &table.columns) {
        require(!column.help.is_empty(), || format!("column {} has no help", column.name))?;
    }
    for group in plugin.groups.iter().flatten() {
        let names: Vec<_> = group.events.iter().map(|event| &event.name).collect();
        let twice = (1..names.len()).find(|&at| names[..at].contains(&names[at]));
        require(twice.is_none(), || format!("group {} has an event twice", group.name))?;
    }
    Ok(())
}
