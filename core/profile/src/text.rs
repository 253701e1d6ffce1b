//! Times and lists of names, for tables and comments.

use perfrig_settings::format::grouped;

/// Three significant digits, without an exponent.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = if value.is_normal() { 2.0 - value.abs().log10().floor() } else { 0.0 };
    let text = format!("{value:.*}", decimals.clamp(0.0, 12.0) as usize);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

pub(crate) fn duration(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "us")];
    let unit = units.into_iter().find(|(size, _)| seconds.abs() >= *size || seconds == 0.0);
    let (size, unit) = unit.unwrap_or((1e-9, "ns"));
    format!("{} {unit}", rounded(seconds / size))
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
    if more == 0 { shown } else { format!("{shown} and {} more", grouped(more)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!(
            [7e-8, 0.012_34, 1200.0, 0.0].map(duration),
            ["70 ns", "12.3 ms", "1200 s", "0 s"]
        );
        assert_eq!([2.0, 1e-5, 2000.0].map(rounded), ["2", "0.00001", "2000"]);
    }
}
