//! Values with units, and names that may be misspelt.

pub const INTERVALS: std::ops::RangeInclusive<f64> = 0.01..=86_400.0;

/// Reads a time such as `10ms`, `0.5` or `2min`. The caller checks its range.
pub fn parse_seconds(text: &str) -> Option<f64> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    number.trim().parse::<f64>().ok().and_then(|value| match &text[number.len()..] {
        "us" => Some(value / 1e6),
        "ms" => Some(value / 1e3),
        "" | "s" => Some(value),
        "m" | "min" => Some(value * 60.0),
        "h" => Some(value * 3600.0),
        _ => None,
    })
}

/// Reads a sampling interval, and gives seconds.
pub fn parse_interval(text: &str) -> Result<f64, String> {
    match parse_seconds(text) {
        Some(seconds) if INTERVALS.contains(&seconds) => Ok(seconds),
        Some(_) => Err("the interval must be between 10ms and 24h".into()),
        None => Err("write a time such as 10ms, 0.5s or 2min".into()),
    }
}

/// Reads a size such as `500kB` or `1.5 GiB`, and gives bytes. A kilobyte has 1024 of them.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = text[number.len()..].trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t"].iter().position(|prefix| *prefix == unit)?;
    let bytes = number.trim().parse::<f64>().ok()? * 1024f64.powi(power as i32);
    (0.0..1e18).contains(&bytes).then_some(bytes as u64)
}

/// Ends a message about an unknown name with the likely one, if there is one.
pub fn likely<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let unknown: String = unknown.to_lowercase().chars().take(100).collect();
    let rated = known.into_iter().map(|name| (strsim::jaro(&unknown, &name.to_lowercase()), name));
    let (likeness, best) = rated.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness > 0.8).then(|| format!("did you mean '{best}'?"))
}

/// Ends a message about an unknown name: the likely one, or all of them.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    likely(unknown, known.iter().copied()).unwrap_or_else(|| match known[..] {
        [] => "there are none".into(),
        _ => format!("the choices are: {}", known.join(", ")),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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

    #[test]
    fn sizes_take_units() {
        let sizes = ["12", "256kB", "1.5 GiB", "2m", "", "-1MB", "1PB", "nan"].map(parse_size);
        assert_eq!(sizes[..4], [12, 256 << 10, 3 << 29, 2 << 20].map(Some));
        assert_eq!(sizes[4..], [None; 4]);
    }

    proptest! {
        #[test]
        fn an_accepted_interval_is_usable(text in "[0-9.eE+ µ-]{0,6}(ms|s|min|h|é|)") {
            prop_assert!(parse_interval(&text).ok().is_none_or(|seconds| INTERVALS.contains(&seconds)));
        }
    }
}
