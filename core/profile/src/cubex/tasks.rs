//! Score-P lists the time of an OpenMP task twice: under `TASKS` with its callees, and as one sum
//! where a thread took it up. The root's inclusive time has it once, so is less than its children's.

use std::collections::HashSet;
use std::ops::Range;

use super::profile::Profile;
use crate::Definitions;

pub(super) struct Tasks {
    /// The call path `TASKS`, and those under it.
    pub paths: Range<usize>,
    /// The regions of the tasks themselves.
    regions: HashSet<usize>,
}

impl Tasks {
    pub fn find(profile: &Profile) -> Option<Self> {
        let (Definitions { regions, call_paths, .. }, tree) =
            (profile.definitions(), profile.tree());
        let holder = tree.roots().flat_map(|root| tree.children(root)).find(|path| {
            let region = &regions[call_paths[*path].region];
            region.name == "TASKS" && region.role == "artificial"
        })?;
        Some(Self {
            paths: holder..tree.end(holder),
            regions: tree.children(holder).map(|path| call_paths[path].region).collect(),
        })
    }

    /// Whether the call path only repeats what is under `TASKS`.
    pub fn is_repeated_by(&self, path: usize, profile: &Profile) -> bool {
        !self.paths.contains(&path)
            && self.regions.contains(&profile.definitions().call_paths[path].region)
    }
}
