//! Score-P and perfrig do not instrument the same functions: one leaves out those that are declared
//! inline, and the other those that were inlined. So one's profile cannot show all of the other's cost.

use std::collections::BTreeSet;

use super::{comment, is_function};
use crate::filter::syntax::{REGIONS_BEGIN, REGIONS_END, literal};
use crate::{Definitions, Filter, Profile, Region};

/// The text of `filter`, followed by rules that also exclude every function that the profile lacks.
pub fn only_known_functions(filter: &Filter, profile: &Profile) -> String {
    let Definitions { regions, call_paths, .. } = profile.definitions();
    let called: BTreeSet<usize> = call_paths.iter().map(|path| path.region).collect();
    let kept = called.into_iter().map(|region| &regions[region]);
    let kept = kept.filter(|region| is_function(region) && !filter.excludes_region(region));
    let rules: String = kept.map(inclusion).collect::<BTreeSet<_>>().into_iter().collect();
    let mut text = format!("{}\n", filter.portable_text());
    let why = "The profile is of another kind of build, so only the functions whose cost it shows are kept.";
    comment(&mut text, "", [why]);
    text + &format!("{REGIONS_BEGIN}\n  EXCLUDE *\n{rules}{REGIONS_END}\n")
}

fn inclusion(Region { mangled_name, .. }: &Region) -> String {
    let mut pattern = literal(mangled_name);
    if mangled_name.starts_with("_Z") {
        // A constructor or destructor has two symbols, and each tool picks one.
        for kind in ["C", "D"] {
            for (number, end) in [(1, 'E'), (2, 'E'), (1, 'I'), (2, 'I')] {
                pattern =
                    pattern.replace(&format!("{kind}{number}{end}"), &format!("{kind}[12]{end}"));
            }
        }
    }
    format!("  INCLUDE MANGLED {pattern}\n")
}
