//! Score-P's filter files, which say what is not to be measured.

pub(crate) mod advice;
mod gcc;
mod lookup;
mod pattern;
pub(crate) mod rule;
pub(crate) mod syntax;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use self::gcc::GccSpelling;
use self::lookup::Lookup;
use self::rule::{Rule, Subject};
use crate::region_type::RegionType;
use crate::symbol::twin;
use crate::{Error, Region, SyntaxError};

const LARGEST_FILE: u64 = 64 << 20;

/// What a function is matched by.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    file: &'a str,
    name: &'a str,
    mangled_name: &'a str,
    /// False if it has Score-P's names already, which must match as they do there.
    is_from_symbol: bool,
}

impl<'a> Names<'a> {
    /// Only a compiler's plug-in, which has the compiler's spelling, knows where a function ends.
    pub fn of(Region { file, name, mangled_name, last_line, .. }: &'a Region) -> Self {
        Self { file, name, mangled_name, is_from_symbol: last_line.is_none() }
    }
}

/// The default one excludes nothing.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub(crate) rules: Vec<Rule>,
    by_subject: [Lookup; 3],
    as_gcc: GccSpelling,
    portable_text: String,
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let (rules, portable_text) = syntax::parse(text)?;
        let by_subject = Subject::ALL.map(|subject| {
            Lookup::new(rules.iter().enumerate().filter(|(_, rule)| rule.subject == subject))
        });
        Ok(Self { as_gcc: GccSpelling::new(&rules), rules, by_subject, portable_text })
    }

    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let size =
            File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        let unreadable = |source| Error::Read { path: path.into(), source };
        if size.map_err(unreadable)? as u64 > LARGEST_FILE {
            return Err(unreadable(io::Error::other("it is over a filter's limit of 64 MiB")));
        }
        Self::parse(&perfrig_settings::decode_lossy(&bytes))
            .map_err(|source| Error::Filter { path: path.into(), source })
    }

    /// The text of a filter, followed by rules for the functions of these names. A C++ name needs
    /// neither its return type nor its arguments, and a Fortran name no module. `None` if there is neither.
    pub fn text_with(filter: Option<&str>, names: &[String]) -> Option<String> {
        let base =
            filter.map(|text| syntax::parse(text).map_or(text.into(), |(_, portable)| portable));
        let rule = |name: &String| {
            let name = syntax::literal(name);
            format!(
                "  EXCLUDE {name} {name}(* {name}<*>(* *\\ {name}(* *\\ {name}<*>(* *::{name} MANGLED {name}\n"
            )
        };
        let rules: String = names.iter().map(rule).collect();
        let block = format!("{}\n{rules}{}\n", syntax::REGIONS_BEGIN, syntax::REGIONS_END);
        if names.is_empty() { base } else { Some(base.unwrap_or_default() + &block) }
    }

    pub fn pattern_count(&self) -> usize {
        self.rules.len()
    }

    /// The functions that rules name without wildcards.
    pub fn literal_names(&self) -> impl Iterator<Item = &str> {
        let lookups =
            [Subject::Name, Subject::MangledName].map(|subject| &self.by_subject[subject as usize]);
        lookups.into_iter().flat_map(Lookup::literals).filter_map(|name| str::from_utf8(name).ok())
    }

    pub fn has_file_rules(&self) -> bool {
        self.rules.iter().any(|rule| rule.subject == Subject::File)
    }

    /// Whether a function is filtered out. Pass an empty `mangled_name` if it has none.
    pub fn excludes(&self, file: &str, name: &str, mangled_name: &str) -> bool {
        self.is_excluded(Names { file, name, mangled_name, is_from_symbol: true })
    }

    fn is_excluded(&self, names: Names) -> bool {
        self.deciding_rules(names).into_iter().flatten().any(|rule| self.rules[rule].excludes)
    }

    /// The same, but false for what cannot be filtered, such as MPI calls.
    pub fn excludes_region(&self, region: &Region) -> bool {
        RegionType::can_filter(region) && self.is_excluded(Names::of(region))
    }

    /// The filter with its comments, in a form that Score-P 6.0 to 9 read alike: no BOM, no CR,
    /// no `DEMANGLED`, and every block closed.
    pub fn portable_text(&self) -> &str {
        &self.portable_text
    }

    /// The last rule that matches among those for files, and among those for regions.
    pub(crate) fn deciding_rules(&self, names: Names) -> [Option<usize>; 2] {
        let last = |subject| {
            self.matching(subject, names).iter().filter_map(|same| same.last().copied()).max()
        };
        [last(Subject::File), last(Subject::Name).max(last(Subject::MangledName))]
    }

    /// For each pattern that matches, the rules that have it, in order. A rule may come twice.
    pub(crate) fn matching(&self, subject: Subject, names: Names) -> Vec<&[usize]> {
        let matching = |text: &str| self.by_subject[subject as usize].matching(&self.rules, text);
        let (text, as_scorep) = match subject {
            Subject::File => (names.file, None),
            Subject::Name => {
                (names.name, names.is_from_symbol.then(|| self.as_gcc.matching(names.name)))
            }
            Subject::MangledName if names.mangled_name.is_empty() => (names.name, None),
            Subject::MangledName => {
                let twin = twin(names.mangled_name).filter(|_| names.is_from_symbol);
                (names.mangled_name, twin.map(|twin| matching(&twin)))
            }
        };
        [matching(text), as_scorep.unwrap_or_default()].concat()
    }
}
