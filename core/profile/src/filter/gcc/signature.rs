//! Takes a C++ function's name apart, as GCC or a demangler writes it.

/// In a pattern, these stand for the wildcards, since `*` and `?` are ordinary characters of a name.
pub const ANY: char = '\u{1}';
pub const ONE: char = '\u{2}';

#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// The return type, and words such as `static`.
    pub front: String,
    /// The scope and the name, with `<>` for a class's template arguments, and without the function's.
    pub outline: String,
    pub class_arguments: Vec<Vec<String>>,
    pub own_arguments: Option<Vec<String>>,
    pub has_parenthesis: bool,
    /// `None` unless the list is closed.
    pub parameters: Option<Vec<String>>,
    /// What follows the parameters.
    pub tail: String,
}

impl Signature {
    pub fn parse(mut text: &str) -> Self {
        let mut parsed = Self::default();
        while let Some(next) = text.chars().next() {
            if next != '(' {
                parsed.close_class();
            }
            if let Some(length) =
                operator_length(text).filter(|_| !parsed.outline.ends_with(is_in_word))
            {
                parsed.outline += &text[..length];
                text = text[length..]
                    .strip_prefix(' ')
                    .filter(|rest| rest.starts_with('<'))
                    .unwrap_or(&text[length..]);
                continue;
            }
            match (next, enclosed(text)) {
                ('<', Some((inside, rest))) => {
                    (parsed.own_arguments, text) = (Some(split(inside, ',')), rest)
                }
                ('(', list) => {
                    parsed.has_parenthesis = true;
                    parsed.parameters = list.map(|(inside, _)| split(inside, ','));
                    parsed.tail = list
                        .map_or(&text[text.trim_end_matches(ANY).len()..], |(_, rest)| rest)
                        .into();
                    break;
                }
                (' ', _) => {
                    parsed.front += &(std::mem::take(&mut parsed.outline) + " ");
                    (parsed.class_arguments, text) = (Vec::new(), &text[1..]);
                }
                _ => {
                    parsed.outline.push(next);
                    text = &text[next.len_utf8()..];
                }
            }
        }
        parsed
    }

    /// The name goes on, so the arguments so far were those of a class.
    fn close_class(&mut self) {
        if let Some(arguments) = self.own_arguments.take() {
            self.outline += "<>";
            self.class_arguments.push(arguments);
        }
    }

    /// A constructor, a destructor or a conversion.
    pub fn returns_nothing(&self) -> bool {
        let Some((scope, name)) = self.outline.rsplit_once("::") else { return false };
        let class = scope.trim_end_matches("<>").rsplit("::").next();
        let converts = self
            .outline
            .split_once("::operator ")
            .is_some_and(|(_, to)| !to.starts_with("new") && !to.starts_with("delete"));
        converts || class == Some(name.trim_start_matches('~'))
    }
}

pub fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// That of an operator's name at the start of `text`, whose signs are no brackets.
fn operator_length(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("operator").filter(|rest| !rest.starts_with(is_in_word))?;
    let signs = |set: &str| rest.len() - rest.trim_start_matches(|sign| set.contains(sign)).len();
    let length = match rest.as_bytes() {
        [b'(', b')', ..] => 2,
        [b' ', ..] => rest.find('(').unwrap_or(rest.len()),
        [b'<', ..] => signs("<=>"),
        _ => signs("+-*/%^&|~!=>,[]"),
    };
    Some(text.len() - rest.len() + length)
}

/// Each character with its offset, and with how many brackets are open around it.
fn with_depths(text: &str) -> impl Iterator<Item = (usize, char, usize)> {
    text.char_indices().scan(0usize, |open, (at, character)| {
        *open = open.saturating_sub(">)}".contains(character).into());
        let around = *open;
        *open += usize::from("<({".contains(character));
        Some((at, character, around))
    })
}

/// What the bracket at the start of `text` holds, and what follows it.
fn enclosed(text: &str) -> Option<(&str, &str)> {
    let rest = text.strip_prefix(['<', '('])?;
    let (end, ..) = with_depths(text).skip(1).find(|(_, _, around)| *around == 0)?;
    Some((&rest[..end - 1], &text[end + 1..]))
}

/// At each `separator` that is outside brackets.
pub fn split(text: &str, separator: char) -> Vec<String> {
    let mut parts = vec![String::new()];
    for (_, character, around) in with_depths(text) {
        match parts.last_mut().filter(|_| character != separator || around > 0) {
            Some(part) => part.push(character),
            None => parts.push(String::new()),
        }
    }
    parts.iter().map(|part| part.trim().to_owned()).filter(|part| !part.is_empty()).collect()
}

/// Without all that is in brackets.
pub fn outer_text(text: &str) -> String {
    let outside = with_depths(text)
        .filter(|(_, character, around)| *around == 0 && !"<>(){}".contains(*character));
    outside.map(|(_, character, _)| character).collect()
}
