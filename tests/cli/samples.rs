//! Profiles by Score-P, each in a directory with what the real tools print for it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::made_profile::MadeProfile;
use crate::support::{Sandbox, checkout, needs};

/// pycubexr's test files, which are not ours to ship.
const OTHERS: [&str; 3] = ["bt-mz_checksum_bug", "call_tree_test", "kripke_big_endian"];

pub fn own(name: &str) -> PathBuf {
    checkout().join("tests/data/cubex").join(name)
}

pub fn other(name: &str) -> Option<PathBuf> {
    let file = format!("../shared/data/cubex/{name}");
    Some(checkout().join(&file)).filter(|directory| needs(&file, directory.is_dir()))
}

/// Those with visits and time.
pub fn all() -> Vec<PathBuf> {
    let names = ["calls", "calls_filtered", "particles", "stencil", "stencil_filtered_compressed"];
    names.map(own).into_iter().chain(OTHERS.into_iter().filter_map(other)).collect()
}

pub fn text(sample: &Path, name: &str) -> String {
    fs::read_to_string(sample.join(name)).unwrap()
}

/// One that holds `run/profile.cubex`, in which `tiny` was throttled after 1,000 visits.
pub fn sandbox_with_throttled_run() -> Sandbox {
    let mut made = MadeProfile::new(2, 1);
    let main = made.call(None, "main", &[(1, 1.0)]);
    made.call(Some(main), "tiny", &[(1000, 0.5)]);
    made.call(Some(main), "MPI_Barrier", &[(10, 0.25), (10, 0.75)]);
    made.throttle("tiny");
    made.mark(perfrig_profile::marks::SECONDS_PER_VISIT, "0.00000002");
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("run")).unwrap();
    made.write(&sandbox.path("run/profile.cubex"));
    sandbox
}
