//! POSIX `fnmatch` without flags. Score-P runs it in the C locale, so it works on bytes.

#[derive(Clone, Debug)]
pub(super) enum Pattern {
    /// It matches just this.
    Literal(Vec<u8>),
    Wild(Vec<Part>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Byte(u8),
    OneOf(Box<ByteSet>),
    AnyByte,
    AnyBytes,
}

impl Part {
    pub fn takes(&self, byte: u8) -> bool {
        match self {
            Self::Byte(wanted) => *wanted == byte,
            Self::OneOf(set) => set.contains(byte),
            Self::AnyByte | Self::AnyBytes => true,
        }
    }
}

/// A bit for each byte.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ByteSet([u128; 2]);

impl ByteSet {
    fn insert(&mut self, byte: u8) {
        self.0[usize::from(byte / 128)] |= 1 << (byte % 128);
    }

    fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 128)] & (1 << (byte % 128)) != 0
    }

    fn into_part(self) -> Part {
        match self.0.map(u128::count_ones) {
            [1, 0] => Part::Byte(self.0[0].trailing_zeros() as u8),
            [0, 1] => Part::Byte(128 + self.0[1].trailing_zeros() as u8),
            _ => Part::OneOf(Box::new(self)),
        }
    }
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let (mut rest, mut parts) = (text.as_bytes(), Vec::new());
        while let [first, tail @ ..] = rest {
            let part;
            (part, rest) = match (first, tail) {
                (b'*', _) => (Part::AnyBytes, tail),
                (b'?', _) => (Part::AnyByte, tail),
                (b'[', _) => bracket(tail).unwrap_or((Part::Byte(b'['), tail)),
                (b'\\', [escaped, tail @ ..]) => (Part::Byte(*escaped), tail),
                (b'\\', []) => (nothing(), tail),
                (byte, _) => (Part::Byte(*byte), tail),
            };
            if part != Part::AnyBytes || parts.last() != Some(&part) {
                parts.push(part);
            }
        }
        let byte = |part: &Part| if let Part::Byte(byte) = part { Some(*byte) } else { None };
        parts.iter().map(byte).collect::<Option<_>>().map_or(Self::Wild(parts), Self::Literal)
    }

    pub fn matches(&self, text: &str) -> bool {
        let (parts, text) = match self {
            Self::Literal(bytes) => return bytes == text.as_bytes(),
            Self::Wild(parts) => (parts, text.as_bytes()),
        };
        // Only the last `*` ever has to take more, so this is never exponential.
        let (mut part, mut at, mut after_star) = (0, 0, None);
        while let Some(&byte) = text.get(at) {
            let fits = match parts.get(part) {
                Some(Part::AnyBytes) => {
                    part += 1;
                    after_star = Some((part, at));
                    continue;
                }
                Some(part) => part.takes(byte),
                None => false,
            };
            (part, at) = match &mut after_star {
                _ if fits => (part + 1, at + 1),
                Some((next_part, from)) => {
                    *from += 1;
                    (*next_part, *from)
                }
                None => return false,
            };
        }
        parts[part..].iter().all(|part| matches!(part, Part::AnyBytes))
    }
}

fn nothing() -> Part {
    ByteSet::default().into_part()
}

/// What follows a `[`. None if it is never closed.
fn bracket(text: &[u8]) -> Option<(Part, &[u8])> {
    let negated = matches!(text, [b'!' | b'^', ..]);
    let mut rest = &text[usize::from(negated)..];
    let mut set = ByteSet::default();
    // A `]` in first place is a member.
    loop {
        if let Some((name, tail)) = class_name(rest) {
            let Some(is_member) = class(name) else { return Some((nothing(), &[])) };
            (0..=255).filter(is_member).for_each(|byte| set.insert(byte));
            rest = tail;
        } else {
            let (low, tail) = member(rest)?;
            let high;
            (high, rest) = match tail {
                [b'-', after @ ..] if !after.starts_with(b"]") => member(after)?,
                _ => (low, tail),
            };
            (low..=high).for_each(|byte| set.insert(byte));
        }
        if let [b']', tail @ ..] = rest {
            let set = if negated { ByteSet(set.0.map(|bits| !bits)) } else { set };
            return Some((set.into_part(), tail));
        }
    }
}

fn member(text: &[u8]) -> Option<(u8, &[u8])> {
    match text {
        [b'[', b'.', byte, b'.', b']', tail @ ..]
        | [b'[', b'=', byte, b'=', b']', tail @ ..]
        | [b'\\', byte, tail @ ..]
        | [byte, tail @ ..] => Some((*byte, tail)),
        [] => None,
    }
}

fn class_name(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_prefix(b"[:")?;
    let (name, tail) =
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_lowercase()).count());
    Some((name, tail.strip_prefix(b":]")?))
}

fn class(name: &[u8]) -> Option<fn(&u8) -> bool> {
    Some(match name {
        b"alnum" => u8::is_ascii_alphanumeric,
        b"alpha" => u8::is_ascii_alphabetic,
        b"blank" => |byte| b" \t".contains(byte),
        b"cntrl" => u8::is_ascii_control,
        b"digit" => u8::is_ascii_digit,
        b"graph" => u8::is_ascii_graphic,
        b"lower" => u8::is_ascii_lowercase,
        b"print" => |byte| (b' '..=b'~').contains(byte),
        b"punct" => u8::is_ascii_punctuation,
        b"space" => |byte| b" \t\n\x0b\x0c\r".contains(byte),
        b"upper" => u8::is_ascii_uppercase,
        b"xdigit" => u8::is_ascii_hexdigit,
        _ => return None,
    })
}
