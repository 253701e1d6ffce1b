//! `perf-PID.map`, with a line `START SIZE NAME` for each function.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use super::code::{Code, Event, Unreadable};

const LONGEST_LINE: u64 = 1 << 20;

/// Follows a file that grows.
#[derive(Default)]
pub struct MapReader {
    offset: u64,
    /// It ends at `offset`, unless the file has been written anew.
    last_line: Vec<u8>,
}

fn parse(line: &[u8]) -> Option<Event> {
    let line = String::from_utf8_lossy(line);
    let (start, rest) = line.trim().split_once([' ', '\t'])?;
    let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
    let number = |text: &str| u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok();
    let code = Code { name: name.trim_start().into(), size: number(size)?, lines: Vec::new() };
    Some(Event::Loaded { start: number(start)?, code, time: None })
}

impl MapReader {
    /// Gives what is new. A line without its end is left for the next call.
    pub fn read(
        &mut self,
        file: impl Read + Seek,
        mut take: impl FnMut(Event) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        let (mut file, mut line) = (BufReader::new(file), Vec::new());
        file.seek(SeekFrom::Start(self.offset - self.last_line.len() as u64))?;
        file.by_ref().take(self.last_line.len() as u64).read_to_end(&mut line)?;
        if line != self.last_line {
            *self = Self::default();
            file.rewind()?;
            take(Event::Restarted)?;
        }
        loop {
            line.clear();
            let length = file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") {
                return if length < LONGEST_LINE { Ok(()) } else { Err(Unreadable) };
            }
            parse(&line).map_or(Ok(()), &mut take)?;
            self.offset += length;
            std::mem::swap(&mut self.last_line, &mut line);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(reader: &mut MapReader, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        let take = |event| {
            events.push(event);
            Ok(())
        };
        reader.read(Cursor::new(bytes), take).unwrap();
        events
    }

    fn loaded(start: u64, size: u64, name: &str) -> Event {
        Event::Loaded { start, code: Code { name: name.into(), size, lines: vec![] }, time: None }
    }

    #[test]
    fn a_file_that_is_written_anew_is_read_anew() {
        let mut reader = MapReader::default();
        assert_eq!(read(&mut reader, b"10 8 old\nno entry\n20 8\n"), [loaded(16, 8, "old")]);
        assert_eq!(
            read(&mut reader, b"10 8 a longer name than before\n"),
            [Event::Restarted, loaded(16, 8, "a longer name than before")]
        );
        assert_eq!(read(&mut reader, b""), [Event::Restarted]);
    }

    #[test]
    fn a_line_without_end_is_not_kept_in_memory() {
        let endless = Cursor::new(vec![0; 2 << 20]);
        assert_eq!(MapReader::default().read(endless, |_| Ok(())), Err(Unreadable));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_growing_file_gives_each_entry_once_and_whole(
            entries in prop::collection::vec((any::<u64>(), any::<u64>(), "[!-~é]([ -~]{0,9}[!-~])?", any::<bool>()), 0..6),
            step in 1..40usize,
        ) {
            let line = |(start, size, name, is_java): &(u64, u64, String, bool)| match is_java {
                true => format!("{start:#018x} {size:#018x} {name}\n"),
                false => format!("{start:x} {size:x} {name}\n"),
            };
            let (text, mut reader) = (String::from_iter(entries.iter().map(line)), MapReader::default());
            let ends = (0..text.len()).step_by(step).chain([text.len()]);
            let events = Vec::from_iter(ends.flat_map(|end| read(&mut reader, &text.as_bytes()[..end])));
            prop_assert_eq!(events, Vec::from_iter(entries.iter().map(|it| loaded(it.0, it.1, &it.2))));
        }

        #[test]
        fn any_bytes_give_at_most_an_entry_for_each_line(bytes in prop::collection::vec(prop::sample::select(&b"0xf \t\n\xff\0"[..]), 0..99)) {
            let lines = bytes.iter().filter(|byte| **byte == b'\n').count();
            prop_assert!(read(&mut MapReader::default(), &bytes).len() <= lines);
        }
    }
}
