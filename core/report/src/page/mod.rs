//! `report.html`: one file that loads nothing else. `page.html` has all its text, and scripts draw
//! the pictures from the data at its end. `docs/page.md` describes it.

mod account;
mod audience;
mod parts;

use std::collections::BTreeMap;
use std::path::Path;

use askama::Template;
use perfrig_sdk::parallel::Peers;
use serde::Serialize;

use self::account::{Card, Spot};
use self::parts::{Courses, View, repeats, sentence};
use crate::calls::{Code, Threads};
use crate::findings::Finding;
use crate::format::{counted, grouped, percent, quantity, shortened};
use crate::report::{Report, State};
use crate::roster::Roster;
use crate::script_json::json;
use crate::section::Section;
use crate::series::Timeline;
use crate::source::{self, Quote};

/// Of any one list.
const MOST_LINES: usize = 300;
const LONGEST_LINE: usize = 500;
const STYLE: &str = include_str!("page.css");
const SCRIPTS: [&str; 10] = [
    include_str!("scripts/common.js"),
    include_str!("scripts/code.js"),
    include_str!("scripts/functions.js"),
    include_str!("scripts/source.js"),
    include_str!("scripts/flame.js"),
    include_str!("scripts/tree.js"),
    include_str!("scripts/links.js"),
    include_str!("scripts/clock.js"),
    include_str!("scripts/timeline.js"),
    include_str!("scripts/ranks.js"),
];

#[derive(Serialize)]
struct Data<'a> {
    code: Option<Code>,
    /// By the file's position in the code's list.
    quotes: BTreeMap<u32, Quote>,
    timeline: &'a Timeline,
    courses: Option<Courses>,
    rosters: &'a [Roster],
    threads: Option<&'a Threads>,
    /// With the number of ranks.
    peers: Option<&'a (u32, Peers)>,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: &'a Report,
    tone: &'static str,
    /// Whether the first finding's title is the verdict.
    has_headline_finding: bool,
    /// Each with the heaviest place that it accounts for.
    findings: Vec<(&'a Finding, Option<Spot>)>,
    account: Option<Card>,
    code_remarks: Vec<String>,
    views: Vec<View<'a>>,
    limits: [Section; 4],
    data: Data<'a>,
}

impl Page<'_> {
    fn has_timeline(&self) -> bool {
        !self.data.timeline.charts.is_empty() || self.data.courses.is_some()
    }

    fn quoted_files(&self) -> usize {
        self.data.quotes.values().filter(|quote| matches!(quote, Quote::Lines(_))).count()
    }
}

/// `may_quote` is asked about each source file before the page takes text from it.
fn render(report: &Report, may_quote: &mut dyn FnMut(&Path) -> bool) -> String {
    let Report { assessment, shown, .. } = report;
    let state = assessment.verdict.state;
    let tone = match state {
        State::Partial | State::Failed => "bad",
        State::Findings => "warn",
        State::Fine => "good",
        State::Unjudged => "plain",
    };
    let mut limits = parts::limits(report);
    let lacking =
        |why: &_| limits[0].line("Warning", format!("the page lacks the call paths: {why}"));
    let account = shown.account.as_ref();
    let places = account.map(account::places).unwrap_or_default();
    let code =
        shown.profile.as_ref().map(|it| Code::read(it, &places)).transpose().inspect_err(lacking);
    let code = code.ok().flatten().filter(|code| !code.is_empty());
    let caveats = shown.profile.as_ref().map(|it| it.definitions().caveats()).unwrap_or_default();
    let code_remarks = code.iter().flat_map(|code| parts::code_remarks(code, &caveats)).collect();
    let started = shown.program_start.clone().unwrap_or(Err(source::Withheld::UnknownStart));
    let quotes = code.as_ref().map(|code| source::quotes(code, &started, may_quote));

    let spot = |finding: &Finding| {
        let mut entries = finding.explains.iter().filter_map(|at| account?.entries.get(*at));
        Some(Spot::new(account?, entries.find(|entry| !entry.place.function.is_empty())?))
    };
    let first = assessment.findings.first();
    let page = Page {
        report,
        tone,
        has_headline_finding: first.is_some_and(|it| state == State::Findings || it.is_verdict),
        findings: assessment.findings.iter().map(|finding| (finding, spot(finding))).collect(),
        account: account.and_then(|account| Card::new(account, shown.nodes_of_ranks.len())),
        code_remarks,
        views: parts::views(shown),
        limits,
        data: Data {
            code,
            quotes: quotes.unwrap_or_default(),
            timeline: &shown.timeline,
            courses: account.and_then(|account| Courses::new(account, shown)),
            rosters: &shown.rosters,
            threads: shown.calls.as_ref().and_then(|calls| calls.threads.as_ref()),
            peers: shown.peers.as_ref(),
        },
    };
    page.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let text = "é<b a=\"&\">\u{1b}</script>";
        let escaped = askama::filters::escape(text, perfrig_series::Escaper).unwrap().to_string();
        assert_eq!(escaped, "é&lt;b a=&quot;&amp;&quot;&gt;\\u{1b}&lt;/script&gt;");
        assert!(!json(&text).contains('<'));
        assert_eq!(serde_json::from_str::<String>(&json(&text)).unwrap(), text);
    }
}
