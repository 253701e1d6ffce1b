//! Chooses the lines that fit one screen, by their weights.

use textwrap::{Options, WordSplitter};

use crate::section::{Line, Section};

pub const COLUMNS: usize = 100;
/// `run` puts an empty line before them, which makes 40.
pub const ROWS: usize = 39;
const ROWS_OF_LINE: usize = 3;
const LIMITS_OF_SECTION: usize = 4;

/// The first row begins with `start`, and the others with `indent` blanks.
pub fn wrapped(start: &str, indent: usize, text: &str) -> Vec<String> {
    let blanks = " ".repeat(indent);
    let options = Options::new(COLUMNS).initial_indent(start).subsequent_indent(&blanks);
    let rows = textwrap::wrap(text, options.word_splitter(WordSplitter::NoHyphenation));
    rows.into_iter().map(Into::into).collect()
}

/// How many rows a terminal needs for a line that must not be broken, such as a command.
pub fn height(rows: &[String]) -> usize {
    rows.iter().map(|row| textwrap::core::display_width(row).div_ceil(COLUMNS).max(1)).sum()
}

/// Counts the rows that are left out, so that the reader is told of them.
#[derive(Default)]
pub struct Screen {
    pub is_endless: bool,
    pub left_out: usize,
}

impl Screen {
    /// Ends in `...` if there were more.
    pub fn at_most(&mut self, most: usize, mut rows: Vec<String>) -> Vec<String> {
        if self.is_endless || rows.len() <= most {
            return rows;
        }
        self.left_out += rows.len() - most;
        rows.truncate(most);
        if let Some(last) = rows.last_mut() {
            while textwrap::core::display_width(last) > COLUMNS - 4 {
                last.pop();
            }
            *last += " ...";
        }
        rows
    }

    /// The rows of the weightiest lines that fit `room`, in their own order, and for each section
    /// which of its lines those are.
    pub fn fit(&mut self, sections: &[&Section], room: usize) -> (Vec<String>, Vec<Vec<bool>>) {
        if self.is_endless {
            let text: String = sections.iter().map(ToString::to_string).collect();
            let all = sections.iter().map(|section| vec![true; section.lines.len()]);
            return (text.lines().map(Into::into).collect(), all.collect());
        }
        let (chosen, mut rows) = (choose(sections, room), Vec::new());
        for (section, chosen) in sections.iter().zip(&chosen) {
            self.left_out += chosen.iter().filter(|is_chosen| !**is_chosen).count();
            let lines = section.lines.iter().zip(chosen).filter(|(_, is_chosen)| **is_chosen);
            let lines = Vec::from_iter(lines.map(|(line, _)| line));
            if !lines.is_empty() {
                rows.push(String::new());
                rows.extend(self.at_most(ROWS_OF_LINE, heading_rows(section)));
            }
            for line in lines {
                rows.extend(self.at_most(ROWS_OF_LINE, line_rows(section, line)));
            }
        }
        (rows, chosen)
    }
}

fn heading_rows(section: &Section) -> Vec<String> {
    wrapped("", 2, &section.heading.to_string())
}

fn line_rows(section: &Section, line: &Line) -> Vec<String> {
    let (label, value) = (section.padded_label(line), line.value.to_string());
    match label.chars().count() {
        width if width <= COLUMNS / 2 => wrapped(&label, width + 2, &value),
        _ => wrapped("", 6, &(label + &value)),
    }
}

fn choose(sections: &[&Section], mut room: usize) -> Vec<Vec<bool>> {
    let mut chosen = Vec::from_iter(sections.iter().map(|it| vec![false; it.lines.len()]));
    let mut queue = Vec::new();
    for (number, section) in sections.iter().enumerate() {
        let weights = section.lines.iter().map(|line| line.weight).enumerate();
        queue.extend(weights.filter_map(|(at, it)| Some((section.weight * it?, number, at))));
    }
    queue.sort_by(|a, b| b.0.total_cmp(&a.0));
    // Once a line does not fit, a lighter one of its section must not take its place.
    let mut is_closed = vec![false; sections.len()];
    for (_, number, at) in queue {
        if is_closed[number] {
            continue;
        }
        let (section, mut wanted, mut needed) = (sections[number], vec![at], 0);
        if !chosen[number].contains(&true) {
            let limits = (0..section.lines.len()).filter(|at| section.lines[*at].weight.is_none());
            wanted.extend(limits.take(LIMITS_OF_SECTION));
            needed += 1 + heading_rows(section).len().min(ROWS_OF_LINE);
        }
        let rows = |at: &usize| line_rows(section, &section.lines[*at]).len().min(ROWS_OF_LINE);
        match room.checked_sub(needed + wanted.iter().map(rows).sum::<usize>()) {
            Some(rest) => {
                room = rest;
                wanted.into_iter().for_each(|at| chosen[number][at] = true);
            }
            None => is_closed[number] = true,
        }
    }
    chosen
}

#[test]
fn any_sections_fit_and_keep_their_limits() {
    let section = |heading: &str, weight| {
        let mut section = Section::new(heading).weighing(weight);
        (0..50).for_each(|at| section.line(&format!("line {at}"), "長い ".repeat(at * 3)));
        section.limit("Caveat", format!("of {heading}"));
        section
    };
    let all = [section("minor", 0.01), section("usual", 1.0), section("major", 1.5)];
    for room in 0..60 {
        let mut screen = Screen::default();
        let (rows, _) = screen.fit(&all.each_ref(), room);
        assert!(height(&rows) == rows.len() && rows.len() <= room && screen.left_out > 0);
        let has = |text: &str| rows.iter().any(|row| row.ends_with(text));
        assert_eq!(has("major"), room >= 4);
        for heading in ["minor", "usual", "major"] {
            assert_eq!(rows.contains(&heading.into()), has(&format!("of {heading}")));
        }
    }
}
