//! Writes a timeline as gzipped JSON in the Trace Event Format, which Perfetto opens.

use std::fmt::Write as _;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

/// What a visit takes in the file, a little above what has been seen.
pub const BYTES_PER_VISIT: u64 = 16;
pub const SMALLEST_LIMIT: u64 = 256 << 10;

/// Text is compressed in pieces of about this size, so that the file's size is always known.
const PIECE: usize = 64 << 10;
const LONGEST_NAME: usize = 1000;
/// For a last piece that does not compress at all, and for the note that follows it.
const MARGIN: u64 = 2 * PIECE as u64;

struct Counted<W>(W, u64);

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|count| self.1 += *count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A name, ready for use in many events.
pub struct Name(String);

impl Name {
    pub fn new(name: &str) -> Self {
        Self(
            serde_json::Value::from(name.chars().take(LONGEST_NAME).collect::<String>())
                .to_string(),
        )
    }
}

/// A process's number, and a thread's. Perfetto takes 0 for the kernel's idle thread.
#[derive(Clone, Copy)]
pub struct Track {
    pub process: u32,
    pub thread: u32,
}

/// Times are in nanoseconds. Events for which there is no room are left out.
pub struct Trace<W: Write> {
    out: GzEncoder<Counted<W>>,
    piece: String,
    limit: u64,
    /// Whether any event has been left out.
    pub is_cut: bool,
}

struct Microseconds(u64);

impl std::fmt::Display for Microseconds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

impl<W: Write> Trace<W> {
    /// The file stays within `limit` bytes, which is at least [`SMALLEST_LIMIT`].
    pub fn new(out: W, limit: u64) -> Self {
        let piece = r#"{"displayTimeUnit":"ns","traceEvents":["#.into();
        Self {
            out: GzEncoder::new(Counted(out, 0), Compression::new(3)),
            piece,
            limit,
            is_cut: false,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.out.get_ref().1
    }

    fn event(&mut self, fields: std::fmt::Arguments) -> io::Result<()> {
        if self.bytes() + MARGIN > self.limit {
            self.is_cut = true;
            return Ok(());
        }
        let _ = write!(self.piece, "\n{{{fields}}},");
        if self.piece.len() >= PIECE {
            self.out.write_all(self.piece.as_bytes()).and_then(|()| self.out.flush())?;
            self.piece.clear();
        }
        Ok(())
    }

    pub fn name_process(&mut self, process: u32, Name(name): &Name) -> io::Result<()> {
        self.event(format_args!(r#""ph":"M","name":"process_name","pid":{process},"tid":{process},"args":{{"name":{name}}}"#))
    }

    pub fn name_thread(
        &mut self,
        Track { process, thread }: Track,
        Name(name): &Name,
    ) -> io::Result<()> {
        self.event(format_args!(r#""ph":"M","name":"thread_name","pid":{process},"tid":{thread},"args":{{"name":{name}}}"#))
    }

    pub fn visit(
        &mut self,
        Track { process, thread }: Track,
        Name(name): &Name,
        start: u64,
        end: u64,
    ) -> io::Result<()> {
        let (time, length) = (Microseconds(start), Microseconds(end.saturating_sub(start)));
        self.event(format_args!(
            r#""ph":"X","pid":{process},"tid":{thread},"name":{name},"ts":{time},"dur":{length}"#
        ))
    }

    /// One end of the arrow `id`. It is fastened to the visit that is under way at `time`.
    pub fn arrow(
        &mut self,
        Track { process, thread }: Track,
        id: u64,
        time: u64,
        is_start: bool,
    ) -> io::Result<()> {
        let (time, end) = (Microseconds(time), if is_start { r#""s""# } else { r#""f","bp":"e""# });
        // JSON's readers keep 53 bits of a number.
        let id = id >> 12;
        self.event(format_args!(
            r#""ph":{end},"pid":{process},"tid":{thread},"cat":"mpi","name":"message","id":{id},"ts":{time}"#
        ))
    }

    /// It holds until the next one.
    pub fn value(
        &mut self,
        process: u32,
        Name(name): &Name,
        time: u64,
        value: f64,
    ) -> io::Result<()> {
        if !value.is_finite() {
            return Ok(());
        }
        let time = Microseconds(time);
        self.event(format_args!(r#""ph":"C","pid":{process},"tid":{process},"name":{name},"ts":{time},"args":{{"value":{value:e}}}"#))
    }

    /// The note is shown at the start of the timeline.
    pub fn finish(mut self, Name(note): &Name) -> io::Result<W> {
        let _ = write!(
            self.piece,
            "\n{{\"ph\":\"i\",\"s\":\"g\",\"pid\":1,\"tid\":1,\"ts\":0,\"name\":{note}}}\n]}}\n"
        );
        self.out.write_all(self.piece.as_bytes())?;
        Ok(self.out.finish()?.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(12))]

        #[test]
        fn a_trace_is_valid_and_within_its_limit(name in "\\PC*\"\\\\\n", visits in 0..30_000u64) {
            let mut trace = Trace::new(Vec::new(), SMALLEST_LIMIT);
            for visit in 0..visits {
                let time = visit.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
                trace.visit(Track { process: 1, thread: 1 }, &Name::new(&name), time, time + time % 1009).unwrap();
            }
            let is_cut = trace.is_cut;
            let file = trace.finish(&Name::new("note")).unwrap();
            prop_assert!(file.len() as u64 <= SMALLEST_LIMIT);
            let json: serde_json::Value = serde_json::from_reader(io::BufReader::new(flate2::read::GzDecoder::new(&file[..]))).unwrap();
            let events = json["traceEvents"].as_array().unwrap();
            prop_assert_eq!(events.iter().filter(|event| event["name"] == *name).count() as u64 == visits, !is_cut);
        }
    }
}
