use perfrig_series::Reader;

use crate::{Defaults, Error, Plugins, Warnings, resolve_options};

impl Plugins {
    /// The sources of recorded files, with their options from the settings files.
    pub fn readers(&self, warnings: &Warnings) -> Result<Vec<Reader>, Error> {
        let stores: Vec<_> = self.iter().filter(|plugin| plugin.description.store).collect();
        let mut options = match stores.iter().any(|plugin| !plugin.description.options.is_empty()) {
            true => {
                resolve_options(self, &Defaults::load(&Defaults::files())?.assignments, warnings)?
            }
            false => Default::default(),
        };
        let readers = stores.iter().map(|plugin| Reader {
            connect: plugin.connect,
            options: options.remove(&plugin.description.name).unwrap_or_default(),
        });
        Ok(readers.collect())
    }
}
