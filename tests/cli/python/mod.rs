//! Python programs from `tests/programs/python`, measured by an ordinary user.
//!
//! `tests/rigs/pythons` installs the interpreters.

mod findings;
mod frames;
mod launching;
mod peers;
mod processes;
mod stacks;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::planted::{Measured, measure};
use crate::support::*;

const FROM_CONDA: [&str; 7] = ["3.9", "3.10", "3.12", "3.13", "3.14", "3.14t", "3.15"];
const WITH_NUMPY: &str = "3.12";

#[derive(Debug, Clone)]
pub struct Python {
    /// As in `3.12`, or `3.14t` for a free-threaded build.
    pub version: String,
    pub path: PathBuf,
}

fn in_target(path: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name(path)
}

fn can_import(python: &Python, module: &str) -> bool {
    let import = Command::new(&python.path).args(["-c", &format!("import {module}")]).output();
    import.is_ok_and(|import| import.status.success())
}

/// Here and below, what is missing is left out, and the test says so.
pub fn conda(version: &str) -> Option<Python> {
    let prefix = in_target("pythons").join(version);
    needs(&format!("Python {version} from conda-forge"), prefix.join("whole").exists())
        .then(|| Python { version: version.into(), path: prefix.join("bin/python") })
}

/// The distribution's own. Debian's is static and stripped.
pub fn system() -> Option<Python> {
    let path = PathBuf::from("/usr/bin/python3");
    needs("package python3", path.exists()).then(|| {
        let script = checkout().join("tests/programs/python/version.py");
        let said = Command::new(&path).arg(script).expect(0).stdout;
        Python { version: said.split(' ').next().unwrap().into(), path }
    })
}

pub fn all() -> Vec<Python> {
    FROM_CONDA.into_iter().filter_map(conda).chain(system()).collect()
}

/// With NumPy's wheel, and so with OpenBLAS.
pub fn with_numpy() -> Option<Python> {
    conda(WITH_NUMPY).filter(|python| needs("Python package numpy", can_import(python, "numpy")))
}

/// With the mpi4py that Debian builds for Open MPI.
pub fn with_mpi4py() -> Option<Python> {
    system().filter(|python| needs("package python3-mpi4py", can_import(python, "mpi4py")))
}

pub fn py_spy() -> Option<PathBuf> {
    let path = in_target("python-tools/bin/py-spy");
    needs("Python package py-spy", path.exists()).then_some(path)
}

/// A sandbox with the scripts, if this user may sample them.
pub fn scripts() -> Option<Sandbox> {
    may_count().then(|| {
        let sandbox = Sandbox::new();
        sandbox.sh(r#"cp -r "$0"/tests/programs/python/* ."#);
        sandbox
    })
}

impl Python {
    /// A path at which an ordinary user can run it. The checkout may be closed to other users.
    pub fn path_for_user(&self, sandbox: &Sandbox) -> PathBuf {
        let prefix = self.path.ancestors().nth(2).unwrap();
        let is_open = |folder: &Path| folder.metadata().unwrap().permissions().mode() & 1 != 0;
        if !is_root() || prefix.canonicalize().unwrap().ancestors().all(is_open) {
            return self.path.clone();
        }
        let copy = sandbox.path(&format!("python{}", self.version));
        let script = r#"[ -e "$1" ] || cp -al "$0" "$1" || { rm -rf "$1"; cp -a "$0" "$1"; }"#;
        sandbox.shell(script).arg(prefix).arg(&copy).expect(0);
        copy.join("bin/python")
    }

    /// Runs a shell script as an ordinary user. `$RUN` measures a command into `out`, and `$PYTHON`
    /// is this interpreter.
    #[track_caller]
    pub fn measure(&self, sandbox: &Sandbox, script: &str) -> Measured {
        let path = self.path_for_user(sandbox);
        measure(sandbox, &format!("export PYTHON='{}'; {script}", path.display()))
    }
}

#[test]
fn each_python_is_the_version_that_its_name_says_and_runs_for_an_ordinary_user() {
    let Some(sandbox) = scripts() else { return };
    for python in all() {
        let said = python.measure(&sandbox, "$RUN -- $PYTHON version.py").ran.stdout;
        let (version, user) = said.trim().split_once(' ').unwrap();
        assert!(version == python.version && user != "0", "{python:?} says {said}");
    }
    if let Some(python) = with_numpy() {
        let script = "$RUN -- $PYTHON -c 'import numpy; numpy.show_config()'";
        assert_has(&python.measure(&sandbox, script).ran.stdout, "openblas");
    }
    if let Some(python) = with_mpi4py() {
        let script = "$RUN -- $PYTHON -c 'from mpi4py import MPI; print(MPI.get_vendor())'";
        assert_has(&python.measure(&sandbox, script).ran.stdout, "Open MPI");
    }
    if let Some(py_spy) = py_spy() {
        assert_has(&Command::new(py_spy).arg("--version").expect(0).stdout, "py-spy");
    }
}
