//! A heading and its lines, which the text and the page both show.
//!
//! A terminal gets the weightiest lines that fit one screen. A line's weight is its own times its
//! section's. Lines of about 0.4 and more usually fit, and a list needs no weights of its own.

use std::fmt::{self, Display, Formatter};

use crate::caveat::Caveat;
use crate::figure::Figure;
use crate::format::{printable, quantity};

const LINES_FOR_WIDTH: usize = 200;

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
    /// `None` if it is shown whenever another line of its section is.
    pub weight: Option<f64>,
}

/// The part of the page that shows a section.
#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    /// None, since the page has a fuller form of it.
    TextOnly,
    Parallel,
    Gpu,
    Programs,
    Files,
    Memory,
    Loops,
    Other,
}

pub struct Section {
    pub topic: Topic,
    pub heading: Cell,
    pub lines: Vec<Line>,
    pub weight: f64,
    /// That of the latest share that has a name.
    whole_weight: f64,
    /// The page has room for more. If there are columns, it shows them in place of the lines.
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Section {
    pub fn new(heading: impl Into<Cell>) -> Self {
        Self {
            topic: Topic::Other,
            heading: heading.into(),
            lines: Vec::new(),
            weight: 1.0,
            whole_weight: 1.0,
            columns: Vec::new(),
            rows: Vec::new(),
        }
    }

    pub fn about(self, topic: Topic) -> Self {
        Self { topic, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.rows.is_empty()
    }

    pub fn weighing(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    /// Each weighs a little less than the one before, from 0.5 down.
    pub fn line(&mut self, label: &str, value: impl Into<Cell>) {
        let weight = Some(0.5 / (1.0 + 0.1 * self.lines.len() as f64));
        self.lines.push(Line { label: label.into(), value: value.into(), weight });
    }

    /// Adds a line without which the others would mislead, such as a caveat or a table's head.
    pub fn limit(&mut self, label: &str, value: impl Into<Cell>) {
        self.lines.push(Line { label: label.into(), value: value.into(), weight: None });
    }

    /// Sets the weight of the latest line.
    pub fn weigh(&mut self, weight: f64) {
        self.lines.last_mut().into_iter().for_each(|line| line.weight = Some(weight));
    }

    /// Weighs the latest line by its share of the time. A part never outweighs the whole above it.
    pub fn weigh_share(&mut self, share: f64, is_part: bool) {
        let weight = if share > 0.0 { share.min(1.0).sqrt() } else { 0.0 };
        self.weigh(if is_part { weight.min(self.whole_weight) } else { weight });
        self.whole_weight = if is_part { self.whole_weight } else { weight };
    }

    /// [`Self::add`], with the line's weight.
    pub fn add_weighing(&mut self, weight: f64, label: &str, parts: &[(&str, Option<&Figure>)]) {
        if self.add(label, parts).is_some() {
            self.weigh(weight);
        }
    }

    /// What stands before a line's value in a terminal.
    pub fn padded_label(&self, line: &Line) -> String {
        let labels = self.lines.iter().take(LINES_FOR_WIDTH).map(|line| line.label.chars().count());
        let width = labels.fold(17, usize::max).min(40);
        format!("  {:width$}  ", printable(&line.label))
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
        writeln!(f, "\n{}", self.heading)?;
        self.lines
            .iter()
            .try_for_each(|line| writeln!(f, "{}{}", self.padded_label(line), line.value))
    }
}
