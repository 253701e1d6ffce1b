use std::fmt;

use perfrig_settings::format::printable;

/// For all that a template inserts into an element or a double-quoted attribute, as `askama.toml`
/// says. askama's own lets control characters through, which XML forbids.
#[derive(Clone, Copy)]
pub struct Escaper;

impl askama::filters::Escaper for Escaper {
    fn write_escaped_str<W: fmt::Write>(&self, mut out: W, text: &str) -> fmt::Result {
        out.write_str(&quick_xml::escape::partial_escape(printable(text)).replace('"', "&quot;"))
    }
}
