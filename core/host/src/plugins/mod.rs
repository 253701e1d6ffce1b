//! The plugins that are built in, and those found in libraries.

mod check;
mod library;
mod options;
mod pending;
mod processor;
mod readers;
mod settings;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfrig_machine::{entries, prefix, trust, user_directory};
use perfrig_sdk::wire::Connection;
use perfrig_sdk::wire::abi::{BuiltIn, Connect, inventory};
use perfrig_sdk::{Description, OptionKind, Pass};
use perfrig_settings::suggest;

use crate::{Error, Warnings};
pub(crate) use check::check_here;
pub use check::check_library;
pub(crate) use pending::{Pending, Timeout};
pub use processor::Processor;
pub use settings::Given;

/// A library may have to come over a busy network file system.
const LOADING_TIMEOUT: Duration = Duration::from_secs(10);

/// A plugin that is ready for use.
pub struct Installed {
    pub description: Description,
    /// `None` if it is built in.
    pub file: Option<PathBuf>,
    pub(crate) connect: Connect,
}

impl Installed {
    /// Whether it is of a kind that the first SDK lacked.
    fn is_new_kind(&self) -> bool {
        self.description.check.is_some() || self.description.profiler
    }
}

/// All usable plugins, ordered by name.
pub struct Plugins {
    installed: Vec<Installed>,
    any_refused: bool,
}

impl Plugins {
    /// Where libraries are looked for, in order.
    pub fn search_path() -> Vec<PathBuf> {
        let listed = std::env::var_os("PERFRIG_PLUGIN_PATH").unwrap_or_default();
        // To a shell an empty entry means the current directory. Here it means nothing.
        let listed = std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty());
        let user = user_directory("XDG_DATA_HOME", ".local/share");
        let site = prefix().map(|prefix| prefix.join("lib/perfrig"));
        listed.chain(user.into_iter().chain(site).map(|path| path.join("plugins"))).collect()
    }

    /// Takes the built-in plugins, then each `*.so` in `directories`. The first of a name wins.
    /// One that cannot be used costs a warning.
    pub fn discover(directories: &[PathBuf], warnings: &Warnings) -> Self {
        let mut plugins = Self { installed: Vec::new(), any_refused: false };
        let mut consider = |origin: &str, found: Result<Vec<Installed>, String>| {
            let added =
                found.and_then(|all| all.into_iter().try_for_each(|plugin| plugins.add(plugin)));
            if let Err(why) = added {
                plugins.any_refused = true;
                warnings.warn(&format!("ignoring {origin}: {why}"));
            }
        };
        for BuiltIn(connect) in inventory::iter::<BuiltIn> {
            consider("a built-in plugin", describe(*connect, None).map(|plugin| vec![plugin]));
        }
        let mut seen = BTreeSet::new();
        let files = directories.iter().flat_map(|directory| match directory.is_file() {
            true => vec![directory.clone()],
            false => entries(directory).into_iter().map(|(_, path)| path).collect(),
        });
        for file in files.filter(|path| path.extension().is_some_and(|ending| ending == "so")) {
            if seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
                consider(&format!("plugin file {}", file.display()), load(&file));
            }
        }
        plugins
    }

    fn add(&mut self, plugin: Installed) -> Result<(), String> {
        let name = &plugin.description.name;
        // A new built-in check or profiler must not displace a site's source that is named `io`, say.
        let yields =
            |a: &Installed, b: &Installed| a.is_new_kind() && a.file.is_none() && !b.is_new_kind();
        let clashes = |other: &&Installed| {
            other.description.name == *name && !yields(other, &plugin) && !yields(&plugin, other)
        };
        if let Some(first) = self.iter().find(clashes) {
            let holder = first.file.as_ref().map(|file| file.display().to_string());
            let holder = holder.unwrap_or_else(|| "a built-in plugin".into());
            return Err(format!("the name '{name}' is taken by {holder}; rename or remove it"));
        }
        // Where a name is shared, it finds the site's plugin.
        let key = (name, plugin.is_new_kind());
        let place = self
            .installed
            .partition_point(|other| (&other.description.name, other.is_new_kind()) < key);
        self.installed.insert(place, plugin);
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Installed> + Clone {
        self.installed.iter()
    }

    pub(crate) fn any_refused(&self) -> bool {
        self.any_refused
    }

    pub fn get(&self, name: &str) -> Result<&Installed, Error> {
        find("plugin", name, self.iter())
    }

    pub fn strategy(&self, name: &str) -> Result<&Installed, Error> {
        find("strategy", name, self.iter().filter(|plugin| plugin.description.strategy))
    }

    pub fn strategies(&self) -> impl Iterator<Item = &Description> + Clone {
        self.iter().map(|plugin| &plugin.description).filter(|plugin| plugin.strategy)
    }

    /// `None` if there is no such plugin or option.
    pub fn option_kind(&self, plugin: &str, option: &str) -> Option<&OptionKind> {
        let options = &self.get(plugin).ok()?.description.options;
        options.iter().find(|spec| spec.name == option).map(|spec| &spec.kind)
    }

    /// A pass with every source and every default group, but for the plugins in `without`.
    pub fn default_pass(&self, without: &[String]) -> Pass {
        let mut pass = Pass::default();
        for Installed { description, .. } in self.iter() {
            if !without.contains(&description.name) {
                pass.sources.extend(description.tables.as_ref().map(|_| description.name.clone()));
                let groups = description.groups.iter().flatten().filter(|group| group.default);
                pass.groups.extend(groups.map(|group| group.name.clone()));
            }
        }
        pass
    }
}

fn find<'a>(
    kind: &str,
    name: &str,
    mut among: impl Iterator<Item = &'a Installed> + Clone,
) -> Result<&'a Installed, Error> {
    let names = among.clone().map(|plugin| plugin.description.name.as_str());
    let unknown = || Error::Usage(format!("there is no {kind} '{name}'; {}", suggest(name, names)));
    among.find(|plugin| plugin.description.name == name).ok_or_else(unknown)
}

fn describe(connect: Connect, file: Option<&Path>) -> Result<Installed, String> {
    let description = Connection::new(connect()).describe().map_err(|why| why.to_string())?;
    Ok(Installed { description, file: file.map(Path::to_owned), connect })
}

/// On a thread of its own, since the library's code may never return.
fn load(file: &Path) -> Result<Vec<Installed>, String> {
    let file = std::path::absolute(file).map_err(|error| error.to_string())?;
    let loading = Pending::spawn(move || {
        trust::check(&file)?;
        library::open(&file)?.into_iter().map(|connect| describe(connect, Some(&file))).collect()
    });
    let mut timeout = Timeout::new(LOADING_TIMEOUT);
    loading.wait_while(|| timeout.lasts()).ok_or("it hangs while loading")?
}
