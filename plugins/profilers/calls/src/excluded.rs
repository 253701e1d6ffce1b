//! The functions that a pass leaves out.

use std::fs::File;
use std::sync::Arc;

use parking_lot::Mutex;
use perfrig_profile::Filter;
use perfrig_runtime::FILTER_SECTION;
use perfrig_sdk::Pass;
use perfrig_symbols::{Binary, Function, Selection};

/// The names given one by one that no function has had so far, each with a filter of its own.
#[derive(Clone, Default)]
pub struct Unmatched(Arc<Mutex<Vec<(String, Filter)>>>);

impl Unmatched {
    pub fn names(&self) -> Vec<String> {
        self.0.lock().iter().map(|(name, _)| name.clone()).collect()
    }
}

pub struct Excluded {
    filter: Filter,
    unmatched: Unmatched,
}

impl Excluded {
    pub fn of(pass: &Pass) -> Option<Self> {
        let parse =
            |filter, names: &[String]| Filter::parse(&Filter::text_with(filter, names)?).ok();
        let alone = |name: &String| Some((name.clone(), parse(None, std::slice::from_ref(name))?));
        let unmatched =
            Unmatched(Arc::new(Mutex::new(pass.exclude.iter().filter_map(alone).collect())));
        Some(Self { filter: parse(pass.filter.as_deref(), &pass.exclude)?, unmatched })
    }

    pub fn unmatched(&self) -> Unmatched {
        self.unmatched.clone()
    }
}

impl Selection for Excluded {
    fn needs_files(&self) -> bool {
        self.filter.has_file_rules()
    }

    fn literal_names(&self) -> Vec<&str> {
        self.filter.literal_names().collect()
    }

    fn excludes(&self, Function { name, mangled_name, file, .. }: &Function) -> bool {
        let excludes = |filter: &Filter| filter.excludes(file, name, mangled_name);
        let is_excluded = excludes(&self.filter);
        if is_excluded {
            self.unmatched.0.lock().retain(|(_, alone)| !excludes(alone));
        }
        is_excluded
    }
}

/// What a pass leaves out, and what the filter does that a program or library was linked with.
pub struct WithBuiltIn<'a> {
    of_pass: Option<&'a dyn Selection>,
    built_in: Filter,
}

impl<'a> WithBuiltIn<'a> {
    /// `None` if there is neither.
    pub fn of(file: &File, of_pass: Option<&'a dyn Selection>) -> Option<Self> {
        let text = Binary::section(file, FILTER_SECTION).filter(|text| !text.is_empty());
        let built_in = text.and_then(|text| Filter::parse(&String::from_utf8_lossy(&text)).ok());
        (built_in.is_some() || of_pass.is_some())
            .then(|| Self { of_pass, built_in: built_in.unwrap_or_default() })
    }
}

impl Selection for WithBuiltIn<'_> {
    fn needs_files(&self) -> bool {
        self.built_in.has_file_rules() || self.of_pass.is_some_and(Selection::needs_files)
    }

    fn literal_names(&self) -> Vec<&str> {
        let of_pass = self.of_pass.into_iter().flat_map(Selection::literal_names);
        of_pass.chain(self.built_in.literal_names()).collect()
    }

    fn excludes(&self, function: &Function) -> bool {
        self.of_pass.is_some_and(|of_pass| of_pass.excludes(function))
            || self.built_in.excludes(&function.file, &function.name, &function.mangled_name)
    }
}
