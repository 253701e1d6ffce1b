//! How `anchor.xml` spells types and text.

use std::fmt::{self, Display, Write};

use crate::model::{MetricKind, ValueType};

/// The attribute which says that `\u{hex}` in the file's text stands for a character.
pub(super) const ESCAPES: (&str, &str) = ("perfrig::text", "unicode escapes");

/// Text in the form that CubeLib reads: it knows five entities, and garbles all but plain ASCII.
pub(super) struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.char_indices().try_for_each(|(at, character)| match character {
            '&' => out.write_str("&amp;"),
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '"' => out.write_str("&quot;"),
            '\'' => out.write_str("&apos;"),
            '\\' if self.0[at..].starts_with("\\u{") => character.escape_unicode().fmt(out),
            ' '..='~' => out.write_char(character),
            _ => character.escape_unicode().fmt(out),
        })
    }
}

/// Score-P has this before a host's name, and Cube's tools pair nodes by their names.
pub(crate) const NODE_PREFIX: &str = "node ";

impl Display for MetricKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Exclusive => "EXCLUSIVE",
            Self::Inclusive => "INCLUSIVE",
            Self::Simple => "SIMPLE",
            Self::Derived => "POSTDERIVED",
        })
    }
}

impl Display for ValueType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Double => out.write_str("DOUBLE"),
            Self::MinDouble => out.write_str("MINDOUBLE"),
            Self::MaxDouble => out.write_str("MAXDOUBLE"),
            Self::Unsigned(bytes) => write!(out, "UINT{}", u32::from(*bytes) * 8),
            Self::Signed(bytes) => write!(out, "INT{}", u32::from(*bytes) * 8),
            Self::TauAtomic => out.write_str("TAU_ATOMIC"),
            Self::Rate => out.write_str("RATE"),
            Self::Complex => out.write_str("COMPLEX"),
            Self::Histogram(bins) => write!(out, "HISTOGRAM({bins})"),
            Self::Doubles(count) => write!(out, "NDOUBLES({count})"),
            Self::Other(name) => out.write_str(name),
        }
    }
}

/// Undoes the `\u{hex}` of [`Escaped`].
pub(super) fn without_escapes(text: &str) -> String {
    let mut pieces = text.split("\\u{");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let decoded = piece.split_once('}').and_then(|(hex, rest)| {
            Some(format!("{}{rest}", char::from_u32(u32::from_str_radix(hex, 16).ok()?)?))
        });
        plain += &decoded.unwrap_or_else(|| format!("\\u{{{piece}"));
    }
    plain
}

pub(super) fn metric_kind(name: &str) -> Option<MetricKind> {
    Some(match name {
        "EXCLUSIVE" => MetricKind::Exclusive,
        "INCLUSIVE" => MetricKind::Inclusive,
        "SIMPLE" => MetricKind::Simple,
        _ if name.contains("DERIVED") => MetricKind::Derived,
        _ => return None,
    })
}

pub(super) fn value_type(name: &str) -> ValueType {
    let length = |prefix: &str| {
        let length = name.strip_prefix(prefix)?.strip_suffix(')')?.parse::<u16>().ok()?;
        (length > 0).then_some(usize::from(length))
    };
    match name {
        "DOUBLE" | "FLOAT" => ValueType::Double,
        "MINDOUBLE" => ValueType::MinDouble,
        "MAXDOUBLE" => ValueType::MaxDouble,
        "UINT8" => ValueType::Unsigned(1),
        "UINT16" => ValueType::Unsigned(2),
        "UINT32" => ValueType::Unsigned(4),
        "UINT64" => ValueType::Unsigned(8),
        "INT8" => ValueType::Signed(1),
        "INT16" => ValueType::Signed(2),
        "INT32" => ValueType::Signed(4),
        "INT64" | "INTEGER" => ValueType::Signed(8),
        "TAU_ATOMIC" => ValueType::TauAtomic,
        "RATE" => ValueType::Rate,
        "COMPLEX" => ValueType::Complex,
        _ => (length("HISTOGRAM(").map(ValueType::Histogram))
            .or_else(|| length("NDOUBLES(").map(ValueType::Doubles))
            .unwrap_or_else(|| ValueType::Other(name.into())),
    }
}
