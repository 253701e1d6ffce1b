//! The report in a terminal. It ends with the verdict, since the end is what stays in view.

use std::fmt::{self, Display, Formatter};

use perfrig_experiment::REPORT_FILE;

use super::screen::{COLUMNS, ROWS, Screen, height, wrapped};
use super::{Report, State};
use crate::findings::Finding;
use crate::format::{counted, percent, printable};
use crate::section::Section;

/// The most rows for each part. They leave the account some, whatever a plugin says.
const ROWS_OF_HEAD: usize = 2;
const ROWS_OF_DETAILS: usize = 5;
const ROWS_OF_PARAGRAPH: usize = 6;
const ROWS_OF_FINDINGS: usize = 17;
const ROWS_OF_NOTES: usize = 4;
const MOST_TITLES: usize = 4;

/// How the report is to be printed.
#[derive(Clone, Copy, Default)]
pub struct TextStyle {
    /// All lines, in place of one screen.
    pub is_full: bool,
    /// Whether the terminal takes escape sequences for bold text.
    pub has_bold: bool,
}

struct Text<'a> {
    report: &'a Report,
    screen: Screen,
    has_bold: bool,
}

fn paragraph(indent: usize, text: &str) -> Vec<String> {
    wrapped(&" ".repeat(indent), indent, &printable(text))
}

/// Plugins' notes may be bare phrases.
fn sentence(note: &str) -> String {
    if note.ends_with('.') { note.into() } else { format!("Note: {note}.") }
}

