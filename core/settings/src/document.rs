//! A TOML file whose entries know their lines. Errors are whole messages.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::words::suggest;

pub struct Document<'a> {
    path: &'a Path,
    text: &'a str,
    root: DeTable<'a>,
}

fn place(path: &Path, text: &str, offset: usize) -> String {
    let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    format!("{}, line {line}", path.display())
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str, path: &'a Path) -> Result<Self, String> {
        let root = DeTable::parse(text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let start =
                text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |at| at + 1);
            let line = text[start..].lines().next().unwrap_or_default();
            // Word processors put these in, and they look like the real thing.
            let remedy = match line.chars().find(|letter| "\u{a0}\u{200b}“”‘’".contains(*letter))
            {
                Some(odd) => format!("replace U+{:04X} by a plain space or quote", odd as u32),
                None => "correct it to valid TOML".into(),
            };
            format!("{}: {}; {remedy}", place(path, text, offset), error.message().trim())
        })?;
        Ok(Self { path, text, root: root.into_inner() })
    }

    pub fn entries(&self) -> Vec<Entry<'_>> {
        self.entries_of(&self.root)
    }

    /// In the order of the file.
    fn entries_of<'b>(&'b self, table: &'b DeTable<'b>) -> Vec<Entry<'b>> {
        let entry = |(key, value): (&'b Spanned<toml::de::DeString<'b>>, _)| Entry {
            key: key.get_ref(),
            offset: key.span().start,
            value,
            document: self,
        };
        let mut entries: Vec<_> = table.iter().map(entry).collect();
        entries.sort_by_key(|entry| entry.offset);
        entries
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a str,
    offset: usize,
    value: &'a Spanned<DeValue<'a>>,
    document: &'a Document<'a>,
}

impl<'a> Entry<'a> {
    /// The file and the line.
    pub fn place(&self) -> String {
        place(self.document.path, self.document.text, self.offset)
    }

    pub fn wrong(&self, problem: impl std::fmt::Display) -> String {
        format!("{}: {problem}", self.place())
    }

    pub fn unknown(&self, known: &[&str]) -> String {
        self.wrong(format!(
            "unknown key '{}'; {}",
            self.key,
            suggest(self.key, known.iter().copied())
        ))
    }

    /// A string, a number or a boolean, as text.
    pub fn scalar(&self) -> Option<String> {
        scalar(self.value)
    }

    pub fn list(&self) -> Option<Vec<String>> {
        self.value.get_ref().as_array()?.iter().map(scalar).collect()
    }

    pub fn table(&self) -> Option<Vec<Entry<'a>>> {
        Some(self.document.entries_of(self.value.get_ref().as_table()?))
    }
}

fn scalar(value: &Spanned<DeValue>) -> Option<String> {
    match value.get_ref() {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(digits) => i64::from_str_radix(digits.as_str(), digits.radix())
            .ok()
            .map(|number| number.to_string()),
        DeValue::Float(number) => Some(number.as_str().into()),
        DeValue::Boolean(flag) => Some(flag.to_string()),
        _ => None,
    }
}
