//! Checks plugins' options against what the plugins declare.

use std::collections::BTreeMap;
use std::path::PathBuf;

use perfrig_batch::jobs::JobDefaults;
use perfrig_sdk::{OptionKind, OptionSpec, Options};
use perfrig_settings::{Assignment, Defaults, suggest};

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
        let value = normalise(spec, value).map_err(|expected| {
            Error::Usage(format!(
                "{origin}: {plugin}.{option} cannot be '{value}'; give {expected}"
            ))
        })?;
        resolved.entry(plugin.clone()).or_default().set(option, &value);
    }
    Ok(resolved)
}

/// The value as the plugin can parse it, or what was expected.
fn normalise(spec: &OptionSpec, value: &str) -> Result<String, String> {
    let word = value.trim();
    match &spec.kind {
        OptionKind::Flag => match word.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok("true".into()),
            "false" | "no" | "off" | "0" => Ok("false".into()),
            _ => Err("true or false".into()),
        },
        OptionKind::Integer => word
            .parse::<i64>()
            .map(|number| number.to_string())
            .map_err(|_| "a whole number".into()),
        OptionKind::Number if word.parse::<f64>().is_ok_and(f64::is_finite) => Ok(word.into()),
        OptionKind::Number => Err("a number, such as 2.5".into()),
        OptionKind::Choice(choices) => {
            let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(word));
            choice.cloned().ok_or_else(|| format!("one of: {}", choices.join(", ")))
        }
        _ => Ok(value.into()),
    }
}
