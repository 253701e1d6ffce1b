//! `jit-PID.dump`, as Linux's `jitdump-specification.txt` describes it.
//!
//! The crate linux-perf-data has a reader too, but it trusts the length that a record claims.

use std::io::{BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use super::code::{Code, Event, Unreadable};
use super::names::describe;

const MAGIC: u32 = 0x4a69_5444;
const HEADER: usize = 40;
const RECORD_HEADER: u64 = 16;
/// A flag for times in the processor's ticks.
const HAS_OWN_CLOCK: u64 = 1;
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
/// The rest of a record is machine code, or more lines than are worth their memory.
const LONGEST_READ: u64 = 1 << 20;
/// V8 and LLVM add this to the addresses of lines, because `perf inject` puts a header before the code.
const ELF_HEADER: u64 = 0x40;

type Row = (u64, Arc<str>, u32);

/// Follows a file that grows.
#[derive(Default)]
pub struct DumpReader {
    /// 0 until the header is there.
    offset: u64,
    has_times: bool,
    /// Lines come before their function, whose address they have.
    lines: Option<(u64, Vec<Row>)>,
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn int(&mut self) -> Option<u32> {
        self.0.split_off(..4)?.try_into().ok().map(u32::from_ne_bytes)
    }

    fn word(&mut self) -> Option<u64> {
        self.0.split_off(..8)?.try_into().ok().map(u64::from_ne_bytes)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.0.iter().position(|byte| *byte == 0)?;
        self.0.split_off(..=length).map(|text| &text[..length])
    }
}

/// `None` if any of it is unsound. Node 18 and 20 write stray bytes for some files' names.
fn parse_lines(mut fields: Fields) -> Option<(u64, Vec<Row>)> {
    let (start, count, mut rows) = (fields.word()?, fields.word()?, Vec::<Row>::new());
    for _ in 0..count {
        let (offset, line, _column) =
            (fields.word()?.checked_sub(start)?, fields.int()?, fields.int()?);
        let before = rows.last().map(|row| row.1.clone());
        let file = match fields.text()? {
            b"\xff" => before?,
            name => {
                let name =
                    str::from_utf8(name).ok().filter(|name| !name.contains(char::is_control))?;
                let name = name.strip_prefix("file://").unwrap_or(name);
                before.filter(|before| **before == *name).unwrap_or_else(|| name.into())
            }
        };
        rows.push((offset, file, line));
    }
    rows.sort_by_key(|row| row.0);
    Some((start, rows))
}

/// None of them, if it is open whether their addresses are shifted.
fn without_shift(mut rows: Vec<Row>, name: &str, size: u64) -> Vec<Row> {
    let Some((first, last)) = rows.first().zip(rows.last()) else { return rows };
    let shift = match (first.0, last.0) {
        (..ELF_HEADER, _) => 0,
        (first, last) if first == ELF_HEADER || last > size => ELF_HEADER,
        // Only V8's names tell a line.
        _ if describe(name).function.line.is_some() => ELF_HEADER,
        _ => return Vec::new(),
    };
    rows.iter_mut().for_each(|row| row.0 -= shift);
    rows
}

impl DumpReader {
    fn begin(&mut self, mut header: Fields) -> Option<()> {
        let (magic, _version, size) = (header.int()?, header.int()?, header.int()?);
        let (_machine_and_padding, _pid, _time) = (header.word()?, header.int()?, header.word()?);
        (self.offset, self.has_times) = (size.into(), header.word()? & HAS_OWN_CLOCK == 0);
        (magic == MAGIC && size as usize >= HEADER).then_some(())
    }

    fn parse(&mut self, kind: u32, time: u64, mut fields: Fields) -> Option<Event> {
        let time = self.has_times.then_some(time);
        if kind == DEBUG_INFO {
            self.lines = parse_lines(fields);
            return None;
        }
        let (_ids, _address, start) = (fields.word()?, fields.word()?, fields.word()?);
        if kind == MOVE {
            return Some(Event::Moved { from: start, to: fields.word()?, time });
        }
        let (size, _index, name) = (fields.word()?, fields.word()?, fields.text()?);
        let rows = self.lines.take().filter(|(address, _)| *address == start).unwrap_or_default().1;
        let name = String::from_utf8_lossy(name).into_owned();
        let lines = without_shift(rows, &name, size);
        Some(Event::Loaded { start, code: Code { name, size, lines }, time })
    }

    /// Gives what is new. A record without its end is left for the next call.
    pub fn read(
        &mut self,
        mut file: impl Read + Seek,
        mut take: impl FnMut(Event) -> Result<(), Unreadable>,
    ) -> Result<(), Unreadable> {
        let end = file.seek(SeekFrom::End(0))?;
        if end < self.offset {
            return Err(Unreadable);
        } else if end < HEADER as u64 {
            return Ok(());
        } else if self.offset == 0 {
            let mut header = [0; HEADER];
            file.rewind().and_then(|()| file.read_exact(&mut header))?;
            self.begin(Fields(&header)).ok_or(Unreadable)?;
        }
        file.seek(SeekFrom::Start(self.offset))?;
        let (mut file, mut body) = (BufReader::new(file), Vec::new());
        while self.offset + RECORD_HEADER <= end {
            let mut header = [0; RECORD_HEADER as usize];
            file.read_exact(&mut header)?;
            let mut fields = Fields(&header);
            let ((kind, size), time) =
                fields.int().zip(fields.int()).zip(fields.word()).ok_or(Unreadable)?;
            let length = u64::from(size).checked_sub(RECORD_HEADER).ok_or(Unreadable)?;
            if self.offset + u64::from(size) > end {
                break;
            }
            let is_wanted = [LOAD, MOVE, DEBUG_INFO].contains(&kind);
            body.resize(if is_wanted { length.min(LONGEST_READ) as usize } else { 0 }, 0);
            file.read_exact(&mut body)?;
            file.seek_relative(length as i64 - body.len() as i64)?;
            self.offset += u64::from(size);
            self.parse(kind, time, Fields(&body)).map_or(Ok(()), &mut take)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn words(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_ne_bytes()).collect()
    }

    fn header(flags: u64) -> Vec<u8> {
        let ints = [MAGIC, 1, 40, 62, 0, 7].into_iter().flat_map(u32::to_ne_bytes);
        ints.chain(words(&[5, flags])).collect()
    }

    fn record(kind: u32, time: u64, body: &[u8]) -> Vec<u8> {
        let ints = [kind, 16 + body.len() as u32].map(u32::to_ne_bytes).concat();
        [&ints, &words(&[time]), body].concat()
    }

    /// Each function has two lines, and is followed by a record of no interest and by its move.
    fn made(functions: &[(u32, u64, String, bool)], flags: u64) -> (Vec<u8>, Vec<Event>) {
        let (mut bytes, mut events) = (header(flags), Vec::new());
        for (time, (start, size, name, is_shifted)) in (9..).zip(functions) {
            let (start, shift) = (u64::from(*start), if *is_shifted { 0x40 } else { 0 });
            let row = |offset, line: u32, file: &[u8]| {
                [&words(&[start + shift + offset]), &line.to_ne_bytes()[..], &[0; 4], file].concat()
            };
            let rows = [words(&[start, 2]), row(0, 3, b"a b.jl\0"), row(4, 5, b"\xff\0")];
            bytes.extend(record(DEBUG_INFO, time, &rows.concat()));
            let (fixed, code) = (words(&[7, start, start, *size, time]), vec![1; *size as usize]);
            bytes.extend(record(LOAD, time, &[&fixed, name.as_bytes(), &[0], &code].concat()));
            bytes.extend(record(4, time, &[2; 48]));
            bytes.extend(record(MOVE, time, &words(&[7, start + 1, start, start + 1, *size, 0])));
            let lines = vec![(0, "a b.jl".into(), 3), (4, "a b.jl".into(), 5)];
            let (code, time) =
                (Code { name: name.clone(), size: *size, lines }, (flags == 0).then_some(time));
            events.push(Event::Loaded { start, code, time });
            events.push(Event::Moved { from: start, to: start + 1, time });
        }
        (bytes, events)
    }

    fn read(reader: &mut DumpReader, bytes: &[u8]) -> Result<Vec<Event>, Unreadable> {
        let mut events = Vec::new();
        let take = |event| {
            events.push(event);
            Ok(())
        };
        reader.read(Cursor::new(bytes), take).map(|()| events)
    }

    fn functions() -> impl Strategy<Value = Vec<(u32, u64, String, bool)>> {
        prop::collection::vec((any::<u32>(), 5..99u64, "[ -~]{1,9}", any::<bool>()), 0..4)
    }

    #[test]
    fn lines_that_may_or_may_not_be_shifted_are_kept_only_for_v8() {
        let rows = |name| without_shift(vec![(87, "/w.js".into(), 2)], name, 200);
        assert_eq!((rows("JS:*f /w.js:2:1")[0].0, rows("f").len()), (23, 0));
    }

    #[test]
    fn other_files_and_records_shorter_than_their_header_are_refused() {
        for bytes in [vec![1; 64], [header(0), vec![0; 16]].concat()] {
            assert_eq!(read(&mut DumpReader::default(), &bytes), Err(Unreadable));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_growing_file_gives_each_record_once_and_whole(functions in functions(), flags in 0..2u64, step in 1..200usize) {
            let ((bytes, expected), mut reader) = (made(&functions, flags), DumpReader::default());
            let ends = (0..bytes.len()).step_by(step).chain([bytes.len()]);
            let events = ends.flat_map(|end| read(&mut reader, &bytes[..end]).unwrap());
            prop_assert_eq!(Vec::from_iter(events), expected);
        }

        #[test]
        fn a_damaged_file_gives_no_more_than_fits_into_it(functions in functions(), changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..9)) {
            let mut bytes = made(&functions, 0).0;
            changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
            let events = read(&mut DumpReader::default(), &bytes).unwrap_or_default();
            prop_assert!(events.len() <= bytes.len() / 48);
            for event in events {
                if let Event::Loaded { code, .. } = event {
                    prop_assert!(code.name.len() < 3 * bytes.len() && code.at(4).1.line != Some(0));
                }
            }
        }
    }
}
