//! A heading and its lines, which the text and the page both show.

use std::fmt::{self, Display, Formatter};

use crate::caveat::Caveat;
use crate::figure::Figure;
use crate::format::{printable, quantity};

/// Some text, and what limits it. A terminal shows that in brackets, and the page in small print.
pub struct Cell {
    pub text: String,
    pub caveat: String,
}

impl Cell {
    pub fn new(text: impl Into<String>, caveat: impl Into<String>) -> Self {
        Self { text: text.into(), caveat: caveat.into() }
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::new(text, "")
    }
}

impl Display for Cell {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.text))?;
        if self.caveat.is_empty() { Ok(()) } else { write!(f, "  [{}]", printable(&self.caveat)) }
    }
}

pub struct Line {
    pub label: String,
    pub value: Cell,
}

pub struct Section {
    pub heading: Cell,
    pub lines: Vec<Line>,
    /// The page has room for more. If there are columns, it shows them in place of the lines.
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Section {
    pub fn new(heading: impl Into<Cell>) -> Self {
        Self { heading: heading.into(), lines: Vec::new(), columns: Vec::new(), rows: Vec::new() }
    }

    pub fn line(&mut self, label: &str, value: impl Into<Cell>) {
        self.lines.push(Line { label: label.into(), value: value.into() });
    }

    /// Adds a line of the parts that were measured, with `{}` in each standing for its figure.
    pub fn add(&mut self, label: &str, parts: &[(&str, Option<&Figure>)]) -> Option<&mut String> {
        parts.first()?.1?;
        let (mut text, mut all) = (String::new(), Figure::new(0.0, ""));
        for (pattern, figure) in parts {
            let Some(figure) = figure else { continue };
            text += &pattern.replace("{}", &quantity(figure.value, &figure.unit));
            all = all.with(&figure.caveats);
        }
        self.line(label, Cell::new(text, Caveat::in_words(&all.caveats)));
        self.lines.last_mut().map(|line| &mut line.value.text)
    }
}

impl Display for Section {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.lines.is_empty() {
            return Ok(());
        }
        let width =
            self.lines.iter().map(|line| line.label.chars().count()).fold(17, usize::max).min(40);
        writeln!(f, "\n{}", self.heading)?;
        for Line { label, value } in &self.lines {
            writeln!(f, "  {:width$}  {value}", printable(label))?;
        }
        Ok(())
    }
}
