//! Finds the simple commands of a shell script. It runs nothing and expands nothing.

use std::ops::Range;

/// For `$(` within `$(` and the like.
const MAX_DEPTH: usize = 100;
/// After these, a command begins.
const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{"];

/// A command's words, without keywords, assignments and redirections.
#[derive(Debug, Default)]
pub struct SimpleCommand {
    pub words: Vec<Range<usize>>,
    /// Where its last word or redirection ends.
    pub end: usize,
    pub is_in_subshell: bool,
}

#[derive(Debug, Default)]
pub struct Outline {
    pub commands: Vec<SimpleCommand>,
    pub functions: Vec<Range<usize>>,
    /// Whether there is a pipe, a redirection or more than one command.
    pub has_operators: bool,
}

/// Where something begins that has no end.
#[derive(Debug)]
pub struct Unclosed(pub usize);

struct HereDocument {
    last_line: String,
    strips_tabs: bool,
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

pub fn outline(text: &str) -> Result<Outline, Unclosed> {
    Scanner { text, at: 0, depth: 0 }.commands(None)
}

fn is_assignment(word: &str) -> bool {
    let name = word.split_once('=').map_or("", |(name, _)| name).trim_end_matches('+');
    let name = name.split('[').next().unwrap_or_default();
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl Scanner<'_> {
    fn rest(&self) -> &[u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn eat(&mut self, start: &str) -> bool {
        let found = self.rest().starts_with(start.as_bytes());
        self.at += if found { start.len() } else { 0 };
        found
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
    }

    fn skip_to_line_end(&mut self) {
        self.at += self.rest().iter().take_while(|byte| **byte != b'\n').count();
    }

    /// Up to the end of the text, or to the `)` of the substitution that begins at `opened`.
    fn commands(&mut self, opened: Option<usize>) -> Result<Outline, Unclosed> {
        let (mut outline, mut current) = (Outline::default(), SimpleCommand::default());
        let mut documents = Vec::new();
        let (mut subshells, mut cases, mut is_pattern, mut is_test) =
            (0usize, 0usize, false, false);
        loop {
            self.skip_blanks();
            let digits = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
            let redirects = matches!(self.rest()[digits..], [b'<' | b'>', ..] | [b'&', b'>', ..])
                && !matches!(self.rest()[digits..], [_, b'(', ..]);
            match self.rest() {
                [b'#', ..] => self.skip_to_line_end(),
                [b'(' | b')' | b'|' | b'&' | b'<' | b'>' | b'\n', ..] if is_test => self.at += 1,
                [b'(' | b'|' | b')', ..] if is_pattern => {
                    is_pattern = !self.eat(")");
                    self.at += usize::from(is_pattern);
                }
                [b'(', b'(', ..] => self.skip_until("(", ")")?,
                _ if redirects => {
                    self.at += digits;
                    documents.extend(self.redirection()?);
                    (current.end, outline.has_operators) = (self.at, true);
                }
                [] | [b'\n' | b';' | b'&' | b'|' | b'(' | b')', ..] => {
                    let mut ended = std::mem::take(&mut current);
                    if self.rest().starts_with(b"(") {
                        outline.functions.extend(ended.words.pop());
                    }
                    ended.is_in_subshell = subshells > 0;
                    outline.commands.extend(Some(ended).filter(|done| !done.words.is_empty()));
                    let Some(&operator) = self.rest().first() else {
                        return opened.map_or(Ok(outline), |at| Err(Unclosed(at)));
                    };
                    (self.at, outline.has_operators) = (self.at + 1, true);
                    match operator {
                        b'\n' => documents.drain(..).for_each(|here| self.skip_document(here)),
                        b';' if self.eat(";&") || self.eat(";") || self.eat("&") => {
                            is_pattern = cases > 0
                        }
                        b'(' => subshells += 1,
                        b')' if subshells == 0 && opened.is_some() => return Ok(outline),
                        b')' => subshells = subshells.saturating_sub(1),
                        _ => {}
                    }
                }
                _ => {
                    let word = self.word()?;
                    current.end = word.end;
                    let first = current.words.first().map(|span| &self.text[span.clone()]);
                    match (first, &self.text[word.clone()]) {
                        (_, word) if is_test => is_test = word != "]]",
                        (None, "esac") => (cases, is_pattern) = (cases.saturating_sub(1), false),
                        _ if is_pattern => {}
                        (None, "[[") => is_test = true,
                        (None, word) if KEYWORDS.contains(&word) || is_assignment(word) => {}
                        (Some("case"), "in") => {
                            (cases, is_pattern, current) =
                                (cases + 1, true, SimpleCommand::default())
                        }
                        (Some("function"), _) => {
                            outline.functions.push(word);
                            current = SimpleCommand::default();
                        }
                        _ => current.words.push(word),
                    }
                }
            }
        }
    }

    fn redirection(&mut self) -> Result<Option<HereDocument>, Unclosed> {
        let operators = ["<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", "<&", "<>", ">|", "<", ">"];
        let operator = operators.into_iter().find(|sign| self.eat(sign));
        self.skip_blanks();
        let word = self.word()?;
        let last_line = self.text[word].replace(['\'', '"', '\\'], "");
        let document = HereDocument { last_line, strips_tabs: operator == Some("<<-") };
        Ok(matches!(operator, Some("<<" | "<<-")).then_some(document))
    }

    fn skip_document(&mut self, HereDocument { last_line, strips_tabs }: HereDocument) {
        while !self.rest().is_empty() {
            let start = self.at;
            self.skip_to_line_end();
            let line = &self.text[start..self.at];
            self.eat("\n");
            if last_line == if strips_tabs { line.trim_start_matches('\t') } else { line } {
                return;
            }
        }
    }

    fn word(&mut self) -> Result<Range<usize>, Unclosed> {
        let start = self.at;
        loop {
            // An array's values, or one of bash's extended patterns.
            let follows = |signs: &[u8]| {
                self.at > start && signs.contains(&self.text.as_bytes()[self.at - 1])
            };
            match self.rest() {
                [b'<' | b'>', b'(', ..] => self.substitution(2)?,
                [b'(', ..] if follows(b"=@!?*+") => self.substitution(1)?,
                []
                | [b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>', ..] => {
                    return Ok(start..self.at);
                }
                _ => self.piece(false)?,
            }
        }
    }

    fn nested(
        &mut self,
        skip: impl FnOnce(&mut Self) -> Result<(), Unclosed>,
    ) -> Result<(), Unclosed> {
        if self.depth == MAX_DEPTH {
            return Err(Unclosed(self.at));
        }
        self.depth += 1;
        skip(self)?;
        self.depth -= 1;
        Ok(())
    }

    fn substitution(&mut self, opener: usize) -> Result<(), Unclosed> {
        let start = self.at;
        self.at += opener;
        self.nested(|scanner| scanner.commands(Some(start)).map(drop))
    }

    /// Skips one character, or all of a quotation or an expansion.
    fn piece(&mut self, is_quoted: bool) -> Result<(), Unclosed> {
        match self.rest() {
            [b'\\', _, ..] => self.at += 2,
            [b'$', b'\'', ..] if !is_quoted => self.skip_until("$'", "'")?,
            [b'\'', ..] if !is_quoted => self.skip_until("'", "'")?,
            [b'"', ..] => self.skip_until("\"", "\"")?,
            [b'`', ..] => self.skip_until("`", "`")?,
            [b'$', b'(', b'(', ..] => self.skip_until("$(", ")")?,
            [b'$', b'(', ..] => self.substitution(2)?,
            [b'$', b'{', ..] => self.skip_until("${", "}")?,
            _ => self.at += 1,
        }
        Ok(())
    }

    fn skip_until(&mut self, opener: &str, closer: &str) -> Result<(), Unclosed> {
        let start = self.at;
        self.at += opener.len();
        self.nested(|scanner| {
            while !scanner.eat(closer) {
                match (opener, scanner.rest()) {
                    (_, []) => return Err(Unclosed(start)),
                    ("$'" | "`", [b'\\', _, ..]) => scanner.at += 2,
                    ("'" | "$'" | "`", _) => scanner.at += 1,
                    ("(" | "$(", [b'(', ..]) => scanner.skip_until("(", ")")?,
                    _ => scanner.piece(opener == "\"")?,
                }
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn commands(text: &str) -> String {
        let words = |command: &SimpleCommand| {
            command.words.iter().map(|at| &text[at.clone()]).collect::<Vec<_>>()
        };
        let found = outline(text).unwrap().commands;
        found.iter().map(|command| words(command).join(" ")).collect::<Vec<_>>().join("; ")
    }

    #[test]
    fn only_commands_are_commands() {
        for (text, expected) in [
            ("A=1 B='x y' a \\\n  b#c 2>&1 >log # srun", "a b#c"),
            ("if a; then ! b | c && d & fi", "a; b; c; d; fi"),
            ("a <<E <<-'F'\nsrun x\nE\n\tit's\n\tF\nb <<< c", "a; b"),
            (
                "x=$(srun \")\" 'a)') y=(srun\n a) z=`srun`; a \"${b:-\"c d\"}\"",
                "a \"${b:-\"c d\"}\"",
            ),
            ("case $a in srun|x) b;; (y) c ;& *) d\nesac; e", "b; c; d; e"),
            ("a $(case x in x) b;; esac) <(c)", "a $(case x in x) b;; esac) <(c)"),
            ("f() { a; }; function g { b; }", "a; }; b; }"),
            ("(( a << 2 )); [[ a < b && ( c ) ]] && d $((1 << (2)))\ne", "d $((1 << (2))); e"),
            ("a $'it\\'s' 'b\\' \"it's\"", "a $'it\\'s' 'b\\' \"it's\""),
        ] {
            assert_eq!(commands(text), expected, "{text}");
        }
    }

    #[test]
    fn what_never_ends_is_refused() {
        assert_eq!(outline("a\nb 'c").unwrap_err().0, 4);
        for opener in ["$(", "\"$(", "${", "(("] {
            assert!(outline(&opener.repeat(100_000)).is_err());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]

        #[test]
        fn any_text_is_scanned_to_its_end(
            text in r#"(case |in |esac |\[\[ |[a1é \n\\'"`$(){}<>&|;#=]){0,24}"#
        ) {
            if outline(&text).is_ok() {
                commands(&text);
            }
        }
    }
}
