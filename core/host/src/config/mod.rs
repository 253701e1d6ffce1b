//! What the user and the site have set.

mod file;
mod options;

use std::path::PathBuf;

pub use file::Defaults;
pub use options::{Assignment, resolve_options};

pub(crate) const INTERVALS: std::ops::RangeInclusive<f64> = 0.01..=86_400.0;

/// Reads a sampling interval such as `10ms`, `0.5` or `2min`, and gives seconds.
pub fn parse_interval(text: &str) -> Result<f64, String> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|it: char| it.is_ascii_alphabetic());
    let seconds = number.trim().parse::<f64>().ok().and_then(|value| match &text[number.len()..] {
        "us" => Some(value / 1e6),
        "ms" => Some(value / 1e3),
        "" | "s" => Some(value),
        "m" | "min" => Some(value * 60.0),
        "h" => Some(value * 3600.0),
        _ => None,
    });
    match seconds {
        Some(seconds) if INTERVALS.contains(&seconds) => Ok(seconds),
        Some(_) => Err("the interval must be between 10ms and 24h".into()),
        None => Err("write a time such as 10ms, 0.5s or 2min".into()),
    }
}

/// perfrig's directory under one of the XDG base directories.
pub fn user_directory(variable: &str, in_home: &str) -> Option<PathBuf> {
    // A relative one would depend on the current directory.
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let base = absolute(variable).or_else(|| Some(absolute("HOME")?.join(in_home)))?;
    Some(base.join("perfrig"))
}

/// The directory that holds `bin/perfrig`.
pub(crate) fn prefix() -> Option<PathBuf> {
    let executable = std::env::current_exe().ok()?;
    // Outside a `bin`, the directory above may be anybody's.
    Some(executable.parent().filter(|it| it.ends_with("bin"))?.parent()?.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn intervals_take_units() {
        for (text, seconds) in
            [("10ms", 0.01), ("0.5", 0.5), ("2 S", 2.0), ("2min", 120.0), ("10000us", 0.01)]
        {
            assert_eq!(parse_interval(text), Ok(seconds), "{text}");
        }
        for text in ["9ms", "0", "-1", "nan", "inf", "", "ms", "1,5", "25h", "1 fortnight"] {
            assert!(parse_interval(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_accepted_interval_is_usable(text in "[0-9.eE+ µ-]{0,6}(ms|s|min|h|é|)") {
            prop_assert!(parse_interval(&text).ok().is_none_or(|it| INTERVALS.contains(&it)));
        }
    }
}
