//! Times and lists of names, for tables and comments.

use perfrig_settings::format::{grouped, printable, without_template_arguments};

/// A longer name of a function loses its template arguments in a table.
const LONGEST_WHOLE_NAME: usize = 60;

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

/// A function's name for a table, as in `std::sort<...>(It<...>, It<...>)`.
pub(crate) fn short_name(name: &str) -> String {
    if name.len() <= LONGEST_WHOLE_NAME {
        return printable(name);
    }
    printable(&without_template_arguments(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_names_lose_their_template_arguments() {
        let long = "std::pair<int, std::vector<double, std::allocator<double> > >";
        for (name, short) in [
            ("f<int>(int)".into(), "f<int>(int)"),
            (format!("operator<<(out&, {long}&)"), "operator<<(out&, std::pair<...>&)"),
            (format!("<{long} as a::B>::c"), "<std::pair<...> as a::B>::c"),
            (format!("f<{long}"), &format!("f<{long}")),
        ] {
            assert_eq!(short_name(&name), short);
        }
    }

    #[test]
    fn numbers_read_well() {
        assert_eq!(
            [7e-8, 0.012_34, 1200.0, 0.0].map(duration),
            ["70 ns", "12.3 ms", "1200 s", "0 s"]
        );
        assert_eq!([2.0, 1e-5, 2000.0].map(rounded), ["2", "0.00001", "2000"]);
    }
}
