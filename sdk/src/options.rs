use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What an option accepts. perfrig checks values before the plugin sees them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OptionKind {
    /// `true` or `false`.
    Flag,
    /// A whole number.
    Integer,
    /// A finite number.
    Number,
    /// Any text.
    #[default]
    Text,
    /// The name of a file or directory.
    Path,
    /// One of the given words.
    Choice(Vec<String>),
}

/// An option, set with `--set plugin.name=value`. A strategy's options are also flags of `run`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OptionSpec {
    /// Lower-case letters, digits and `-`.
    pub name: String,
    /// What it accepts.
    pub kind: OptionKind,
    /// One line for `--help`.
    pub help: String,
    /// Its value when the user gives none.
    pub default: Option<String>,
}

impl OptionSpec {
    /// An option with no default. A flag defaults to `false`.
    pub fn new(name: &str, kind: OptionKind, help: &str) -> Self {
        let default = (kind == OptionKind::Flag).then(|| false.to_string());
        Self { name: name.into(), kind, help: help.into(), default }
    }

    /// Sets the default.
    pub fn default_value(mut self, value: impl Display) -> Self {
        self.default = Some(value.to_string());
        self
    }
}

/// The values of one plugin's options, defaults included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    /// The value of an option that must have one.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| {
            Error::unavailable(format!("option '{name}' is not set"), "give it a value with --set")
        })
    }

    /// The value of an option that may be unset.
    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &String| {
            text.parse().map_err(|error| {
                let reason = format!("option '{name}' cannot be '{text}' ({error})");
                Error::unavailable(reason, "give it another value")
            })
        };
        self.0.get(name).map(parse).transpose()
    }

    /// Sets a value, replacing an earlier one.
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.into(), value.into());
    }

    /// Takes a value away.
    pub fn unset(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// All names and values, ordered by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}
