//! Lists of numbers and of hosts. They are matched, never expanded, so their size costs nothing.

use std::str::FromStr;

/// Pairs of brackets in one name.
const MAX_BRACKETS: usize = 4;
const MAX_DIGITS: usize = 18;

/// `0-3,8`.
#[derive(Clone, Debug, PartialEq)]
pub struct NumberList(Vec<Span>);

#[derive(Clone, Debug, PartialEq)]
struct Span {
    numbers: std::ops::RangeInclusive<u64>,
    /// Shorter numbers are padded with zeros.
    width: usize,
}

impl FromStr for NumberList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = |part: &str| {
            let (low, high) = part.split_once('-').unwrap_or((part, part));
            let (low, high) = (low.trim(), high.trim());
            let numbers = low.parse().ok()?..=high.parse().ok()?;
            (!numbers.is_empty()).then_some(Span { numbers, width: low.len() })
        };
        let spans = text.split(',').map(span).collect::<Option<_>>();
        spans
            .map(Self)
            .ok_or(format!("'{text}' is not a list of numbers and rising ranges, such as 0-3,8"))
    }
}

impl NumberList {
    pub fn contains(&self, number: u64) -> bool {
        self.0.iter().any(|span| span.numbers.contains(&number))
    }

    fn spells(&self, digits: &str) -> bool {
        let Ok(number) = digits.parse() else { return false };
        let fits = |span: &Span| format!("{number:00$}", span.width) == digits;
        self.0.iter().any(|span| span.numbers.contains(&number) && fits(span))
    }
}

/// Slurm's way to name nodes: `n[01-16,20],gpu1`. `*` is all of them.
#[derive(Clone, Debug, PartialEq)]
pub struct HostList {
    /// As typed, since a node's own name may have a comma.
    text: String,
    names: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq)]
struct Pattern {
    text: String,
    /// Each list of numbers, after the text before it.
    parts: Vec<(String, NumberList)>,
    ending: String,
}

impl FromStr for HostList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut inside = false;
        let names = text.split(|letter| {
            inside = letter == '[' || (inside && letter != ']');
            letter == ',' && !inside
        });
        let names = names.map(str::trim).filter(|name| !name.is_empty()).map(Pattern::new);
        match names.collect::<Result<Vec<_>, _>>()? {
            names if names.is_empty() => Err("name a node, or a list such as n[01-16]".into()),
            names => Ok(Self { text: text.into(), names }),
        }
    }
}

impl Pattern {
    fn new(text: &str) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once('[') {
            let numbers;
            (numbers, rest) = after.split_once(']').ok_or(format!("'{text}' lacks a ]"))?;
            parts.push((before.into(), numbers.parse()?));
            if parts.len() > MAX_BRACKETS {
                return Err(format!("a name may have at most {MAX_BRACKETS} pairs of brackets"));
            }
        }
        Ok(Self { text: text.into(), parts, ending: rest.into() })
    }

    fn matches(&self, name: &str) -> bool {
        self.text == "*" || self.matches_from(0, name)
    }

    fn matches_from(&self, part: usize, name: &str) -> bool {
        let Some((before, numbers)) = self.parts.get(part) else { return name == self.ending };
        let Some(name) = name.strip_prefix(before) else { return false };
        let digits = name.bytes().take(MAX_DIGITS).take_while(u8::is_ascii_digit).count();
        (1..=digits)
            .any(|end| numbers.spells(&name[..end]) && self.matches_from(part + 1, &name[end..]))
    }
}

impl HostList {
    pub fn contains(&self, name: &str) -> bool {
        name == self.text || self.names.iter().any(|pattern| pattern.matches(name))
    }

    /// The first entry that matches none of `nodes`.
    pub(crate) fn first_unmatched<'a>(
        &self,
        mut nodes: impl Iterator<Item = &'a str> + Clone,
    ) -> Option<&str> {
        let found =
            self.names.iter().find(|entry| !nodes.clone().any(|name| entry.matches(name)))?;
        nodes.all(|name| name != self.text).then_some(&found.text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn lists_mean_what_they_do_in_slurm() {
        let list: HostList = "n[08-10,7],r[1-2]c[9-10]-ib, gpu_a.rack1".parse().unwrap();
        for name in ["n08", "n10", "n7", "r2c9-ib", "r1c10-ib", "gpu_a.rack1"] {
            assert!(list.contains(name), "{name}");
        }
        for name in ["n8", "n07", "n010", "n11", "r2c09-ib", "r2c9", "n", ""] {
            assert!(!list.contains(name), "{name}");
        }
        for bad in ["", "n[1", "n[3-1]", "n[a]", "n[]", "[1][1][1][1][1]"] {
            assert!(bad.parse::<HostList>().is_err(), "{bad}");
        }
    }

    proptest! {
        #[test]
        fn a_range_holds_just_its_names(low in 0..120u32, more in 0..120u32, width in 1..5usize, n in 0..300u32) {
            let list: HostList = format!("n[{low:0width$}-{}]x", low + more).parse().unwrap();
            prop_assert_eq!(list.contains(&format!("n{n:0width$}x")), (low..=low + more).contains(&n));
        }

        #[test]
        fn any_text_is_refused_or_names_itself(text in "[n0-9,é*\\[\\]-]{0,16}") {
            prop_assert!(text.parse::<HostList>().ok().is_none_or(|list| list.contains(&text)));
        }
    }
}
