//! Instrumented programs and their profiles.

mod building;
mod endings;
mod erasing;
mod flow;
mod joined;
mod launching;
mod mpi;
mod sampled;
mod threads;
mod workloads;

use std::collections::BTreeMap;
use std::process::Command;

use perfrig_profile::{Definitions, Profile, Region, Scope, Value};

pub use self::joined::with_phases;
pub use self::mpi::installed as installed_mpis;
use crate::strict_cubex::assert_strict;
use crate::support::*;

/// A sandbox that has the test programs and the workloads under `src`.
pub fn with_sources() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut copy = sandbox.shell(r#"mkdir src && cp "$0"/programs/calls/* "$0"/workloads/* src"#);
    copy.arg(checkout().join("tests")).expect(0);
    sandbox
}

/// The same, after `perfrig instrument` has run with these words.
pub fn built(words: &str) -> Sandbox {
    let sandbox = with_sources();
    assert_eq!(sandbox.perfrig("instrument").args(words.split(' ')).expect(0).stderr, "");
    sandbox
}

/// The C compilers that are installed.
fn compilers() -> impl Iterator<Item = &'static str> {
    ["gcc", "clang"].into_iter().filter(|compiler| have(compiler))
}

pub trait WithMpi {
    /// The tests may run as root.
    fn with_mpi(&mut self) -> &mut Self;
}

impl WithMpi for Command {
    fn with_mpi(&mut self) -> &mut Self {
        self.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    }
}

/// A profile's values, by paths such as `main/solve`, which leave out the root.
pub struct Tree {
    pub definitions: Definitions,
    pub values: BTreeMap<String, BTreeMap<String, Vec<f64>>>,
}

impl Tree {
    /// Also checks what holds for every profile.
    pub fn read(sandbox: &Sandbox, directory: &str) -> Self {
        let file = sandbox.path(directory).join("profile.cubex");
        assert_strict(&file);
        let profile = Profile::open(&file).unwrap();
        let definitions = profile.definitions().clone();
        let mut names: Vec<String> = Vec::new();
        for path in &definitions.call_paths {
            let name = &definitions.regions[path.region].name;
            names.push(
                path.parent.map_or(String::new(), |parent| format!("{}/{name}", names[parent])),
            );
        }
        let mut values: BTreeMap<String, BTreeMap<String, Vec<f64>>> = BTreeMap::new();
        let stored = definitions
            .metrics
            .iter()
            .map(|metric| (&*metric.name, &*metric.name, Scope::Exclusive));
        let total = stored
            .clone()
            .filter(|(name, ..)| *name == "time")
            .map(|_| ("total", "time", Scope::Inclusive));
        for (shown, metric, scope) in stored.chain(total) {
            let mut rows = profile.values(metric, scope).unwrap();
            for (path, name) in names.iter().enumerate() {
                let row = rows.row(path).unwrap();
                let number = |location| match row.get(location) {
                    Value::Integer(number) => number as f64,
                    Value::Real(number) => number,
                    compound => panic!("{compound:?}"),
                };
                let row: Vec<f64> = (0..definitions.locations.len()).map(number).collect();
                assert!(row.iter().all(|value| *value > -1e-9), "{shown} of {name} is {row:?}");
                let of_path = values.entry(name.trim_start_matches('/').into()).or_default();
                // Functions in several files may share a name.
                let sums = of_path.entry(shown.into()).or_insert(vec![0.0; row.len()]);
                sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            }
        }
        Self { definitions, values }
    }

    /// For each thread. `time` is a path's own, and `total` includes its callees.
    #[track_caller]
    pub fn row(&self, metric: &str, path: &str) -> &[f64] {
        &self.values.get(path).unwrap_or_else(|| panic!("no {path} in {:#?}", self.paths()))[metric]
    }

    #[track_caller]
    pub fn sum(&self, metric: &str, path: &str) -> f64 {
        self.row(metric, path).iter().sum()
    }

    /// Over all paths to the function.
    pub fn visits_of(&self, name: &str) -> u64 {
        let paths =
            self.values.iter().filter(|row| row.0 == name || row.0.ends_with(&format!("/{name}")));
        paths.flat_map(|(_, values)| &values["visits"]).sum::<f64>() as u64
    }

    /// The own time of all paths that begin and end so.
    pub fn time_between(&self, start: &str, end: &str) -> f64 {
        let paths =
            self.values.iter().filter(|row| row.0.starts_with(start) && row.0.ends_with(end));
        paths.flat_map(|(_, values)| &values["time"]).sum()
    }

    /// Each as `path=visits`, or with its time if there are no visits.
    pub fn paths(&self) -> Vec<String> {
        let paths = self.values.iter().filter(|(path, _)| !path.is_empty());
        let shown = if self.definitions.samples().is_some() { "time" } else { "visits" };
        paths.map(|(path, it)| format!("{path}={}", it[shown].iter().sum::<f64>())).collect()
    }

    #[track_caller]
    pub fn assert_paths(&self, expected: &str) {
        let (mut found, mut expected) =
            (self.paths(), expected.split_whitespace().collect::<Vec<_>>());
        found.sort();
        expected.sort();
        assert_eq!(found, expected);
    }

    #[track_caller]
    pub fn region(&self, name: &str) -> &Region {
        let found = self.definitions.regions.iter().find(|region| region.name == name);
        found.unwrap_or_else(|| panic!("no {name} in {:#?}", self.paths()))
    }

    /// One of the profile's marks, or nothing.
    pub fn says(&self, mark: &str) -> &str {
        self.definitions.attributes.get(&format!("perfrig::{mark}")).map_or("", |text| text)
    }

    #[track_caller]
    pub fn assert_unqualified(&self) {
        assert_eq!(["incomplete", "collapsed", "caveats"].map(|name| self.says(name)), [""; 3]);
    }
}

/// Measures into a new directory. `words` are `run`'s.
#[track_caller]
pub fn measure(sandbox: &Sandbox, words: &str, status: i32) -> (Ran, Tree) {
    let _ = std::fs::remove_dir_all(sandbox.path("out"));
    let ran = sandbox.perfrig(&format!("run -o out {words}")).with_mpi().expect(status);
    assert!(sandbox.path("out/profile.cubex").exists(), "{}", ran.stderr);
    (ran, Tree::read(sandbox, "out"))
}
