//! CPU files: those that perfrig carries, and those of the user and the site.

mod file;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use perfrig_machine::identity::Identity;
use perfrig_machine::{entries, prefix, user_directory};

pub use self::file::{CpuFile, Family, Unit, Variant, number};
use crate::error::{Invalid, invalid, read_text};

macro_rules! shipped {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../cpus/", $name, ".toml")))),*] };
}

static SHIPPED: &[(&str, &str)] = &shipped!(
    "broadwell-ep" "skylake-sp" "cascadelake" "icelake" "icelake-sp" "sapphirerapids"
    "emeraldrapids" "graniterapids" "zen2" "zen3" "zen4" "zen5" "neoverse-n1" "neoverse-n2"
    "neoverse-v1" "neoverse-v2" "a64fx" "power8" "power9" "power10" "power11"
    "generic" "common" "intel" "intel-server" "intel-avx512" "intel-topdown" "icelake-core" "zen"
    "zen-fabric" "armv8" "power" "power-isa3"
);

/// For a CPU that no file matches.
const FALLBACK: &str = "generic";
/// Every model extends it.
const COMMON: &str = "common";
const MAX_DEPTH: usize = 8;
const NO_TITLE: &str = "without a title it is only a base; add one";

/// A CPU file with all that it inherits.
pub struct Model {
    pub name: String,
    /// The file, for messages.
    pub origin: String,
    pub file: CpuFile,
}

struct Source {
    name: String,
    origin: String,
    text: Cow<'static, str>,
    is_shipped: bool,
}

impl Source {
    /// Enough to recognise the model. Parsing all shipped files whole would take milliseconds.
    fn head(&self) -> Result<CpuFile, Invalid> {
        let end = self.text.find("\n[").filter(|_| self.is_shipped).unwrap_or(self.text.len());
        CpuFile::parse(&self.text[..end], &self.origin)
    }
}

/// All CPU files. Of two with one name, or that match one CPU, the earlier counts.
pub struct Library(Vec<Source>);

fn directories() -> Vec<PathBuf> {
    let listed = std::env::var_os("PERFRIG_CPU_PATH").unwrap_or_default();
    let listed = std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty());
    let site = prefix().map(|prefix| prefix.join("share/perfrig"));
    let bases =
        [user_directory("XDG_DATA_HOME", ".local/share"), site, Some("/etc/perfrig".into())];
    listed.chain(bases.into_iter().flatten().map(|base| base.join("cpus"))).collect()
}

/// Without editors' locks and macOS's `._NAME`, whose names end as the real file's does.
pub fn visible_entries(directory: impl AsRef<Path>) -> Vec<(String, PathBuf)> {
    entries(directory).into_iter().filter(|(name, _)| !name.starts_with('.')).collect()
}

impl Library {
    pub fn open() -> Result<Self, Invalid> {
        let mut sources = Vec::new();
        for (file, path) in directories().iter().flat_map(visible_entries) {
            if let Some(name) = file.to_lowercase().strip_suffix(".toml") {
                let (text, origin) = (read_text(&path)?.into(), path.display().to_string());
                sources.push(Source { name: name.into(), origin, text, is_shipped: false });
            }
        }
        sources.extend(SHIPPED.iter().map(|&(name, text)| Source {
            name: name.into(),
            origin: format!("CPU file {name}"),
            text: text.into(),
            is_shipped: true,
        }));
        Ok(Self(sources))
    }

    /// A file that extends the one whose name it takes stands for the same CPUs, unless it names others.
    fn head(&self, at: usize) -> Result<CpuFile, Invalid> {
        let source = &self.0[at];
        let mut head = source.head()?;
        if head.extends.iter().any(|base| base.eq_ignore_ascii_case(&source.name)) {
            let base = self.head(self.position(&source.name, at)?)?;
            head.title = head.title.or(base.title);
            if head.likwid.is_empty() {
                head.likwid = base.likwid;
            }
            if head.matches.is_empty() {
                head.matches = base.matches;
            }
        }
        Ok(head)
    }

    fn find(&self, fits: impl Fn(&str, &CpuFile) -> bool) -> Result<Option<Model>, Invalid> {
        for (at, source) in self.0.iter().enumerate() {
            let head = self.head(at)?;
            let is_model = head.title.is_some() || !head.matches.is_empty();
            if is_model && fits(&source.name, &head) {
                if head.title.is_none() {
                    return Err(invalid!("{}: {NO_TITLE}", source.origin));
                }
                let mut file = self.load(at, 0)?;
                (file.title, file.likwid) = (head.title, head.likwid);
                file.inherit(self.load(self.position(COMMON, at)?, 0)?);
                let Source { name, origin, .. } = source;
                if let Some(unit) = file.events.keys().find(|unit| !file.units.contains_key(*unit))
                {
                    return Err(invalid!("{origin}: [events.{unit}] needs a [units.{unit}]"));
                }
                return Ok(Some(Model { name: name.clone(), origin: origin.clone(), file }));
            }
        }
        Ok(None)
    }

    /// The model of this processor, or the generic one.
    pub fn recognise(&self, identity: &Identity) -> Result<Model, Invalid> {
        self.find(|_, head| head.fits(identity))?.map_or_else(|| self.named(FALLBACK), Ok)
    }

    pub fn named(&self, wanted: &str) -> Result<Model, Invalid> {
        let is_wanted = |name: &str| name.eq_ignore_ascii_case(wanted);
        let found = self.find(|name, head| {
            is_wanted(name) || head.likwid.iter().any(|alias| is_wanted(alias))
        })?;
        found.ok_or_else(|| {
            if let Some(base) = self.0.iter().find(|own| !own.is_shipped && is_wanted(&own.name)) {
                return invalid!("{}: {NO_TITLE}", base.origin);
            }
            let models = self.models().join(", ");
            invalid!("there is no CPU model '{wanted}'; the models are {models}")
        })
    }

    /// Their names, each with LIKWID's if that differs.
    pub fn models(&self) -> Vec<String> {
        let named = |source: &Source| {
            let head = source.head().ok().filter(|head| head.title.is_some())?;
            Some(match head.likwid.first().filter(|other| **other != source.name) {
                Some(other) => format!("{} ({other})", source.name),
                None => source.name.clone(),
            })
        };
        self.0.iter().filter_map(named).collect()
    }

    /// A file may extend the shipped one whose name it takes.
    fn position(&self, name: &str, asker: usize) -> Result<usize, Invalid> {
        let after = if self.0[asker].name.eq_ignore_ascii_case(name) { asker + 1 } else { 0 };
        let found = (after..self.0.len()).find(|at| self.0[*at].name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            let advice =
                perfrig_settings::suggest(name, self.0.iter().map(|source| source.name.as_str()));
            let origin = &self.0[asker].origin;
            invalid!("{origin}: it extends '{name}', which is no CPU file; {advice}")
        })
    }

    fn load(&self, at: usize, depth: usize) -> Result<CpuFile, Invalid> {
        let Source { text, origin, .. } = &self.0[at];
        let mut file = CpuFile::parse(text, origin)?;
        if depth > MAX_DEPTH || file.extends.len() > 4 {
            return Err(invalid!(
                "{origin}: a file extends at most 4 others, {MAX_DEPTH} deep and not in a circle"
            ));
        }
        // Of two bases, the later one counts.
        for base in file.extends.clone().iter().rev() {
            let base = self.load(self.position(base, at)?, depth + 1)?;
            file.family = file.family.or(base.family);
            file.inherit(base);
        }
        Ok(file)
    }
}
