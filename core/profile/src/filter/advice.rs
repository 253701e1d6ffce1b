//! Guesses why a rule matches nothing. A pattern is suggested only if it does match.

use super::pattern::Pattern;
use super::rule::{Rule, Subject};
use super::syntax::{FILES_BEGIN, REGIONS_BEGIN, literal, misspelt_keyword};
use crate::Region;

/// `rules[position]` matches none of `regions`.
pub(crate) fn likely_fix(rules: &[Rule], position: usize, regions: &[Region]) -> Option<String> {
    let Rule { subject, text, .. } = &rules[position];
    let matches_as = |subject: Subject, text: &str| {
        let pattern = Pattern::new(text);
        regions.iter().any(|region| pattern.matches(subject.of(region)))
    };
    if let Some(keyword) = misspelt_keyword(text) {
        return Some(format!("this is read as a pattern; write {keyword} for the keyword"));
    }
    if let Some(joined) =
        joined_with_neighbours(rules, position).find(|joined| matches_as(*subject, joined))
    {
        return Some(format!("a space ends a pattern unless it is escaped; write {joined}"));
    }
    if let Some(other) = Subject::ALL.into_iter().find(|other| matches_as(*other, text)) {
        return Some(match (subject, other) {
            (Subject::File, _) => {
                format!("it matches a function; move it to a {REGIONS_BEGIN} block")
            }
            (_, Subject::File) => format!("it matches a file; move it to a {FILES_BEGIN} block"),
            (_, Subject::MangledName) => "it matches a mangled name; put MANGLED before it".into(),
            (_, Subject::Name) => {
                "it matches a name that is not mangled; put DEMANGLED before it".into()
            }
        });
    }
    let mut rewritten = rewritings(*subject, text).into_iter();
    if let Some((pattern, why)) = rewritten.find(|(pattern, _)| matches_as(*subject, pattern)) {
        return Some(format!("{why}; write {pattern}"));
    }
    if *subject != Subject::File && matches_as(Subject::File, &format!("*/{text}")) {
        return Some(format!("it is the name of a file; write */{text} in a {FILES_BEGIN} block"));
    }
    nearest(*subject, text, regions).map(|name| format!("did you mean {name}?"))
}

/// The runs of patterns on this rule's line that include it, each as one pattern.
fn joined_with_neighbours(rules: &[Rule], position: usize) -> impl Iterator<Item = String> {
    const REACH: usize = 6;
    let on_line =
        move |at: &usize| rules.get(*at).is_some_and(|rule| rule.line == rules[position].line);
    let firsts = (position.saturating_sub(REACH)..=position).filter(on_line);
    let runs = firsts.flat_map(move |first| {
        (position.max(first + 1)..=position + REACH)
            .filter(on_line)
            .map(move |last| &rules[first..=last])
    });
    runs.map(|run| run.iter().map(|rule| rule.text.as_str()).collect::<Vec<_>>().join(r"\ "))
}

fn rewritings(subject: Subject, text: &str) -> Vec<(String, &'static str)> {
    let bare = text.trim_matches(['"', '\'', ',', ';', '“', '”', '‘', '’']);
    let inner = bare.trim_matches('*');
    let mut found = vec![
        (bare.into(), "quotes and commas count as part of a pattern"),
        (
            text.replace(',', " ").split(' ').next().unwrap_or(text).into(),
            "spaces separate patterns, not commas",
        ),
        (
            text.replace('[', r"\[").replace(']', r"\]"),
            "brackets are wildcards unless they are escaped",
        ),
        (text.replace(".*", "*"), "patterns are wildcards, not regular expressions"),
        (text.to_lowercase(), "case matters"),
    ];
    if subject == Subject::File {
        let relative = text.trim_start_matches("./").trim_start_matches('/');
        let whole = "a pattern must match the whole path";
        found.push((format!("*/{relative}"), whole));
        found.push((format!("*/{}/*", relative.trim_end_matches('/')), whole));
        if let Some((stem, _)) = relative.rsplit_once('.') {
            found.push((
                format!("*/{stem}.*"),
                "the file has another name in the profile, as after OpenMP preprocessing",
            ));
        }
        let name = text.rsplit('/').next().filter(|name| *name != "*").unwrap_or(text);
        found.push((format!("*/{name}"), "the file is in another directory"));
    } else {
        let whole =
            "a pattern must match the whole name, with any return type, scope and parameters";
        let patterns =
            [format!("{bare}(*"), format!("*{bare}"), format!("*{bare}(*"), format!("*{inner}*")];
        found.extend(patterns.map(|pattern| (pattern, whole)));
    }
    found
}

fn nearest(subject: Subject, text: &str, regions: &[Region]) -> Option<String> {
    let last_part = |text: &'_ str| text.rsplit('/').next().unwrap_or(text).to_owned();
    let wanted = last_part(text).to_lowercase();
    let most = (wanted.len() / 4).min(3);
    let names = regions.iter().map(|region| last_part(subject.of(region)));
    let similar =
        names.filter(|name| name.len().abs_diff(wanted.len()) <= most && name.len() <= 200);
    let distances = similar.map(|name| (strsim::osa_distance(&name.to_lowercase(), &wanted), name));
    let (_, name) = distances.min().filter(|(distance, _)| *distance <= most)?;
    Some(format!("{}{}", if subject == Subject::File { "*/" } else { "" }, literal(&name)))
}
