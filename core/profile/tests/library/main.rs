//! The library as its callers use it. `tests/cli` compares the commands with the real tools.

mod damage;
mod fuzz_targets;
mod generating;
#[path = "../../../../tests/rigs/made_profile.rs"]
mod made_profile;
mod round_trip;

use std::path::{Path, PathBuf};

use made_profile::MadeProfile;
use perfrig_profile::Profile;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data/cubex").join(name)
}

fn open(made: &MadeProfile) -> Profile {
    let file = tempfile::NamedTempFile::new().unwrap();
    made.write(file.path());
    Profile::open(file.path()).unwrap()
}
