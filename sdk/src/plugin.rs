use serde::{Deserialize, Serialize};

use crate::check::{Check, CheckDescription, Evidence, Judgement};
use crate::profiler::Functions;
use crate::{Backend, Context, Group, OptionSpec, Options, Result, Source, Strategy, Table};

/// What a plugin says about itself. Listings, help and validation all come from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Description {
    /// Lower-case letters, digits, `-` and `_`.
    pub name: String,
    /// The plugin's own version.
    pub version: String,
    /// One line on what it does.
    pub help: String,
    /// Its options.
    pub options: Vec<OptionSpec>,
    /// Its tables, if it is a source.
    pub tables: Option<Vec<Table>>,
    /// Set if it is a check.
    pub check: Option<CheckDescription>,
    /// Whether it reads recorded files.
    pub store: bool,
    /// Its groups, if it is a backend.
    pub groups: Option<Vec<Group>>,
    /// Whether its backend counts on devices, such as GPUs, and not on the processor.
    pub counts_devices: bool,
    /// Whether its backend answers for the processor only when the user or the site names it.
    pub only_when_named: bool,
    /// Whether it is a profiler.
    pub profiler: bool,
    /// Whether its profiler has the program's threads count a group for each call path.
    pub counts_call_paths: bool,
    /// Whether it is a strategy.
    pub strategy: bool,
    /// Whether its strategy is told which counter groups can be counted.
    pub chooses_groups: bool,
}

impl Description {
    /// Finds what would keep perfrig from using the plugin.
    pub(crate) fn check(&self) -> std::result::Result<(), String> {
        let names: Vec<&str> = self.options.iter().map(|option| option.name.as_str()).collect();
        if let Some(name) = names.iter().chain([&self.name.as_str()]).find(|name| !is_word(name)) {
            return Err(format!(
                "'{name}' cannot name a plugin or option: use a lower-case letter, \
                 then up to 63 lower-case letters, digits, - and _"
            ));
        }
        if let Some(twice) = (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
            return Err(format!("it has two options named {}", names[twice]));
        }
        crate::table::check(self.tables.as_deref().unwrap_or_default())
    }
}

fn is_word(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
}

pub(crate) type Judge = fn(&Evidence, &Options) -> Judgement;
type Open<Role> = fn(&mut Context) -> Result<Box<Role>>;

/// A plugin: its description and the code of its roles. It may have several.
pub struct Plugin {
    pub(crate) description: Description,
    pub(crate) source: Option<Open<dyn Source>>,
    pub(crate) check: Option<Judge>,
    pub(crate) store: Option<crate::store::Open>,
    pub(crate) backend: Option<Open<dyn Backend>>,
    pub(crate) profiler: Option<Functions>,
    pub(crate) strategy: Option<fn() -> Box<dyn Strategy>>,
}

impl Plugin {
    /// A plugin with no role yet.
    pub fn new(name: &str, version: &str, help: &str) -> Self {
        let (name, version, help) = (name.into(), version.into(), help.into());
        let description = Description { name, version, help, ..Description::default() };
        Self {
            description,
            source: None,
            check: None,
            store: None,
            backend: None,
            profiler: None,
            strategy: None,
        }
    }

    /// Declares an option.
    pub fn option(mut self, option: OptionSpec) -> Self {
        self.description.options.push(option);
        self
    }

    /// Makes it a source of these tables.
    pub fn source<S: Source>(mut self, tables: impl IntoIterator<Item = Table>) -> Self {
        self.description.tables = Some(tables.into_iter().collect());
        self.source = Some(|context| Ok(Box::new(S::open(context)?)));
        self
    }

    /// Makes it a check. Reports show the plugin's help as the check's label.
    pub fn check<C: Check>(mut self) -> Self {
        let description = CheckDescription { order: C::ORDER, judges_any_run: C::JUDGES_ANY_RUN };
        self.description.check = Some(description);
        self.check = Some(|evidence, options| {
            C::LIMITS.iter().for_each(|limit| limit.keep(None));
            C::judge(evidence, options)
        });
        self
    }

    /// Makes it a source of recorded files, which `perfrig series` reads and `run` leaves alone.
    pub fn store<S: crate::Store>(mut self) -> Self {
        self.description.store = true;
        self.store = Some(crate::store::open::<S>);
        self
    }

    /// Makes it a backend that counts these groups.
    pub fn backend<B: Backend>(mut self, groups: impl IntoIterator<Item = Group>) -> Self {
        self.description.groups = Some(groups.into_iter().collect());
        self.backend = Some(|context| Ok(Box::new(B::open(context)?)));
        self
    }

    /// Has its backend serve `perfrig counters -G` and `-W`, in place of `-g`. The results are
    /// the backend's counts and its first [`crate::Breakdown`].
    pub fn counts_devices(mut self) -> Self {
        self.description.counts_devices = true;
        self
    }

    /// Has its backend answer for the processor only when `--backend` or a settings file names it.
    pub fn only_when_named(mut self) -> Self {
        self.description.only_when_named = true;
        self
    }

    /// Makes it a profiler.
    pub fn profiler<P: crate::Profiler>(mut self) -> Self {
        self.description.profiler = true;
        self.profiler = Some(Functions::of::<P>());
        self
    }

    /// Has its profiler given [`Context::path_group`], in place of that group's backend.
    pub fn counts_call_paths(mut self) -> Self {
        self.description.counts_call_paths = true;
        self
    }

    /// Has [`crate::Progress::groups`] filled in, which takes some milliseconds.
    pub fn chooses_groups(mut self) -> Self {
        self.description.chooses_groups = true;
        self
    }

    /// Makes it a strategy.
    pub fn strategy<S: Strategy + Default>(mut self) -> Self {
        self.description.strategy = true;
        self.strategy = Some(|| Box::new(S::default()));
        self
    }
}
