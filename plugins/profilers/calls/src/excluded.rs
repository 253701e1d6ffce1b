//! The functions that a pass leaves out.

use std::sync::Arc;

use parking_lot::Mutex;
use perfrig_profile::Filter;
use perfrig_sdk::Pass;
use perfrig_symbols::{Function, Selection};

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
