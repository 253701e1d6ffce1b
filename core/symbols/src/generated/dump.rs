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
/// In place of a file's name.
const AS_BEFORE: &[u8] = b"\xff";
const URL: &str = "file://";

type Row = (u64, Arc<str>, u32);

/// Follows a file that grows.
#[derive(Default)]
pub struct DumpReader {
    /// 0 until the header is there.
    offset: u64,
    has_times: bool,
    /// The record with a function's lines, which comes before that function.
    lines: Vec<u8>,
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

fn file_name(bytes: &[u8]) -> Option<&str> {
    let name = str::from_utf8(bytes).ok().filter(|name| !name.contains(char::is_control))?;
    Some(name.strip_prefix(URL).unwrap_or(name))
}

/// `None` if any of it is unsound, or if it is not about the function at `start`.
fn parse_lines<'a>(
    mut fields: Fields<'a>,
    start: u64,
    mut next_file: impl FnMut(&mut Fields<'a>) -> Option<&'a str>,
) -> Option<Vec<Row>> {
    fields.word().filter(|address| *address == start)?;
    let mut rows = Vec::<Row>::new();
    for _ in 0..fields.word()? {
        let (offset, line, _column) =
            (fields.word()?.checked_sub(start)?, fields.int()?, fields.int()?);
        let (name, before) = (next_file(&mut fields)?, rows.last().map(|row| row.1.clone()));
        let file = before.filter(|before| **before == *name).unwrap_or_else(|| name.into());
        rows.push((offset, file, line));
    }
    rows.sort_by_key(|row| row.0);
    Some(rows)
}

fn plain_lines(record: &[u8], start: u64) -> Option<Vec<Row>> {
    let mut before = None;
    parse_lines(Fields(record), start, |fields| {
        let name = fields.text()?;
        before = if name == AS_BEFORE { before } else { file_name(name) };
        before
    })
}

/// In place of a script's name, Node 18 and 20 often write as many stray bytes, with zeros among
/// them. So a name ends only where the next row's address begins, and the first stray one with the
/// length of `own` is taken for that. `own` is the function's script, as its own record names it.
fn v8_lines(record: &[u8], start: u64, size: u64, own: &str, length: usize) -> Option<Vec<Row>> {
    let addresses = start..=start.saturating_add(size).saturating_add(ELF_HEADER);
    let (mut own_bytes, mut before) = (None, "");
    parse_lines(Fields(record), start, |fields| {
        let rest = fields.0;
        let is_row =
            |at: usize| Fields(&rest[at..]).word().is_some_and(|it| addresses.contains(&it));
        let end = (0..rest.len()).find(|at| rest[*at] == 0 && is_row(at + 1));
        fields.0 = end.map_or(&[], |end| &rest[end + 1..]);
        // The last name is followed by padding, which hides where it ends.
        let is_own = own_bytes.is_some_and(|bytes| rest.starts_with(bytes));
        let name = match end {
            Some(end) => &rest[..end],
            None if is_own => return Some(own),
            None => Fields(rest).text()?,
        };
        before = match file_name(name) {
            Some(name) => name,
            None if name == AS_BEFORE => before,
            None if name.len() == length && name == *own_bytes.get_or_insert(name) => own,
            None => "",
        };
        Some(before)
    })
}

fn lines_of(record: &[u8], start: u64, size: u64, name: &str) -> Vec<Row> {
    // Only V8's names tell a line.
    let function = (!record.is_empty()).then(|| describe(name).function);
    let script = function.filter(|it| it.line.is_some()).map(|it| it.file);
    let rows = match &script {
        Some(own) => {
            let length = own.len() + if name.contains(URL) { URL.len() } else { 0 };
            v8_lines(record, start, size, own, length)
        }
        None => plain_lines(record, start),
    };
    without_shift(rows.unwrap_or_default(), script.is_some(), size)
}

/// None of them, if it is open whether their addresses are shifted.
fn without_shift(mut rows: Vec<Row>, is_v8: bool, size: u64) -> Vec<Row> {
    let Some((first, last)) = rows.first().zip(rows.last()) else { return rows };
    let shift = match (first.0, last.0) {
        (..ELF_HEADER, _) => 0,
        (first, last) if first == ELF_HEADER || last > size => ELF_HEADER,
        _ if is_v8 => ELF_HEADER,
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
            self.lines = fields.0.to_vec();
            return None;
        }
        let (_ids, _address, start) = (fields.word()?, fields.word()?, fields.word()?);
        if kind == MOVE {
            return Some(Event::Moved { from: start, to: fields.word()?, time });
        }
        let (size, _index, name) = (fields.word()?, fields.word()?, fields.text()?);
        let name = String::from_utf8_lossy(name).into_owned();
        let lines = lines_of(&std::mem::take(&mut self.lines), start, size, &name);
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

    const START: u64 = 0x7f56_8002_50c0;

    /// Each row has an offset, a line and a file.
    fn lines(rows: &[(u64, u32, &[u8])]) -> Vec<u8> {
        let mut body = words(&[START, rows.len() as u64]);
        for (offset, line, file) in rows {
            let address = words(&[START + offset]);
            body.extend([&address, &line.to_ne_bytes()[..], &[0; 4], file, &[0]].concat());
        }
        body.resize(body.len().next_multiple_of(8), 0);
        body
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
        let rows = |name| lines_of(&lines(&[(87, 2, b"/w.js")]), START, 200, name);
        assert_eq!((rows("JS:*f /w.js:2:1")[0].0, rows("f").len()), (23, 0));
    }

    #[test]
    fn stray_bytes_for_a_scripts_name_do_not_cost_its_lines() {
        // The first is as Node 20 wrote it. The others are inlined scripts', and one is as long.
        let own = b"\xe1\xa2\0\0\0\0\0\0z\x0c\xf9\x93\x1d&*\xf6s";
        let (as_long, shorter) = (b"\0\xa2\0\0\0\0\0\0z\x0c\xf9\x93\x1d&*\xf7s", b"A\0\0\x01");
        let names: [&[u8]; 7] = [own, AS_BEFORE, as_long, shorter, b"node:fs", own, own];
        let rows = Vec::from_iter((0..).zip(names).map(|(at, it)| (0x40 + 8 * at, at as u32, it)));
        for (script, file) in
            [("/home/abc/work.js", "/home/abc/work.js"), ("file:///a/work.js", "/a/work.js")]
        {
            let found = lines_of(&lines(&rows), START, 200, &format!("JS:*f {script}:2:15"));
            let files = [file, file, "", "", "node:fs", file, file];
            let expected = (0..).zip(files).map(|(at, it)| (8 * at, it.into(), at as u32));
            assert_eq!(found, Vec::<Row>::from_iter(expected));
        }
        assert_eq!(lines_of(&lines(&rows), START, 200, "julia_f_1"), []);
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
