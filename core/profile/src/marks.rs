//! The attributes by which a profile says how far its numbers can be trusted.

/// On a region, with the value `true`: its measurement was switched off during the run, so its
/// visits and time are lower bounds.
pub const THROTTLED: &str = "perfrig::throttled";
/// On the profile: a sentence that says what is missing, and why.
pub const INCOMPLETE: &str = "perfrig::incomplete";
/// On the profile: a sentence that says which paths are under [`COLLAPSE_REGION`].
pub const COLLAPSED: &str = "perfrig::collapsed";
/// On the profile: what measuring one visit cost, as a decimal number.
pub const SECONDS_PER_VISIT: &str = "perfrig::seconds_per_visit";

/// The name of the region that stands for all call paths past a limit.
pub const COLLAPSE_REGION: &str = "COLLAPSE";
/// On the root's region, as Score-P has it: the number of the program's arguments.
pub const ARGUMENT_COUNT: &str = "Score-P::ProgramArguments::numberOfArguments";
