//! Finds the backend that knows this machine's processor, and those for its devices.

use perfrig_counters::counting::{Devices, Opener};
use perfrig_experiment::Settings;
use perfrig_sdk::wire::Connection;
use perfrig_sdk::{Catalog, Group, Hardware};
use perfrig_settings::suggest;

use crate::{Error, Installed, Plugins};

/// The backend that answers for the processor, with its settings.
pub struct Processor<'a> {
    pub(crate) plugin: &'a Installed,
    pub opener: Opener,
    connection: Connection,
    pub hardware: Hardware,
}

impl<'a> Processor<'a> {
    /// Takes the one that the settings name, or the first that serves this machine or CPU `model`.
    pub fn open(
        plugins: &'a Plugins,
        settings: &Settings,
        without: &[String],
        model: Option<&str>,
    ) -> Result<Self, Error> {
        let mut failure = None;
        let mut backends: Vec<_> = plugins.iter().filter(counts_on_processors).collect();
        backends.retain(|backend| !without.contains(&backend.description.name));
        // Another machine's model may be another backend's to describe.
        let named = settings.backend.as_ref().filter(|_| model.is_none());
        backends.retain(|backend| match named {
            Some(name) => backend.description.name == *name,
            None => !backend.description.only_when_named,
        });
        // A site that installs a backend for its processors wants it used.
        backends.sort_by_key(|backend| backend.file.is_none());
        for plugin in backends {
            let opener = Opener::new(plugin.connect, &plugin.description.name, settings, model);
            let (mut connection, opened) = opener.open();
            match opened.and_then(|_| connection.hardware()) {
                Ok(hardware) => return Ok(Self { plugin, opener, connection, hardware }),
                Err(why) if named.is_some() => {
                    failure = Some(format!("backend {}: {why}", plugin.description.name));
                }
                Err(why) if why.is_unavailable() || why.is_unsupported() => {}
                Err(why) => failure = Some(why.to_string()),
            }
        }
        let none =
            "no backend serves this processor; see 'perfrig plugins', --backend and --without";
        Err(Error::Usage(failure.unwrap_or(none.into())))
    }

    pub fn catalog(&mut self) -> Result<Catalog, Error> {
        self.connection.catalog().map_err(|why| Error::Usage(why.to_string()))
    }

    /// `request` is what `-g` takes.
    pub fn resolve(&mut self, request: &str) -> Result<Group, Error> {
        let shown: String = request.chars().take(60).collect();
        self.connection.resolve(request).map_err(|why| Error::Usage(format!("-g {shown}: {why}")))
    }
}

fn counts_on_processors(plugin: &&Installed) -> bool {
    plugin.description.groups.is_some() && !plugin.description.counts_devices
}

impl Plugins {
    /// Each backend that counts on devices, for those of this machine with these numbers or for a
    /// `model`.
    pub fn devices(
        &self,
        settings: &Settings,
        model: Option<&str>,
        numbers: &[u32],
    ) -> Vec<Devices> {
        let open = |Installed { description, connect, .. }: &Installed| {
            let mut opener = Opener::new(*connect, &description.name, settings, model);
            opener.setup.devices = numbers.into();
            let is_wanted =
                description.counts_devices && !settings.chosen.without.contains(&description.name);
            is_wanted.then(|| Devices::open(&description.name, &opener))
        };
        self.iter().filter_map(open).collect()
    }

    pub fn processor_backend(&self, name: &str) -> Result<&Installed, Error> {
        let backends = self.iter().filter(counts_on_processors);
        let names = backends.clone().map(|plugin| plugin.description.name.as_str());
        let unknown = || format!("there is no backend '{name}'; {}", suggest(name, names));
        backends
            .clone()
            .find(|backend| backend.description.name == name)
            .ok_or_else(|| Error::Usage(unknown()))
    }

    /// The backends that count what `-g` was given, each with its group: all that declare a group
    /// of this name, or else the one that knows the processor.
    pub fn resolve_group(
        &self,
        request: &str,
        settings: &Settings,
    ) -> Result<Vec<(&Installed, Group)>, Error> {
        let declared = |plugin: &'_ Installed| {
            let mut groups = plugin.description.groups.iter().flatten();
            groups.find(|group| group.name.eq_ignore_ascii_case(request)).cloned()
        };
        let found: Vec<_> =
            self.iter().filter_map(|plugin| Some((plugin, declared(plugin)?))).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        let mut backend = Processor::open(self, settings, &[], None)?;
        let mut group = backend.resolve(request)?;
        // Results are kept by name, and all lists of events have the same one.
        if group.help.is_empty() && group.metrics.is_empty() {
            group.name = request.into();
        }
        Ok(vec![(backend.plugin, group)])
    }

    /// The names of the processor's groups that this user can count here.
    pub(crate) fn countable_groups(&self, settings: &Settings) -> Result<Vec<String>, Error> {
        Ok(Processor::open(self, settings, &[], None)?.catalog()?.countable)
    }
}
