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

/// Ends a message about an unknown name with the likely one, or else with `otherwise`.
pub(crate) fn suggest<'a>(
    unknown: &str,
    known: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    let unknown: String = unknown.to_uppercase().chars().take(100).collect();
    let rated = known.into_iter().map(|it| (strsim::jaro(&unknown, &it.to_uppercase()), it));
    match rated.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, best)) if likeness > 0.85 => format!("did you mean {best}?"),
        _ => otherwise.into(),
    }
}

/// Far above any group file or CPU file.
const MAX_FILE: u64 = 1 << 20;

/// The text of a group file or CPU file, without a byte order mark and with Unix line ends.
pub(crate) fn read_text(path: &std::path::Path) -> Result<String, Invalid> {
    use std::io::Read;

    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| invalid!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > MAX_FILE || bytes.contains(&0) {
        return Err(invalid!("{} is not a UTF-8 text of at most 1 MiB", path.display()));
    }
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
