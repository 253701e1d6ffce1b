use std::fmt;

use serde::{Deserialize, Serialize};

/// The result of a call into a plugin.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a plugin cannot go on. `?` makes one from any standard error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Error {
    reason: String,
    remedy: String,
    unavailable: bool,
    invalid: bool,
    unsupported: bool,
    no_hardware: bool,
}

impl Error {
    /// A normal answer: this cannot work here because of `reason`, and `remedy` would change
    /// that. It is listed under "Not measured" and by `perfrig doctor`.
    pub fn unavailable(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), unavailable: true, ..Self::failed(reason) }
    }

    /// Like [`Error::unavailable`], for hardware that most machines lack. Only `perfrig doctor`
    /// lists it.
    pub fn no_hardware(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { no_hardware: true, ..Self::unavailable(reason, remedy) }
    }

    pub(crate) fn is_no_hardware(&self) -> bool {
        self.no_hardware
    }

    /// A strategy's answer to a wrong option, or to a mistake in a file that an option names.
    /// `message` says where it is, and the remedy. perfrig shows it and exits with 2.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self { invalid: true, ..Self::unavailable(message, "") }
    }

    /// Something went wrong. perfrig warns and goes on without the plugin.
    pub fn failed(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    pub(crate) fn unsupported() -> Self {
        Self { unsupported: true, ..Self::failed("it does not support this request") }
    }

    /// What happened.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What would help. Empty if nothing is known.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }

    /// Whether this was made by [`Error::unavailable`].
    pub fn is_unavailable(&self) -> bool {
        self.unavailable
    }

    /// Whether this was made by [`Error::invalid`].
    pub fn is_invalid(&self) -> bool {
        self.invalid
    }

    /// Whether the plugin was built before the request it was given existed.
    pub fn is_unsupported(&self) -> bool {
        self.unsupported
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::failed(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        if !self.remedy.is_empty() {
            write!(f, "; {}", self.remedy)?;
        }
        Ok(())
    }
}
