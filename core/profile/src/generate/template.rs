//! A new filter for a user to edit.

use std::cmp::Reverse;
use std::fmt::Write;

use perfrig_settings::format::{counted, printable};

use super::{comment, is_function};
use crate::filter::syntax::{REGIONS_BEGIN, REGIONS_END, literal};
use crate::text::at_least;
use crate::{Error, Profile, Score};

const MOST_HINTS: usize = 20;
const SYNTAX: &str = r"# Functions that this file excludes are not measured. What they call still is.
#
#   EXCLUDE helper small_*          patterns, with the wildcards * ? [a-z]
#   INCLUDE small_but_vital         the last pattern that matches decides
#   EXCLUDE *sim::Vec*              a C++ name may begin with its return type
#   EXCLUDE MANGLED _ZN3sim4wrapEi  match the linker's name instead
#
# A space or a # in a pattern needs a backslash before it. Files go in a block of their own:
#
#   SCOREP_FILE_NAMES_BEGIN  EXCLUDE */vendor/*  SCOREP_FILE_NAMES_END
#
# MPI and OpenMP cannot be filtered. To try this file out: perfrig filter check FILTER PROFILE
";

/// It excludes nothing. Its comments give the syntax, and a profile's most frequent functions.
pub fn filter_template(profile: Option<&Profile>) -> Result<String, Error> {
    let mut text = format!("{SYNTAX}\n{REGIONS_BEGIN}\n  EXCLUDE\n");
    if let Some(profile) = profile {
        let score = Score::new(profile, None, 0)?;
        let regions =
            score.definitions.regions.iter().zip(score.regions.iter().map(|score| score.sums));
        let mut functions: Vec<_> =
            regions.filter(|(region, sums)| sums.visits > 0 && is_function(region)).collect();
        functions.sort_by_key(|(region, sums)| Reverse((region.is_throttled(), sums.visits)));
        let title = format!("The most frequent functions in {}.", profile.path().display());
        comment(&mut text, "    ", [&title, "To exclude one, remove the # before its MANGLED."]);
        comment(
            &mut text,
            "    ",
            score.definitions.caveats().iter().map(|caveat| format!("Note: {caveat}")),
        );
        for (region, sums) in functions.into_iter().take(MOST_HINTS) {
            let _ = writeln!(
                text,
                "\n    # {}: {}{} of {:.2} us each\n    # MANGLED {}",
                printable(&region.name),
                at_least(sums.at_least),
                counted(sums.visits, "visit"),
                sums.microseconds_per_visit(),
                literal(&region.mangled_name)
            );
        }
    }
    Ok(format!("{text}\n{REGIONS_END}\n"))
}
