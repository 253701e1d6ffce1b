use perfrig_experiment::Experiment;
use perfrig_sdk::wire::judging::Checker;
use perfrig_series::Reader;
use perfrig_settings::{Assignment, Defaults};

use super::options::{load_defaults, resolve_options};
use crate::{Error, Plugins, Warnings};

impl Plugins {
    /// The sources of recorded files, with their options from the settings files.
    pub fn readers(&self, warnings: &Warnings) -> Result<Vec<Reader>, Error> {
        let stores: Vec<_> = self.iter().filter(|plugin| plugin.description.store).collect();
        let mut options = match stores.iter().any(|plugin| !plugin.description.options.is_empty()) {
            true => {
                resolve_options(self, &load_defaults(&Defaults::files())?.assignments, warnings)?
            }
            false => Default::default(),
        };
        let readers = stores.iter().map(|plugin| Reader {
            connect: plugin.connect,
            options: options.remove(&plugin.description.name).unwrap_or_default(),
        });
        Ok(readers.collect())
    }

    /// The checks for a report. `set` and `without` come first, then the settings with which
    /// `experiment` was measured, and for a check that it did not have, the settings files.
    pub fn checkers(
        &self,
        experiment: Option<&Experiment>,
        set: &[Assignment],
        without: Option<&[String]>,
        warnings: &Warnings,
    ) -> Result<Vec<Checker>, Error> {
        let checks = self.iter().filter(|plugin| plugin.description.check.is_some());
        let recorded = |name: &str| {
            experiment.filter(|known| known.plugins.iter().any(|plugin| plugin.name == name))
        };
        let is_new = |name: &str| {
            recorded(name).is_none() && checks.clone().any(|check| check.description.name == name)
        };
        let needs_files = checks.clone().any(|check| is_new(&check.description.name));
        let files = load_defaults(&if needs_files { Defaults::files() } else { Vec::new() });
        let mut files =
            files.inspect_err(|why| drop(warnings.warn(&why.to_string()))).unwrap_or_default();
        files.assignments.retain(|given| is_new(&given.plugin));
        let resolved = resolve_options(self, &[&files.assignments, set].concat(), warnings)?;
        let checkers = checks.clone().filter_map(|plugin| {
            let (description, name) = (plugin.description.clone(), &plugin.description.name);
            let settings = recorded(name).map(|experiment| &experiment.settings);
            let mut options = resolved.get(name).cloned().unwrap_or_default();
            for (option, value) in
                settings.and_then(|all| all.options.get(name)).iter().flat_map(|own| own.iter())
            {
                if !set.iter().any(|given| given.plugin == *name && given.option == option) {
                    options.set(option, value);
                }
            }
            let left_out = settings.map_or(&files.without, |settings| &settings.chosen.without);
            let is_wanted = !without
                .unwrap_or(left_out)
                .iter()
                .any(|word| word.trim().eq_ignore_ascii_case(name));
            is_wanted.then_some(Checker { description, connect: plugin.connect, options })
        });
        Ok(checkers.collect())
    }
}
