//! Reads a profile with pycubexr, which shares no code with perfrig.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use crate::support::{CommandExtras, checkout, skip};

#[derive(Debug, serde::Deserialize)]
pub struct CallPath {
    /// From the root down.
    pub names: Vec<String>,
    /// For each metric, the stored value of each location: visits are exclusive, time inclusive.
    pub values: BTreeMap<String, Vec<f64>>,
}

/// In pre-order. None if pycubexr is not installed, and then the test says so.
pub fn read(file: &Path) -> Option<Vec<CallPath>> {
    let python = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("python-tools/bin/python");
    let import = Command::new(&python).args(["-c", "import pycubexr"]).output();
    if !import.is_ok_and(|import| import.status.success()) {
        skip("Python package pycubexr");
        return None;
    }
    let ran =
        Command::new(python).arg(checkout().join("tests/rigs/pycubexr-read")).arg(file).expect(0);
    Some(serde_json::from_value(ran.json()).unwrap())
}
