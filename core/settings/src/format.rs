//! Numbers and users' text, for a terminal, a shell or CSV.

use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;

pub use crate::names::{function_name, without_template_arguments};

/// `1,234,567`.
pub fn grouped(number: impl Display) -> String {
    let mut text = format!("{number:.0}");
    let first_digit = usize::from(text.starts_with('-'));
    for at in (first_digit + 1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// The nearest whole number, grouped.
pub fn count(value: f64) -> String {
    grouped(value.round() as i128)
}

/// At least three significant digits, and none that say nothing.
pub fn number(value: f64) -> String {
    match value.abs() {
        size if size >= 1e18 || (size > 0.0 && size < 1e-4) => format!("{value:.2e}"),
        size if size >= 100.0 || value.fract() == 0.0 => count(value),
        size => format!("{value:.*}", (2.0 - size.log10().floor()) as usize),
    }
}

/// `12%`, or `0.4%`.
pub fn percent(fraction: f64) -> String {
    let value = 100.0 * fraction;
    format!("{value:.*}%", usize::from((0.05..9.95).contains(&value.abs())))
}

/// `1 CPU`, `2 CPUs`, `1,000 processes`.
pub fn counted(amount: impl Display, noun: &str) -> String {
    match grouped(amount) {
        one if one == "1" => format!("1 {noun}"),
        many if noun.ends_with('s') => format!("{many} {noun}es"),
        many => format!("{many} {noun}s"),
    }
}

/// `17 files`, and for an estimate of 100 or more `about 4,400 files`.
pub fn about(estimate: u64, noun: &str) -> String {
    let step = 10u64.pow(estimate.max(10).ilog10() - 1);
    let rounded = estimate.saturating_add(step / 2) / step * step;
    if step > 1 { format!("about {}", counted(rounded, noun)) } else { counted(estimate, noun) }
}

/// The first `most` characters.
pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.into(),
    }
}

/// A value with its unit, which is changed where another reads better.
pub fn quantity(value: f64, unit: &str) -> String {
    let scaled = |value: f64, step: f64, units: &[&str]| {
        let fits = |power: &usize| value.abs() < step.powi(*power as i32 + 1);
        let power = (0..units.len()).find(fits).unwrap_or(units.len() - 1);
        format!("{} {}", number(value / step.powi(power as i32)), units[power])
    };
    match unit {
        "" => number(value),
        "B" => scaled(value.round(), 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"]),
        "J" => scaled(value, 1000.0, &["J", "kJ", "MJ", "GJ"]),
        "ns" => quantity(value * 1e-9, "s"),
        "s" if value != 0.0 && value.abs() < 1e-6 => format!("{} ns", number(value * 1e9)),
        "s" if value != 0.0 && value.abs() < 1.0 => format!("{} ms", number(value * 1e3)),
        "s" if (1.0..100.0).contains(&value) => format!("{value:.3} s"),
        "s" if value >= 100.0 => {
            let whole = value as u64;
            format!("{value:.1} s ({}:{:02}:{:02})", whole / 3600, whole / 60 % 60, whole % 60)
        }
        _ => format!("{} {unit}", number(value)),
    }
}

/// Shows control characters, which a terminal would obey, and what else XML forbids.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}') {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// Lines of cells, with each column but the last padded to its widest cell.
pub fn table(indent: &str, rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> =
        rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column: usize| {
        let padded = rows.iter().filter(|row| row.len() > column + 1);
        padded.map(|row| row[column].chars().count()).max().unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(at, cell)| format!("{cell:0$}  ", width(at)));
        format!("{indent}{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

/// A CSV field that a spreadsheet shows as text, even if it splits lines at semicolons.
pub fn csv_field(text: &str) -> String {
    let mut field = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        field.insert(0, '\'');
    }
    // The comment character is the writer's way to have one more character quoted.
    let mut writer =
        csv::WriterBuilder::new().comment(Some(b';')).buffer_capacity(64).from_writer(Vec::new());
    // Alone in a record, an empty field would be quoted.
    writer.write_record([&field, ""]).expect("a vector takes all");
    let record = writer.into_inner().expect("a vector takes all");
    String::from_utf8_lossy(&record[..record.len() - ",\n".len()]).into()
}

/// One word for a POSIX shell, whatever bytes it holds. People read these commands, and shlex would
/// quote every word with `=` or `,` in it.
pub fn shell_word(text: &OsStr) -> Vec<u8> {
    let bytes = text.as_bytes();
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+=.,/:@%".contains(byte);
    if !bytes.is_empty() && bytes.iter().all(plain) {
        return bytes.to_vec();
    }
    let quoter = shlex::bytes::Quoter::new().allow_nul(true);
    quoter.quote(bytes).expect("only NUL can be refused").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_well() {
        for (value, unit, expected) in [
            (1234567.0, "", "1,234,567"),
            (-1234.0, "", "-1,234"),
            (0.98765, "", "0.988"),
            (0.00001234, "", "1.23e-5"),
            (0.0, "B", "0 B"),
            (1536.0, "B", "1.50 KiB"),
            (3.0 * 1024f64.powi(3), "B", "3 GiB"),
            (25300.0, "J", "25.3 kJ"),
            (6.86e-8, "s", "68.6 ns"),
            (1.9e6, "ns", "1.90 ms"),
            (2.0134, "s", "2.013 s"),
            (3725.0, "s", "3725.0 s (1:02:05)"),
            (45.678, "%", "45.7 %"),
        ] {
            assert_eq!(quantity(value, unit), expected);
        }
        assert_eq!([999, 1000, -100, 123_456].map(grouped), ["999", "1,000", "-100", "123,456"]);
        assert_eq!([counted(1.0, "CPU"), counted(2000, "process")], ["1 CPU", "2,000 processes"]);
    }

    #[test]
    fn text_stays_text() {
        assert_eq!(printable("a\x1b[2J\nü"), "a\\u{1b}[2J\\nü");
        assert_eq!(shell_word("it's $x".as_ref()), br#""it's "'$x'"#);
        assert_eq!(shell_word("".as_ref()), b"''");
        let fields = ["", "=SUM(A1)", " -1", "a;=b", "a,\"b\"", "\x1b"].map(csv_field);
        assert_eq!(fields, ["", "'=SUM(A1)", "' -1", "\"a;=b\"", "\"a,\"\"b\"\"\"", "\\u{1b}"]);
    }
}
