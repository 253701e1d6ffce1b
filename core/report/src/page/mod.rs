//! `report.html`: one file that loads nothing else. All text is written here, and scripts draw the
//! pictures from the data at its end.

mod parts;

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use perfrig_experiment::{Durability, Error, REPORT_FILE, write_file};
use serde::Serialize;

use crate::Report;
use crate::calls::Calls;
use crate::format::printable;
use crate::series::Timeline;

const STYLE: &str = include_str!("page.css");
const SCRIPTS: [&str; 4] = [
    include_str!("common.js"),
    include_str!("timeline.js"),
    include_str!("calls.js"),
    include_str!("threads.js"),
];
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// Displays as text, in an element or in an attribute's double quotes.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut rest = self.0;
        while let Some((at, found)) =
            rest.char_indices().find(|it| "&<>\"".contains(it.1) || it.1.is_control())
        {
            f.write_str(&rest[..at])?;
            match found {
                '&' => f.write_str("&amp;")?,
                '<' => f.write_str("&lt;")?,
                '>' => f.write_str("&gt;")?,
                '"' => f.write_str("&quot;")?,
                control => f.write_str(&printable(&control.to_string()))?,
            }
            rest = &rest[at + found.len_utf8()..];
        }
        f.write_str(rest)
    }
}

/// JSON in which no text can end the script element that holds it.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default().replace('<', "\\u003c")
}

#[derive(Serialize)]
struct Data<'a> {
    timeline: &'a Timeline,
    calls: Option<&'a Calls>,
}

struct Page<'a>(&'a Report);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (report, shown) = (self.0, &self.0.shown);
        write!(
            f,
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <link rel=\"icon\" href=\"data:,\">\n<title>perfrig: {}</title>\n\
             <style>\n{STYLE}</style>\n<main>\n",
            Text(&shown.title)
        )?;
        parts::head(f, report)?;
        parts::pictures(f, shown)?;
        parts::figures(f, &shown.sections)?;
        parts::limits(f, report)?;
        writeln!(f, "<footer>Written by perfrig {}</footer>\n</main>", env!("CARGO_PKG_VERSION"))?;
        if !shown.timeline.charts.is_empty() || shown.calls.is_some() {
            let data = json(&Data { timeline: &shown.timeline, calls: shown.calls.as_ref() });
            writeln!(f, "<script id=\"data\" type=\"application/json\">{data}</script>")?;
            SCRIPTS.iter().try_for_each(|script| writeln!(f, "<script>\n{script}</script>"))?;
        }
        writeln!(f, "</html>")
    }
}

impl Report {
    pub fn page(&self) -> String {
        Page(self).to_string()
    }

    /// It is not synced, since the other files can give it again.
    pub fn write_page(&self, directory: &Path) -> Result<(), Error> {
        write_file(&directory.join(REPORT_FILE), self.page().as_bytes(), 0o666, Durability::Cached)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let text = "é<b a=\"&\">\u{1b}</script>";
        assert_eq!(Text(text).to_string(), "é&lt;b a=&quot;&amp;&quot;&gt;\\u{1b}&lt;/script&gt;");
        assert!(!json(&text).contains('<'));
        assert_eq!(serde_json::from_str::<String>(&json(&text)).unwrap(), text);
    }
}
