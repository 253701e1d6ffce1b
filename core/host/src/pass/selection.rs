//! Which plugins take part in a pass.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;

use perfrig_experiment::{PassRecord, Settings};
use perfrig_profile::Filter;
use perfrig_sdk::wire::ProfilerSetup;
use perfrig_sdk::{Group, OsText, Pass, Scope};
use perfrig_settings::{INTERVALS, suggest};

use crate::{Installed, Plugins};

pub struct Selected<'a> {
    pub plugin: &'a Installed,
    /// For a backend, where the pass names its group.
    pub position: Option<usize>,
    /// Set for a backend.
    pub group: Option<Group>,
    /// Set for a profiler.
    pub profiling: Option<Box<ProfilerSetup>>,
}

impl<'a> Selected<'a> {
    pub fn new(plugin: &'a Installed) -> Self {
        Self { plugin, position: None, group: None, profiling: None }
    }
}

/// In the order in which the pass names them.
pub fn groups_of(selected: &[Selected]) -> Vec<Group> {
    let mut backends = Vec::from_iter(selected);
    backends.sort_by_key(|backend| backend.position);
    backends.into_iter().filter_map(|backend| backend.group.clone()).collect()
}

/// All but those that the user has left out. Each decides for itself whether it takes part.
pub fn profilers<'a>(
    plugins: &'a Plugins,
    settings: &'a Settings,
) -> impl Iterator<Item = &'a Installed> {
    let is_wanted =
        |plugin: &&Installed| !settings.chosen.without.contains(&plugin.description.name);
    plugins.iter().filter(|plugin| plugin.description.profiler).filter(is_wanted)
}

/// Finds the sources and backends for a pass, or says what keeps it from being run.
pub fn select_plugins<'a>(
    plugins: &'a Plugins,
    plan: &Pass,
    settings: &Settings,
) -> Result<Vec<Selected<'a>>, String> {
    if !(1..=PassRecord::MAX_PROCESSES).contains(&plan.processes) {
        return Err(format!("a pass cannot have {} processes", plan.processes));
    }
    if plan.trace_bytes.is_some_and(|bytes| bytes < perfrig_profile::trace::SMALLEST_LIMIT) {
        return Err("a timeline needs at least 256 kB".into());
    }
    if plan.stack_rate.is_some_and(|rate| rate > 10_000) {
        return Err("stacks can be sampled up to 10,000 times a second".into());
    }
    let filter = plan.filter.as_deref().map(Filter::parse).transpose();
    filter.map_err(|error| format!("its filter is not valid: {error}"))?;
    if plan.threads == Some(0) || !INTERVALS.contains(&plan.interval) {
        return Err("a pass needs a thread, and an interval between 10 ms and 24 h".into());
    }
    check_environment(plan.environment.iter()).map_or(Ok(()), Err)?;

    let mut selected = Vec::new();
    let sources = plugins.iter().filter(|plugin| plugin.description.tables.is_some());
    for name in plan.sources.iter().collect::<BTreeSet<_>>() {
        let source =
            sources.clone().find(|source| source.description.name == *name).ok_or_else(|| {
                let known = sources.clone().map(|source| source.description.name.as_str());
                format!("there is no source '{name}'; {}", suggest(name, known))
            })?;
        selected.push(Selected::new(source));
    }
    for request in plan.groups.iter().collect::<BTreeSet<_>>() {
        let found = plugins.resolve_group(request, settings);
        let found = found.map_err(|why| why.to_string())?;
        let position = plan.groups.iter().position(|named| named == request);
        for (plugin, group) in found {
            selected.push(Selected { position, group: Some(group), ..Selected::new(plugin) });
        }
    }
    // Where two give the same table, the built-in one has it.
    selected.sort_by_key(|Selected { plugin, .. }| plugin.file.is_some());
    Ok(selected)
}

/// Leaves the node's tables, the sockets' counters and the metrics that need them to the rank that
/// leads the node.
pub fn leave_out_node(selected: &mut Vec<Selected>) {
    selected.retain(|Selected { plugin, group, .. }| {
        let tables = plugin.description.tables.as_deref().unwrap_or_default();
        group.is_some()
            || tables.is_empty()
            || tables.iter().any(|table| table.scope == Scope::Task)
    });
    for group in selected.iter_mut().filter_map(|backend| backend.group.as_mut()) {
        group.events.retain(|event| !event.is_shared() && !event.unfitted);
    }
}

/// Finds a variable that no environment can hold.
pub fn check_environment<'a>(
    mut variables: impl Iterator<Item = (&'a String, &'a OsText)>,
) -> Option<String> {
    let is_bad = |(name, value): &(&String, &OsText)| {
        name.is_empty() || name.contains(['=', '\0']) || value.as_os_str().as_bytes().contains(&0)
    };
    variables.find(is_bad).map(|(name, _)| format!("no environment can hold its '{name}'"))
}
