//! The parts of the page, in their order.

use std::fmt::{Formatter, Result};

use super::Text;
use crate::calls::Calls;
use crate::findings::Answer;
use crate::format::{count, counted, percent, quantity, shortened};
use crate::report::{Assessment, Report, Shown, State};
use crate::section::Section;

/// Of any one list.
const MOST_LINES: usize = 300;
const LONGEST_LINE: usize = 500;

pub fn head(f: &mut Formatter, report: &Report) -> Result {
    let (shown, Assessment { verdict, findings, efficiency, next_command, .. }) =
        (&report.shown, &report.assessment);
    writeln!(f, "<header><p class=\"brand\">perfrig report</p><h1>{}</h1>", Text(&shown.title))?;
    writeln!(f, "<p class=\"quiet\">{}</p></header>", Text(&shown.about.join(" · ")))?;

    let tone = match verdict.state {
        State::Partial | State::Failed => "bad",
        State::Findings => "warn",
        State::Fine => "good",
        State::Unjudged => "plain",
    };
    writeln!(f, "<section id=\"verdict\" class=\"card {tone}\">")?;
    let mut rest = findings.iter();
    let first = if verdict.state == State::Findings { rest.next() } else { None };
    writeln!(f, "<h2>{}</h2>", Text(&verdict.headline))?;
    let first = first.into_iter().flat_map(|it| [&it.evidence, &it.advice]);
    verdict.details.iter().chain(first).try_for_each(|it| writeln!(f, "<p>{}</p>", Text(it)))?;
    writeln!(f, "<p class=\"next\"><b>Next</b> <code>{}</code></p>", Text(next_command))?;
    for it in rest {
        let (title, evidence, advice) = (Text(&it.title), Text(&it.evidence), Text(&it.advice));
        write!(f, "<div class=\"finding\"><h3>{title}</h3><p>{evidence}</p><p>{advice}</p>")?;
        if it.command != *next_command {
            write!(f, "<p><code>{}</code></p>", Text(&it.command))?;
        }
        writeln!(f, "</div>")?;
    }
    writeln!(f, "</section>\n<section class=\"tiles\">")?;
    for (label, it) in &shown.key_figures {
        let (value, caveats) = (quantity(it.value, &it.unit), it.caveats.join("; "));
        writeln!(f, "<div>{label}<b>{}</b><small>{}</small></div>", Text(&value), Text(&caveats))?;
    }
    for (name, value, meaning) in efficiency.iter().flat_map(|it| it.parts()) {
        let (shown, width) = (percent(value), 100.0 * value);
        writeln!(
            f,
            "<div>{name}<b>{shown}</b><i class=\"meter\"><i style=\"width:{width:.1}%\"></i></i>\
             <small>{meaning}</small></div>"
        )?;
    }
    writeln!(f, "</section>")
}

/// A card that a script fills.
fn canvas(f: &mut Formatter, id: &str, heading: &str, remarks: &[String]) -> Result {
    writeln!(f, "<section id=\"{id}\" class=\"card\"><h2>{heading}</h2>")?;
    for remark in remarks {
        writeln!(f, "<p class=\"quiet\">{}</p>", Text(&shortened(remark, LONGEST_LINE)))?;
    }
    writeln!(f, "<noscript>This picture needs JavaScript.</noscript></section>")
}

pub fn pictures(f: &mut Formatter, Shown { timeline, calls, .. }: &Shown) -> Result {
    if !timeline.charts.is_empty() {
        let more = (timeline.left_out > 0).then(|| {
            format!(
                "{} more columns are left out; 'perfrig series plot' draws them.",
                timeline.left_out
            )
        });
        canvas(f, "timeline", "Over time", more.as_slice())?;
    }
    let Some(Calls { tree, threads, .. }) = calls else { return Ok(()) };
    let more = (tree.left_out > 0).then(|| {
        let paths = counted(tree.left_out as f64, "call path");
        format!("The lightest {paths} are left out; 'perfrig profile show' has all.")
    });
    let sentence = |text: &String| {
        let mut letters = text.trim_end_matches('.').chars();
        letters
            .next()
            .into_iter()
            .flat_map(char::to_uppercase)
            .chain(letters)
            .chain(['.'])
            .collect()
    };
    let remarks: Vec<String> = tree.caveats.iter().map(sentence).chain(more).collect();
    canvas(f, "calls", "Call paths", &remarks)?;
    threads.iter().try_for_each(|_| canvas(f, "threads", "Ranks and threads", &[]))
}

