//! Numbers and users' text, for tables and comments.

use std::borrow::Cow;

/// `1,234,567`.
pub fn grouped(number: impl Into<i128>) -> String {
    let number = number.into();
    let mut text = number.to_string();
    let first_digit = usize::from(number < 0);
    for at in (first_digit + 1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// Three significant digits, without an exponent.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = if value.is_normal() { 2.0 - value.abs().log10().floor() } else { 0.0 };
    let text = format!("{value:.*}", decimals.clamp(0.0, 12.0) as usize);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

pub(crate) fn percent(fraction: f64) -> String {
    format!("{}%", rounded(100.0 * fraction))
}

pub(crate) fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us")];
    let unit = units.into_iter().find(|(size, _)| seconds.abs() >= *size || seconds == 0.0);
    let (size, unit) = unit.unwrap_or((1e-9, "ns"));
    format!("{} {unit}", rounded(seconds / size))
}

/// `1 region`, `2 regions`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{} {noun}{ending}", grouped(count))
}

/// What stands before a number that is a lower bound.
pub(crate) fn at_least(is_lower_bound: bool) -> &'static str {
    if is_lower_bound { "at least " } else { "" }
}

/// The first few names, and how many more there are.
pub(crate) fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 3;
    let more = names.len().saturating_sub(SHOWN);
    let shown = names.take(SHOWN).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {} more", grouped(more as u64)) }
}

/// One line, with control characters shown instead of obeyed.
pub(crate) fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let mut line = String::new();
    for character in text.chars() {
        match character.is_control() {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        let numbers = [0, 999, 1000, -100, -1234, 123_456, 1_234_567].map(grouped);
        assert_eq!(numbers, ["0", "999", "1,000", "-100", "-1,234", "123,456", "1,234,567"]);
        assert_eq!(
            [7e-8, 0.012_34, 1200.0, 0.0].map(duration),
            ["70 ns", "12.3 ms", "1200 s", "0 s"]
        );
        assert_eq!([0.02, 1e-7, 20.0].map(percent), ["2%", "0.00001%", "2000%"]);
    }
}