impl Text<'_> {
    fn bold(&self, rows: Vec<String>) -> Vec<String> {
        let marked = |row| if self.has_bold { format!("\x1b[1m{row}\x1b[0m") } else { row };
        rows.into_iter().map(marked).collect()
    }

    fn head(&mut self) -> Vec<String> {
        let shown = &self.report.shown;
        let title = format!("Measured {}", shown.title);
        let lines =
            [&title].into_iter().chain(&shown.about).map(|it| wrapped("", 2, &printable(it)));
        lines.flat_map(|rows| self.screen.at_most(ROWS_OF_HEAD, rows)).collect()
    }

    fn efficiency(&self) -> Option<Section> {
        let efficiency = self.report.assessment.efficiency.as_ref()?;
        let heading = format!("Efficiency of the {} ranks or threads (POP)", efficiency.threads);
        let mut section = Section::new(heading);
        for (name, value, meaning) in efficiency.parts() {
            section.line(name, format!("{:>4}  {meaning}", percent(value)));
            section.weigh(0.25 + (1.0 - value).max(0.0));
        }
        Some(section)
    }

    fn missing(&self) -> Section {
        let mut section = Section::new(match self.report.shown.directory {
            Some(_) => "Not measured ('perfrig doctor' gives remedies)",
            None => "Not measured",
        });
        for gap in &self.report.unavailable {
            section.line(&gap.what, gap.reason.clone());
            let is_usual = self.report.shown.usual_gaps.contains(&gap.what.as_str());
            section.weigh(if is_usual { 0.2 } else { 1.1 });
        }
        section
    }

    fn title(&mut self, number: usize, finding: &Finding) -> Vec<String> {
        let is_headline =
            finding.is_verdict && self.report.assessment.verdict.state != State::Findings;
        let title = if is_headline { "Where it stood" } else { &finding.title };
        let rows = wrapped(&format!("  {number}. "), 5, &printable(title));
        let rows = self.screen.at_most(ROWS_OF_HEAD, rows);
        self.bold(rows)
    }

    fn body(&mut self, finding: &Finding) -> Vec<String> {
        let texts = [&finding.evidence, &finding.advice].map(|text| paragraph(5, text));
        let mut rows = texts.map(|rows| self.screen.at_most(ROWS_OF_PARAGRAPH, rows)).concat();
        if finding.command != self.report.assessment.next_command {
            let command = vec![format!("       {}", finding.command)];
            match self.screen.is_endless || height(&command) <= ROWS_OF_HEAD {
                true => rows.extend(command),
                false => self.screen.left_out += 1,
            }
        }
        rows
    }

    /// The first finding is always whole. Later ones may have only their titles.
    fn findings(&mut self, room: usize) -> Vec<String> {
        let all = &self.report.assessment.findings;
        let count = if self.screen.is_endless { all.len() } else { all.len().min(MOST_TITLES) };
        let mut parts = Vec::from_iter((0..count).map(|at| self.title(at + 1, &all[at])));
        if count < all.len() {
            parts.push(vec![format!("  and {}", counted(all.len() - count, "further finding"))]);
            self.screen.left_out += all.len() - count;
        }
        let (mut used, mut has_room) = (height(&parts.concat()), true);
        for (at, finding) in all[..count].iter().enumerate() {
            let body = self.body(finding);
            used += height(&body);
            has_room &= at == 0 || self.screen.is_endless || used <= room;
            match has_room {
                true => parts[at].extend(body),
                false => self.screen.left_out += body.len(),
            }
        }
        parts.concat()
    }

    fn verdict(&mut self) -> Vec<String> {
        let verdict = &self.report.assessment.verdict;
        let headline = match verdict.state {
            State::Findings => "Findings, the most important first".into(),
            _ => verdict.headline.clone(),
        };
        let headline = self.screen.at_most(ROWS_OF_HEAD + 1, wrapped("", 2, &printable(&headline)));
        let details = verdict.details.iter().flat_map(|detail| paragraph(2, detail)).collect();
        let details = self.screen.at_most(ROWS_OF_DETAILS, details);
        let findings = self.findings(ROWS_OF_FINDINGS - details.len().min(ROWS_OF_DETAILS));
        [vec!["-".repeat(COLUMNS)], self.bold(headline), details, findings].concat()
    }

    fn notes(&mut self) -> Vec<String> {
        let notes = self.report.notes.iter().map(|note| printable(&sentence(note)));
        match self.screen.is_endless {
            true => notes.collect(),
            false => self
                .screen
                .at_most(ROWS_OF_NOTES, notes.flat_map(|it| wrapped("", 2, &it)).collect()),
        }
    }

    /// Paths and commands are never broken, so that they can be copied.
    fn ending(&self, left_out: usize) -> Vec<String> {
        let Report { shown, assessment, .. } = self.report;
        let results = shown.directory.as_ref().map(|directory| {
            let has_page = directory.join(REPORT_FILE).exists();
            let page = has_page.then(|| format!("; {REPORT_FILE} shows them in a browser"));
            let directory = printable(&directory.to_string_lossy());
            format!("Results are in {directory}{}", page.unwrap_or_default())
        });
        let more = (left_out > 0).then(|| {
            format!("{}: perfrig report --full {}", counted(left_out, "more line"), shown.input)
        });
        let next = format!("Next: {}", assessment.next_command);
        [more, results, Some(next)].into_iter().flatten().collect()
    }

    fn rows(mut self) -> Vec<String> {
        let (head, verdict, notes) = (self.head(), self.verdict(), self.notes());
        let (efficiency, missing) = (self.efficiency(), self.missing());
        let sections = self.report.shown.sections.iter().chain(&efficiency).chain([&missing]);
        let sections = Vec::from_iter(sections);
        let fixed = [&head, &verdict, &notes, &self.ending(9999)].map(|rows| height(rows));
        let spare = 1 + usize::from(!missing.lines.is_empty());
        let room = ROWS.saturating_sub(fixed.iter().sum::<usize>() + spare);
        let (figures, chosen) = self.screen.fit(&sections, room);

        // What was not measured is named, even where its reason has no room.
        let gaps = missing.lines.iter().zip(chosen.last().into_iter().flatten());
        let unnamed = Vec::from_iter(gaps.filter(|gap| !gap.1).map(|gap| gap.0.label.as_str()));
        let start = if unnamed.len() < missing.lines.len() { "Also not" } else { "Not" };
        let gaps =
            (!unnamed.is_empty()).then(|| format!("{start} measured: {}", unnamed.join(", ")));
        let gaps = self.screen.at_most(1, gaps.map_or(Vec::new(), |text| paragraph(0, &text)));
        let ending = self.ending(self.screen.left_out);
        [head, figures, verdict, vec![String::new()], notes, gaps, ending].concat()
    }
}

impl Report {
    pub fn text(&self, TextStyle { is_full, has_bold }: TextStyle) -> String {
        let screen = Screen { is_endless: is_full, left_out: 0 };
        Text { report: self, screen, has_bold }.rows().join("\n") + "\n"
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&self.text(TextStyle::default()))
    }
}
