//! Lays what the user has given over the settings files.

use std::path::{Path, PathBuf};

use perfrig_experiment::Settings;
use perfrig_experiment::privacy::Limit;
use perfrig_sdk::OptionKind;
use perfrig_settings::{Assignment, Defaults};

use super::Plugins;
use super::options::{load_defaults, resolve_options};
use crate::{Error, Warnings};

/// From flags and the environment.
pub struct Given {
    pub assignments: Vec<Assignment>,
    pub without: Option<Vec<String>>,
    pub backend: Option<String>,
    pub sysroot: PathBuf,
}

impl Plugins {
    pub fn settings(
        &self,
        given: Given,
        files: &[PathBuf],
        warnings: &Warnings,
    ) -> Result<Settings, Error> {
        let (defaults, mut settings) = (load_defaults(files)?, Settings::default());
        let usage = |origin: &str, why: Error| Error::Usage(format!("{origin}: {why}"));
        let without = given.without.as_ref().unwrap_or(&defaults.without);
        for name in without.iter().filter(|name| !name.is_empty()) {
            match self.get(&name.trim().to_ascii_lowercase()) {
                Ok(plugin) => settings.chosen.without.push(plugin.description.name.clone()),
                Err(unknown) if given.without.is_some() => return Err(usage("--without", unknown)),
                Err(unknown) => _ = warnings.warn(&format!("'without' in config.toml: {unknown}")),
            }
        }
        let Some(sysroot) = given.sysroot.canonicalize().ok().filter(|path| path.is_dir()) else {
            let (shown, remedy) = (given.sysroot.display(), "name one with sys and proc");
            return Err(Error::Usage(format!("--sysroot: {shown} is not a directory; {remedy}")));
        };
        settings.sysroot = sysroot.into();

        let origin = if given.backend.is_some() { "--backend" } else { "'backend' in config.toml" };
        let backend = given.backend.or(defaults.backend).unwrap_or_default();
        settings.backend =
            Some(backend.trim().to_ascii_lowercase()).filter(|name| !name.is_empty());
        if let Some(name) = &settings.backend {
            self.processor_backend(name).map_err(|unknown| usage(origin, unknown))?;
        }
        settings.base = self.default_pass(&settings.chosen.without);
        settings.base.interval = defaults.interval.unwrap_or(settings.base.interval);
        settings.chosen.interval = defaults.interval.is_some();
        let assignments = [defaults.assignments, given.assignments].concat();
        settings.options = resolve_options(self, &assignments, warnings)?;
        let launcher = defaults.launcher.unwrap_or_default();
        settings.launcher = launcher.split_whitespace().map(Into::into).collect();
        Ok(settings)
    }

    /// The free text in those settings files that not all readers of `directory` may read.
    pub fn private_values(&self, mut files: Vec<PathBuf>, directory: &Path) -> Vec<String> {
        files.retain(|file| Limit::of([file], directory).shuts_out_readers(directory));
        let Defaults { launcher, assignments, .. } = load_defaults(&files).unwrap_or_default();
        let is_text = |given: &Assignment| {
            self.option_kind(&given.plugin, &given.option) == Some(&OptionKind::Text)
        };
        let options = launcher.iter().flat_map(|line| line.split_whitespace().skip(1));
        let values = assignments.into_iter().filter(is_text).map(|given| given.value);
        options.map(Into::into).chain(values).collect()
    }
}
