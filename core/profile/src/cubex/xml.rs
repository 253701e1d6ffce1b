//! Turns `anchor.xml` into the starts and ends of elements, without holding the document.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::spelling::{ESCAPES, without_escapes};

pub(super) struct Start<'a> {
    element: BytesStart<'a>,
    has_escapes: bool,
}

pub(super) trait Handler {
    fn start(&mut self, start: &Start) -> Result<(), String>;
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
                if !attribute.value.contains(['&', '\\']) {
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
    let source = Lossy { source: BufReader::new(source), chunk: Cursor::default() };
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(source));
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut text, mut has_escapes) = (Vec::new(), String::new(), false);
    loop {
        buffer.clear();
        let outcome = match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(element)) => {
                text.clear();
                let start = Start { element, has_escapes };
                if start.tag() == "attr" && start.text("key")? == ESCAPES.0 {
                    has_escapes = true;
                }
                handler.start(&start)
            }
            Ok(Event::End(end)) => {
                if has_escapes && text.contains('\\') {
                    text = without_escapes(&text);
                }
                handler.end(end.name().into_inner(), &text).map(|()| text.clear())
            }
            Ok(Event::Text(piece)) => {
                text += &piece;
                Ok(())
            }
            Ok(Event::CData(piece)) => {
                text += &piece;
                Ok(())
            }
            Ok(Event::GeneralRef(name)) => unescape(&format!("&{};", &*name))
                .map(|piece| text += &piece)
                .map_err(|error| error.to_string()),
            Ok(Event::Eof) => return Ok(()),
            Ok(_) => Ok(()),
            Err(error) => Err(error.to_string()),
        };
        outcome.map_err(|problem| format!("{problem}, near byte {}", reader.buffer_position()))?;
    }
}

/// Replaces what is not UTF-8: Score-P writes file names in whatever encoding they have.
struct Lossy<R> {
    source: R,
    chunk: Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Lossy<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.fill_buf()?.is_empty() {
            let mut bytes = Vec::new();
            self.source.by_ref().take(64 << 10).read_to_end(&mut bytes)?;
            // No character is cut in two there.
            self.source.read_until(b'>', &mut bytes)?;
            self.chunk = Cursor::new(String::from_utf8_lossy(&bytes).into_owned().into_bytes());
        }
        self.chunk.read(buffer)
    }
}