/// The summary puts a figure's limits in brackets at the end of its text.
fn with_caveat(f: &mut Formatter, text: &str) -> Result {
    let text = shortened(text, LONGEST_LINE);
    match text.strip_suffix(']').and_then(|it| it.split_once("  [")) {
        Some((text, caveat)) => write!(f, "{} <small>{}</small>", Text(text), Text(caveat)),
        None => write!(f, "{}", Text(&text)),
    }
}

fn rows<'a, Row: IntoIterator<Item = &'a String>>(
    f: &mut Formatter,
    rows: impl ExactSizeIterator<Item = Row>,
) -> Result {
    let more = rows.len().saturating_sub(MOST_LINES);
    for row in rows.take(MOST_LINES) {
        write!(f, "<tr>")?;
        for cell in row {
            write!(f, "<td>")?;
            with_caveat(f, cell)?;
        }
        writeln!(f)?;
    }
    if more > 0 {
        writeln!(f, "<tr><td>and {} more, which --format json lists", count(more as f64))?;
    }
    Ok(())
}

fn section(f: &mut Formatter, Section { heading, lines, table }: &Section) -> Result {
    if lines.is_empty() {
        return Ok(());
    }
    let is_wide = table.first().is_some_and(|names| names.len() > 2);
    write!(f, "<section class=\"card{}\"><h3>", if is_wide { " wide" } else { "" })?;
    with_caveat(f, heading)?;
    write!(f, "</h3><div class=\"scroll\">")?;
    match table.split_first() {
        Some((names, body)) => {
            write!(f, "<table class=\"numbers\"><tr>")?;
            names.iter().try_for_each(|name| write!(f, "<th>{}", Text(name)))?;
            rows(f, body.iter())?;
        }
        None => {
            write!(f, "<table class=\"lines\">")?;
            rows(f, lines.iter().map(|(label, text)| [label, text]))?;
        }
    }
    writeln!(f, "</table></div></section>")
}

pub fn figures(f: &mut Formatter, sections: &[Section]) -> Result {
    writeln!(f, "<h2>Figures</h2>\n<div id=\"figures\" class=\"columns\">")?;
    sections.iter().try_for_each(|it| section(f, it))?;
    writeln!(f, "</div>")
}

pub fn limits(f: &mut Formatter, report: &Report) -> Result {
    let mut missing = Section::new("Not measured");
    for it in &report.unavailable {
        let remedy =
            if it.remedy.is_empty() { String::new() } else { format!("  [{}]", it.remedy) };
        missing.line(&it.what, format!("{}{remedy}", it.reason));
    }
    let mut remarks = Section::new("Warnings and notes");
    report.warnings.iter().for_each(|it| remarks.line("Warning", it.clone()));
    report.notes.iter().for_each(|it| remarks.line("Note", it.clone()));
    let mut checks = Section::new("Checks");
    for it in &report.assessment.checks {
        let result = match it.result {
            Answer::Found => "found".into(),
            Answer::Fine => "not found".into(),
            Answer::Unknown => {
                format!("cannot tell  [{}]", it.reason.as_deref().unwrap_or_default())
            }
        };
        checks.line(it.label, result);
    }
    writeln!(f, "<h2>Limits</h2>\n<div id=\"limits\" class=\"columns\">")?;
    [missing, remarks, checks].iter().try_for_each(|it| section(f, it))?;
    writeln!(f, "</div>")
}
