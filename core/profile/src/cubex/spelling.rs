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
