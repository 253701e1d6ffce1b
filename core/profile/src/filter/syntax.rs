//! The grammar of Score-P's filter files.

use super::pattern::Pattern;
use super::rule::{Rule, Subject};
use crate::SyntaxError;

pub(super) const FILES_BEGIN: &str = "SCOREP_FILE_NAMES_BEGIN";
pub(super) const FILES_END: &str = "SCOREP_FILE_NAMES_END";
pub(crate) const REGIONS_BEGIN: &str = "SCOREP_REGION_NAMES_BEGIN";
pub(crate) const REGIONS_END: &str = "SCOREP_REGION_NAMES_END";
pub(super) const KEYWORDS: [&str; 8] = [
    FILES_BEGIN,
    FILES_END,
    REGIONS_BEGIN,
    REGIONS_END,
    "EXCLUDE",
    "INCLUDE",
    "MANGLED",
    "DEMANGLED",
];

#[derive(Default)]
struct Parser {
    rules: Vec<Rule>,
    /// What the open block's patterns are matched with now.
    subject: Option<Subject>,
    /// None before the block's first EXCLUDE or INCLUDE.
    excluding: Option<bool>,
}

/// The rules, and the text in a form that every Score-P since 6.0 reads the same way.
pub(super) fn parse(text: &str) -> Result<(Vec<Rule>, String), SyntaxError> {
    let text = perfrig_settings::plain_lines(text);
    let (mut parser, mut portable) = (Parser::default(), String::new());
    for (line, content) in (1..).zip(text.split_inclusive('\n')) {
        let fail = |problem: String| SyntaxError { line, problem };
        if content.contains('\0') {
            return Err(fail(
                "this is not a text file in UTF-8; if it is UTF-16, save it again".into(),
            ));
        }
        let code = &content[..unescaped(content, b"#").next().unwrap_or(content.len())];
        let continued = content.ends_with("\\\n") || content.ends_with('\\');
        if code.as_bytes().iter().nth_back(1) == Some(&b'\\') || (continued && code == content) {
            return Err(fail(String::from(if continued && code == content {
                "a line cannot be continued; remove the backslash, since a rule goes on without it"
            } else {
                "Score-P refuses an escaped character right before a comment or the end of the \
                 file; put a space after it"
            })));
        }
        let (mut start, mut copied) = (0, 0);
        for end in unescaped(code, b" \t\n").chain([code.len()]) {
            let token = &code[start..end];
            if !token.is_empty() {
                parser.take(token, line).map_err(fail)?;
            }
            if token == "DEMANGLED" {
                // 6.0 does not know this word. Repeating the action has the same effect.
                portable += &content[copied..start];
                portable += if parser.excluding == Some(true) { "EXCLUDE" } else { "INCLUDE" };
                copied = end;
            }
            start = end + 1;
        }
        portable += &content[copied..];
        if !content.is_empty() && !content.ends_with('\n') {
            portable.push('\n');
        }
    }
    if let Some(end) = parser.end_keyword() {
        portable += &format!("{end}\n");
    }
    Ok((parser.rules, portable))
}

/// Where `bytes` stand with no backslash before them. As in Score-P, it does not matter whether
/// that backslash is itself escaped.
fn unescaped(text: &str, bytes: &[u8]) -> impl Iterator<Item = usize> {
    let text = text.as_bytes();
    (0..text.len()).filter(move |&at| bytes.contains(&text[at]) && !text[..at].ends_with(b"\\"))
}

impl Parser {
    fn end_keyword(&self) -> Option<&'static str> {
        self.subject.map(|subject| if subject == Subject::File { FILES_END } else { REGIONS_END })
    }

    fn take(&mut self, token: &str, line: usize) -> Result<(), String> {
        // It would join two words into a pattern that matches nothing.
        if token.match_indices('\u{a0}').any(|(at, _)| !token[..at].ends_with('\\')) {
            return Err(format!("'{token:.60}' holds a no-break space; type a plain one"));
        }
        let (Some(subject), Some(end)) = (self.subject, self.end_keyword()) else {
            self.subject = Some(match token {
                FILES_BEGIN => Subject::File,
                REGIONS_BEGIN => Subject::Name,
                _ => {
                    let remedy = format!("start one with {REGIONS_BEGIN} or {FILES_BEGIN}");
                    return Err(misplaced(token, "is outside a block", &remedy));
                }
            });
            return Ok(());
        };
        match (token, self.excluding) {
            _ if token == end => (self.subject, self.excluding) = (None, None),
            (FILES_BEGIN | REGIONS_BEGIN | FILES_END | REGIONS_END, _) => {
                return Err(format!("{token} is inside another block; close that with {end}"));
            }
            ("EXCLUDE" | "INCLUDE", _) => {
                self.excluding = Some(token == "EXCLUDE");
                self.subject = Some(if subject == Subject::File { subject } else { Subject::Name });
            }
            ("MANGLED" | "DEMANGLED", _) if subject == Subject::File => {
                return Err(format!(
                    "{token} is for regions, and this is a block of files; remove it"
                ));
            }
            (_, None) => {
                return Err(misplaced(
                    token,
                    "belongs to no rule",
                    "put EXCLUDE or INCLUDE before it",
                ));
            }
            ("MANGLED", _) => self.subject = Some(Subject::MangledName),
            ("DEMANGLED", _) => self.subject = Some(Subject::Name),
            (_, Some(excludes)) => {
                let pattern = Pattern::new(token);
                self.rules.push(Rule { line, excludes, subject, text: token.into(), pattern });
            }
        }
        Ok(())
    }
}

fn misplaced(token: &str, problem: &str, remedy: &str) -> String {
    let shown: String = token.chars().take(60).collect();
    match misspelt_keyword(token) {
        Some(keyword) => format!("'{shown}' {problem}; did you mean {keyword}?"),
        None => format!("'{shown}' {problem}; {remedy}"),
    }
}

/// The keyword that `token` is not, but comes close to.
pub(super) fn misspelt_keyword(token: &str) -> Option<&'static str> {
    if KEYWORDS.contains(&token) || token.len() > 40 {
        return None;
    }
    let upper = token.to_ascii_uppercase();
    let distances = KEYWORDS.map(|keyword| (strsim::osa_distance(&upper, keyword), keyword));
    let (distance, keyword) = distances.into_iter().min()?;
    (distance <= keyword.len() / 7).then_some(keyword)
}

/// The pattern that matches `name` and nothing else.
pub(crate) fn literal(name: &str) -> String {
    let mut pattern = String::from(if KEYWORDS.contains(&name) { "\\" } else { "" });
    for character in name.chars() {
        match character {
            // A bare `\\` would escape the separator after it.
            '\\' => pattern += r"[\\]",
            // A pattern cannot hold these, so this is as close as one can come.
            '\n' | '\r' | '\0' => pattern += "[[:cntrl:]]",
            ' ' | '\u{a0}' | '\t' | '#' | '*' | '?' | '[' | ']' | '!' => {
                pattern.extend(['\\', character])
            }
            _ => pattern.push(character),
        }
    }
    pattern
}
