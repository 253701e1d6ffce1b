//! A heading and its lines, which the text and the page both show.

use std::fmt::{self, Display, Formatter};

use crate::format::{printable, quantity};
use crate::summary::Figure;

pub struct Section {
    pub heading: String,
    /// Each has a label and a text.
    pub lines: Vec<(String, String)>,
    /// Where the page has room for more, it shows this in place of the lines. The first row names
    /// the columns.
    pub table: Vec<Vec<String>>,
}

impl Section {
    pub fn new(heading: impl Into<String>) -> Self {
        Self { heading: heading.into(), lines: Vec::new(), table: Vec::new() }
    }

    pub fn line(&mut self, label: &str, text: String) {
        self.lines.push((label.into(), text));
    }

    /// Adds a line of the parts that were measured, with `{}` in each standing for its figure.
    pub fn add(&mut self, label: &str, parts: &[(&str, Option<&Figure>)]) -> Option<&mut String> {
        let all = parts.iter().flat_map(|part| part.1).flat_map(|figure| &figure.caveats);
        let caveats = Figure::new(0.0, "").with(all).caveats;
        let mut text = String::new();
        for (pattern, figure) in parts.iter().filter_map(|(it, figure)| Some((it, (*figure)?))) {
            text += &pattern.replace("{}", &quantity(figure.value, &figure.unit));
        }
        parts.first()?.1?;
        if !caveats.is_empty() {
            text += &format!("  [{}]", caveats.join("; "));
        }
        self.lines.push((label.into(), text));
        self.lines.last_mut().map(|line| &mut line.1)
    }
}

impl Display for Section {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.lines.is_empty() {
            return Ok(());
        }
        let width =
            self.lines.iter().map(|line| line.0.chars().count()).fold(17, usize::max).min(40);
        writeln!(f, "\n{}", printable(&self.heading))?;
        for (label, text) in &self.lines {
            writeln!(f, "  {:width$}  {}", printable(label), printable(text))?;
        }
        Ok(())
    }
}
