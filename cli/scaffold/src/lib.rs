//! Makes the crate of a new plugin. It gets a copy of the SDK, which is on no registry.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

const SDK_SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const SDK_PAPERS: [(&str, &str); 3] = [
    ("Cargo.toml", include_str!("../../../sdk/Cargo.toml")),
    ("LICENSE-MIT", include_str!("../../../LICENSE-MIT")),
    ("LICENSE-APACHE", include_str!("../../../LICENSE-APACHE")),
];
const LOCK_FILE: &str = include_str!("../../../Cargo.lock");
const LONGEST_NAME: usize = 48;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Role {
    /// Gives the rows of a time series
    Source,
    /// Opens and reads counters
    Backend,
    /// Attributes cost to places in the program
    Profiler,
    /// Decides how, and how often, the program runs
    Strategy,
    /// Reads an experiment, and returns findings
    Check,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "'{0}' cannot name a plugin: use a lower-case letter, then lower-case letters, digits and \
         -, up to {LONGEST_NAME} in all"
    )]
    Name(String),
    #[error("{} exists already, and perfrig overwrites nothing; choose another name", .0.display())]
    Exists(PathBuf),
    #[error("cannot write {}: {source}; change to a directory that has room for it", path.display())]
    Write { path: PathBuf, source: io::Error },
}

/// Makes `parent/name`, whole or not at all.
pub fn create(parent: &Path, role: Role, name: &str) -> Result<(), Error> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if !is_plain || name.len() > LONGEST_NAME {
        return Err(Error::Name(name.into()));
    }
    let path = parent.join(name);
    let unwritable = |source| Error::Write { path: path.clone(), source };
    fs::create_dir(&path).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Error::Exists(path.clone()),
        _ => unwritable(error),
    })?;
    let write = |(file, text): (String, String)| {
        let file = path.join(file);
        file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, text))
    };
    files(role, name).into_iter().try_for_each(write).map_err(|error| {
        let _ = fs::remove_dir_all(&path);
        unwritable(error)
    })
}

fn library_name(name: &str) -> String {
    format!("target/release/lib{}_plugin.so", name.replace('-', "_"))
}

/// The commands that test, build and try a new plugin, as indented lines.
pub fn first_steps(role: Role, name: &str) -> String {
    let trial = match role {
        Role::Source => "-- sleep 1".into(),
        Role::Backend => format!("-g {} -- sleep 1", group_name(name)),
        Role::Profiler => "-o out -- sleep 1\n    perfrig profile show out --metric waited".into(),
        Role::Strategy => format!("--strategy {name} -- sleep 0.2"),
        Role::Check => format!("--set {name}.percent=0 -- sleep 1"),
    };
    let check = format!("perfrig plugins check {}", library_name(name));
    let run = format!("PERFRIG_PLUGIN_PATH=$PWD/target/release perfrig run {trial}");
    ["cargo test", "cargo build --release", &check, &run]
        .map(|line| format!("    {line}\n"))
        .concat()
}

fn group_name(name: &str) -> String {
    name.to_ascii_uppercase().replace('-', "_")
}

fn files(role: Role, name: &str) -> Vec<(String, String)> {
    let code = match role {
        Role::Source => include_str!("../templates/source.rs"),
        Role::Backend => include_str!("../templates/backend.rs"),
        Role::Profiler => include_str!("../templates/profiler.rs"),
        Role::Strategy => include_str!("../templates/strategy.rs"),
        Role::Check => include_str!("../templates/check.rs"),
    };
    let capitalise = |word: &str| {
        let (first, rest) = word.split_at(word.len().min(1));
        first.to_ascii_uppercase() + rest
    };
    let fill = |text: &str| {
        text.replace("@name@", name)
            .replace("@Name@", &name.split('-').map(capitalise).collect::<String>())
            .replace("@NAME@", &group_name(name))
            .replace("@library@", &library_name(name))
            .replace("@steps@", &first_steps(role, name))
    };
    let own = [
        ("Cargo.toml", fill(include_str!("../templates/manifest.toml"))),
        ("README.md", fill(include_str!("../templates/readme.md"))),
        ("src/lib.rs", fill(code)),
        (".gitignore", "/target\n".into()),
        ("Cargo.lock", tested_versions()),
    ];
    let sdk = SDK_SOURCES.iter().chain(&SDK_PAPERS);
    let sdk = sdk.map(|(file, text)| (format!("perfrig-sdk/{file}"), text.to_string()));
    own.into_iter().map(|(file, text)| (file.into(), text)).chain(sdk).collect()
}

/// perfrig's own lock file without its own crates. Cargo drops what else the plugin does not need.
fn tested_versions() -> String {
    let is_kept = |part: &&str| !part.starts_with("[[package]]") || part.contains("\nsource = ");
    Vec::from_iter(LOCK_FILE.split("\n\n").filter(is_kept)).join("\n\n")
}
