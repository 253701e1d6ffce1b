/// A request, group file or CPU file is wrong. The text names the place and the remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);

impl Invalid {
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

macro_rules! invalid {
    ($($text:tt)*) => { $crate::Invalid(format!($($text)*)) };
}
pub(crate) use invalid;

/// A group file or CPU file.
pub(crate) fn read_text(path: &std::path::Path) -> Result<String, Invalid> {
    perfrig_settings::read_text(path).map_err(Invalid)
}
