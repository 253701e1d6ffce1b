//! Finds the secrets inside one argument: a script, a URL, a header, or a list of settings.

use std::ops::Range;

use super::names::{Hint, hint, is_token, password_option};

/// No URL's user and password are longer. It keeps the search linear.
const LONGEST_LOGIN: usize = 4096;

pub fn is_name_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(byte)
}

fn is_quote(byte: &u8) -> bool {
    b"\"'".contains(byte)
}

pub struct Text<'a> {
    pub bytes: &'a [u8],
    /// Whether a shell reads it, so that `;` ends a value and `$X` is none.
    pub is_script: bool,
}

impl Text<'_> {
    /// In order.
    pub fn secrets(&self) -> Vec<Range<usize>> {
        let (mut found, mut at, mut option) = (Vec::new(), 0, None);
        while at < self.bytes.len() {
            let name = self.skip(at, |byte| !is_name_byte(byte));
            let name = name..self.skip(name, is_name_byte);
            let word = &self.bytes[name.clone()];
            let secret = (is_token(word).then(|| name.clone()))
                .or_else(|| self.password_of_login(&name))
                .or_else(|| self.value_of(&name))
                .or_else(|| {
                    let given = option.take_if(|flag: &mut &[u8]| word.starts_with(flag))?;
                    let start = self.skip(name.start + given.len(), |byte| *byte == b' ');
                    self.shell_word(start, b"").filter(|value| self.bytes[value.start] != b'-')
                });
            option = password_option(word).or(option);
            at = secret.as_ref().map_or(name.end, |secret| secret.end.max(name.end));
            found.extend(secret);
        }
        found
    }

    /// The first place from `start` whose byte is not one to skip.
    fn skip(&self, start: usize, is_skipped: impl Fn(&u8) -> bool) -> usize {
        start + self.bytes[start..].iter().take_while(|byte| is_skipped(byte)).count()
    }

    /// In `scheme://user:password@host` or `user:password@host`, of which `name` is the first word.
    fn password_of_login(&self, name: &Range<usize>) -> Option<Range<usize>> {
        let rest = self.bytes[name.end..].strip_prefix(b":")?;
        let is_url = rest.starts_with(b"//");
        let start = name.end + if is_url { 3 } else { 1 };
        let is_inside = |byte: &&u8| !byte.is_ascii_whitespace() && !is_quote(byte);
        let length = self.bytes[start..].iter().take(LONGEST_LOGIN).take_while(is_inside).count();
        let word = &self.bytes[start..start + length];
        let host_part = word.split(|byte| b"/?".contains(byte)).next()?;
        let last_at = |part: &[u8]| part.iter().rposition(|byte| *byte == b'@');
        if !is_url {
            // Not an image's digest, nor a package's version.
            let at = last_at(host_part).filter(|at| *at > 0)?;
            let host = &word[at + 1..];
            let is_address = host.iter().filter(|byte| **byte == b'.').count() >= 3;
            let is_host = host.first().is_some_and(u8::is_ascii_alphabetic) || is_address;
            return (is_host && !host.starts_with(b"sha256:")).then_some(start..start + at);
        }
        let colon = host_part.iter().position(|byte| *byte == b':');
        // People leave a slash in a password as it is. Digits after the colon are a port.
        let is_cut =
            colon.is_some_and(|colon| !host_part[colon + 1..].iter().all(u8::is_ascii_digit));
        let at = last_at(host_part).or_else(|| last_at(word).filter(|_| is_cut))?;
        match colon.filter(|colon| *colon < at) {
            Some(colon) => Some(start + colon + 1..start + at).filter(|range| !range.is_empty()),
            // A token in the place of the user.
            None => (at >= 20).then_some(start..start + at),
        }
    }

    /// In `name=value`, `name: value`, `"name": "value"`, `--name value` and the like.
    fn value_of(&self, name: &Range<usize>) -> Option<Range<usize>> {
        let word = &self.bytes[name.clone()];
        let blanks = |start| self.skip(start, |byte| b" \t".contains(byte));
        if word.eq_ignore_ascii_case(b"bearer") && blanks(name.end) > name.end {
            let start = blanks(name.end);
            let end = self.skip(start, |byte| is_name_byte(byte) || b"+/=~".contains(byte));
            return (end > start).then_some(start..end);
        }
        let is_user = word == b"-u" || word == b"--user" || word == b"--proxy-user";
        let hint = if is_user { Hint::Sure } else { hint(word)? };
        let before = name.start.checked_sub(1).map(|at| self.bytes[at]);
        let closed = self.skip(name.end, |byte| is_quote(byte) || *byte == b'\\');
        let is_quoted = closed > name.end;
        // As in `environ["TOKEN"] = "..."`.
        let closed = closed + usize::from(is_quoted && self.bytes[closed..].starts_with(b"]"));
        let (sign, is_flag) = (blanks(closed), word.starts_with(b"-"));
        let value = match self.bytes.get(sign)? {
            b'=' | b':' if self.bytes.get(sign + 1) == self.bytes.get(sign) => return None,
            // A shell's `NAME= command` has an empty value.
            b'=' if sign == name.end => self.assigned(sign + 1, before)?,
            b'=' => self.shell_word(blanks(sign + 1), b",)")?,
            b':' if is_quoted => self.shell_word(blanks(sign + 1), b",}")?,
            b':' if self.bytes[sign..].starts_with(b"://") => return None,
            b':' => self.header(blanks(sign + 1), before)?,
            b',' if is_flag && is_quoted => self.shell_word(blanks(sign + 1), b",]")?,
            _ if is_flag && sign > closed && !self.bytes[sign..].starts_with(b"--") => {
                // A script may go on in the next line.
                let is_gap = |byte: &u8| byte.is_ascii_whitespace() || *byte == b'\\';
                let is_continued = self.bytes[sign..].starts_with(b"\\\n");
                self.shell_word(if is_continued { self.skip(sign, is_gap) } else { sign }, b"")?
            }
            _ => return None,
        };
        match is_user {
            true => password_of_user(&self.bytes[value.clone()])
                .map(|start| value.start + start..value.end),
            false => hint.covers(&self.bytes[value.clone()]).then_some(value),
        }
    }

    /// `before` is the byte before the name, which shows what kind of list the setting is in.
    fn assigned(&self, start: usize, before: Option<u8>) -> Option<Range<usize>> {
        match before {
            Some(quote @ (b'"' | b'\'')) if !self.bytes.get(start).is_some_and(is_quote) => {
                self.literal(start..self.last_piece(self.skip(start, |byte| *byte != quote)))
            }
            Some(b'?' | b'&') => self.shell_word(start, b"&"),
            Some(separator @ (b',' | b';')) => self.shell_word(start, &[separator]),
            _ => self.shell_word(start, b""),
        }
    }

    /// A header's value has blanks in it, as in `Authorization: Basic ...`.
    fn header(&self, start: usize, before: Option<u8>) -> Option<Range<usize>> {
        let is_end = |byte: &u8| match before.filter(is_quote) {
            Some(quote) => *byte == quote,
            None => *byte == b'\n' || self.is_script && b";&|".contains(byte),
        };
        self.literal(start..self.skip(start, |byte| !is_end(byte)))
    }

    /// Where the quote at `at` is closed.
    fn closing(&self, at: usize) -> Option<usize> {
        let (quote, mut end) = (self.bytes[at], at + 1);
        while *self.bytes.get(end)? != quote {
            end += if self.bytes[end] == b'\\' && quote == b'"' { 2 } else { 1 };
        }
        Some(end)
    }

    /// The last closing quote of a word in several pieces, as in `"it's"'$x'` or `'it'\''s'`.
    fn last_piece(&self, mut closed: usize) -> usize {
        while let Some(next) = match self.bytes.get(closed + 1..) {
            Some([b'\\', b'\'', b'\'', ..]) => self.closing(closed + 3),
            Some([quote, ..]) if is_quote(quote) => self.closing(closed + 1),
            _ => None,
        } {
            closed = next;
        }
        closed
    }

    /// Up to a blank or one of `ends` outside quotes. Quotes around the whole are left out.
    fn shell_word(&self, start: usize, ends: &[u8]) -> Option<Range<usize>> {
        if self.bytes[start..].starts_with(b"\\\"") {
            let length = self.bytes[start + 2..].windows(2).position(|pair| pair == b"\\\"");
            return self
                .literal(start + 2..length.map_or(self.bytes.len(), |length| start + 2 + length));
        }
        let mut end = start;
        while let Some(byte) = self.bytes.get(end) {
            let is_operator = self.is_script && b";&|)<>".contains(byte);
            end = match byte {
                _ if byte.is_ascii_whitespace() || ends.contains(byte) || is_operator => break,
                b'\\' => (end + 2).min(self.bytes.len()),
                _ if is_quote(byte) => match self.closing(end) {
                    Some(closed) => closed + 1,
                    // It closes a quote that began before the name.
                    None if self.is_script => {
                        end = self.last_piece(end);
                        break;
                    }
                    None => end + 1,
                },
                _ => end + 1,
            };
        }
        match &self.bytes[start..end] {
            [b'\'', .., b'\''] => Some(start + 1..end - 1).filter(|range| !range.is_empty()),
            [b'"', .., b'"'] => self.literal(start + 1..end - 1),
            _ => self.literal(start..end),
        }
    }

    /// `None` for an empty value, and for one that a shell is yet to fetch.
    fn literal(&self, value: Range<usize>) -> Option<Range<usize>> {
        let is_fetched = match &self.bytes[value.clone()] {
            [b'$', b'(', ..] => true,
            [b'$', name @ ..] => name.iter().all(|byte| is_name_byte(byte) || b"{}".contains(byte)),
            _ => false,
        };
        (!(value.is_empty() || self.is_script && is_fetched)).then_some(value)
    }
}

/// Where the password begins in `user:password`. A container's `1000:1000` has none.
pub fn password_of_user(login: &[u8]) -> Option<usize> {
    let start = login.iter().position(|byte| *byte == b':')? + 1;
    let is_other =
        login[start..].starts_with(b"//") || login[..start - 1].iter().all(u8::is_ascii_digit);
    (start < login.len() && !is_other).then_some(start)
}
