use serde::Serialize;

use super::pattern::Pattern;
use crate::Region;

/// What a pattern is matched with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    File,
    #[default]
    Name,
    MangledName,
}

impl Subject {
    pub const ALL: [Self; 3] = [Self::File, Self::Name, Self::MangledName];

    pub fn of(self, region: &Region) -> &str {
        match self {
            Self::File => &region.file,
            Self::Name => &region.name,
            Self::MangledName => &region.mangled_name,
        }
    }
}

/// One pattern.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub line: usize,
    pub excludes: bool,
    pub subject: Subject,
    pub text: String,
    pub(super) pattern: Pattern,
}
