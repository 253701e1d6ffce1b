//! Checks plugins' options against what the plugins declare.

use std::collections::BTreeMap;
use std::path::PathBuf;

use perfrig_batch::jobs::JobDefaults;
use perfrig_sdk::Options;
use perfrig_settings::{Assignment, Defaults, parse_option_value, suggest};

use crate::{Error, Plugins, Warnings};

/// A mistake under `[jobs]` counts too.
pub fn load_defaults(files: &[PathBuf]) -> Result<Defaults, Error> {
    let loaded =
        Defaults::load(files, &mut |table, file| JobDefaults::default().apply(table, file));
    loaded.map_err(Error::Usage)
}

/// Lays `assignments` over the defaults. A later one wins.
pub fn resolve_options(
    plugins: &Plugins,
    assignments: &[Assignment],
    warnings: &Warnings,
) -> Result<BTreeMap<String, Options>, Error> {
    let mut resolved: BTreeMap<String, Options> = BTreeMap::new();
    for description in plugins.iter().map(|plugin| &plugin.description) {
        for option in &description.options {
            if let Some(default) = &option.default {
                resolved.entry(description.name.clone()).or_default().set(&option.name, default);
            }
        }
    }
    for Assignment { plugin, option, value, origin, plugin_may_be_absent } in assignments {
        let specs = match plugins.get(plugin) {
            Ok(found) => &found.description.options,
            // It may be the one that was refused, which has had its warning.
            Err(_) if plugins.any_refused() => continue,
            Err(unknown) if *plugin_may_be_absent => {
                warnings.warn(&format!("{origin}: {unknown}"));
                continue;
            }
            Err(unknown) => return Err(Error::Usage(format!("{origin}: {unknown}"))),
        };
        let Some(spec) = specs.iter().find(|spec| spec.name == *option) else {
            let hint = suggest(option, specs.iter().map(|spec| spec.name.as_str()));
            return Err(Error::Usage(format!(
                "{origin}: {plugin} has no option '{option}'; {hint}"
            )));
        };
        let value = parse_option_value(spec, value).map_err(|expected| {
            Error::Usage(format!(
                "{origin}: {plugin}.{option} cannot be '{value}'; give {expected}"
            ))
        })?;
        resolved.entry(plugin.clone()).or_default().set(option, &value);
    }
    Ok(resolved)
}
