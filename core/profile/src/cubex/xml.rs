//! Turns `anchor.xml` into the starts and ends of elements, without holding the document.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::spelling::{ESCAPES, without_escapes};

pub(super) struct Start<'a> {
    element: BytesStart<'a>,
    has_escapes: bool,
}

pub(super) trait Handler {
    fn start(&mut self, start: &Start) -> Result<(), String>;
    /// In place of `start`, for most `<cnode>`s.
    fn start_call_path(&mut self, id: u32, callee: u32) -> Result<(), String>;
    /// `text` is what came after the last tag.
    fn end(&mut self, tag: &str, text: &str) -> Result<(), String>;
}

impl Start<'_> {
    pub fn tag(&self) -> &str {
        self.element.name().into_inner()
    }

    /// Both `id` and `Id` occur, so case is ignored.
    pub fn attribute(&self, key: &str) -> Result<Option<Cow<'_, str>>, String> {
        for attribute in self.element.attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| error.to_string())?;
            if attribute.key.into_inner().eq_ignore_ascii_case(key) {
                if !attribute.value.bytes().any(|byte| b"&\\".contains(&byte)) {
                    return Ok(Some(attribute.value));
                }
                let value = unescape(&attribute.value).map_err(|error| error.to_string())?;
                let value = if self.has_escapes { without_escapes(&value) } else { value.into() };
                return Ok(Some(value.into()));
            }
        }
        Ok(None)
    }

    pub fn text(&self, key: &str) -> Result<String, String> {
        Ok(self.attribute(key)?.unwrap_or_default().into_owned())
    }

    pub fn number(&self, key: &str) -> Result<u32, String> {
        let number = self.attribute(key)?.and_then(|text| text.trim().parse().ok());
        number.ok_or_else(|| format!("a <{}> has no number as its {key}", self.tag()))
    }
}

pub(super) fn parse(source: impl Read, handler: &mut impl Handler) -> Result<(), String> {
    let source = Lossy { source: BufReader::new(source), chunk: Vec::new(), used: 0 };
    let mut reader = quick_xml::Reader::from_reader(source);
    let config = reader.config_mut();
    config.expand_empty_elements = true;
    // It does not see every tag, so `Document` pairs them.
    (config.check_end_names, config.allow_unmatched_ends) = (false, true);
    let mut document =
        Document { handler, open: Vec::new(), text: String::new(), has_escapes: false };
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        let outcome = match reader.read_event_into(&mut buffer) {
            Ok(Event::Eof) if document.open.is_empty() => return Ok(()),
            Ok(Event::Eof) => Err("it ends too early".into()),
            Ok(Event::End(end)) => (document.end(end.name().into_inner()))
                .and_then(|()| document.take_usual_call_paths(&mut reader.stream())),
            Ok(event) => document.take(event),
            Err(error) => Err(error.to_string()),
        };
        outcome.map_err(|problem| format!("{problem}, near byte {}", reader.buffer_position()))?;
    }
}

struct Document<'a, H> {
    handler: &'a mut H,
    open: Vec<Cow<'static, str>>,
    text: String,
    has_escapes: bool,
}

impl<H: Handler> Document<'_, H> {
    fn take(&mut self, event: Event) -> Result<(), String> {
        match event {
            Event::Start(element) => {
                let start = Start { element, has_escapes: self.has_escapes };
                self.has_escapes |= start.tag() == "attr" && start.text("key")? == ESCAPES.0;
                self.open.push(start.tag().to_owned().into());
                self.text.clear();
                self.handler.start(&start)?;
            }
            Event::Text(piece) => self.text += &piece,
            Event::CData(piece) => self.text += &piece,
            Event::GeneralRef(name) => {
                self.text +=
                    &unescape(&format!("&{};", &*name)).map_err(|error| error.to_string())?;
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, tag: &str) -> Result<(), String> {
        if self.open.pop().is_none_or(|opened| opened != tag) {
            return Err(format!("</{tag}> does not close the element that is open"));
        }
        if self.has_escapes && self.text.contains('\\') {
            self.text = without_escapes(&self.text);
        }
        self.handler.end(tag, &self.text).map(|()| self.text.clear())
    }

    /// Most of a large anchor is call paths in just this form. Taking them ahead of the general
    /// parser nearly halves the time of a score.
    fn take_usual_call_paths(&mut self, source: &mut impl BufRead) -> Result<(), String> {
        loop {
            let ahead = source.fill_buf().map_err(|error| error.to_string())?;
            let tag = ahead.trim_ascii_start();
            let rest = if let Some(rest) = tag.strip_prefix(b"</cnode>") {
                self.end("cnode").map(|()| rest)?
            } else if let Some((id, rest)) = number_after(b"<cnode id=\"", tag)
                && let Some((callee, rest)) = number_after(b"\" calleeId=\"", rest)
                && let Some(rest) = rest.strip_prefix(b"\">")
            {
                self.open.push("cnode".into());
                self.handler.start_call_path(id, callee).map(|()| rest)?
            } else {
                return Ok(());
            };
            let taken = ahead.len() - rest.len();
            source.consume(taken);
        }
    }
}

fn number_after<'a, const N: usize>(before: &[u8; N], text: &'a [u8]) -> Option<(u32, &'a [u8])> {
    let text = text.strip_prefix(before)?;
    let (digits, rest) = text.split_at(text.iter().position(|byte| !byte.is_ascii_digit())?);
    let number = || digits.iter().fold(0, |number, digit| 10 * number + u32::from(digit - b'0'));
    (1..=9).contains(&digits.len()).then(|| (number(), rest))
}

/// Replaces what is not UTF-8: Score-P writes file names in whatever encoding they have.
struct Lossy<R> {
    source: R,
    chunk: Vec<u8>,
    used: usize,
}

impl<R: BufRead> Read for Lossy<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|count| self.consume(*count))
    }
}

impl<R: BufRead> BufRead for Lossy<R> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.used == self.chunk.len() {
            self.read_chunk()?;
        }
        Ok(&self.chunk[self.used..])
    }

    fn consume(&mut self, count: usize) {
        self.used += count;
    }
}

impl<R: BufRead> Lossy<R> {
    #[cold]
    fn read_chunk(&mut self) -> io::Result<()> {
        self.chunk.clear();
        self.used = 0;
        self.source.by_ref().take(64 << 10).read_to_end(&mut self.chunk)?;
        // No character is cut in two there.
        self.source.read_until(b'>', &mut self.chunk)?;
        if str::from_utf8(&self.chunk).is_err() {
            self.chunk = String::from_utf8_lossy(&self.chunk).into_owned().into_bytes();
        }
        Ok(())
    }
}
