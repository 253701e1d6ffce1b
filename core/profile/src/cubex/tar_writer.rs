//! Writes a tar whose members' sizes are known only once they are written.

use std::io::{BufWriter, Result, Seek, SeekFrom, Write};
use std::time::SystemTime;

use super::TAR_BLOCK;

const BLOCK: usize = TAR_BLOCK as usize;
/// What eleven octal digits hold.
const LARGEST_PLAIN_SIZE: u64 = (1 << 33) - 1;

pub(super) struct TarWriter<W: Write> {
    pub out: BufWriter<W>,
    modified: u64,
}

/// A member whose content is being written to `out`.
pub(super) struct OpenMember {
    name: String,
    header_at: u64,
    content_at: u64,
}

impl<W: Write + Seek> TarWriter<W> {
    pub fn new(out: W) -> Self {
        let modified = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
        Self { out: BufWriter::with_capacity(256 << 10, out), modified }
    }

    /// Leaves room for the header, and for an extended one if the member may need that.
    pub fn begin(&mut self, name: String, size_at_most: u64) -> Result<OpenMember> {
        let header_at = self.out.stream_position()?;
        let room = if size_at_most > LARGEST_PLAIN_SIZE { 3 * BLOCK } else { BLOCK };
        self.out.write_all(&vec![0; room])?;
        Ok(OpenMember { name, header_at, content_at: header_at + room as u64 })
    }

    pub fn end(&mut self, member: OpenMember) -> Result<()> {
        let mut size = self.out.stream_position()? - member.content_at;
        // CubeLib skips a block too many after a member that fills its last block. Indexes and
        // rows of 8-byte values never do, and XML can take a newline.
        if size.is_multiple_of(TAR_BLOCK) {
            self.out.write_all(b"\n")?;
            size += 1;
        }
        let padded = size.next_multiple_of(TAR_BLOCK);
        self.out.write_all(&[0; BLOCK][..(padded - size) as usize])?;
        self.out.seek(SeekFrom::Start(member.header_at))?;
        let extended = member.content_at - member.header_at > TAR_BLOCK;
        if !extended && size > LARGEST_PLAIN_SIZE {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        if extended {
            let mut record = pax_size_record(size).into_bytes();
            let name = format!("PaxHeader/{}", member.name);
            self.out.write_all(&header(&name, b'x', record.len() as u64, self.modified))?;
            record.resize(BLOCK, 0);
            self.out.write_all(&record)?;
        }
        let plain_size = if size > LARGEST_PLAIN_SIZE { 0 } else { size };
        self.out.write_all(&header(&member.name, b'0', plain_size, self.modified))?;
        self.out.seek(SeekFrom::Start(member.content_at + padded)).map(drop)
    }

    pub fn finish(mut self) -> Result<W> {
        self.out.write_all(&[0; 2 * BLOCK])?;
        self.out.into_inner().map_err(|error| error.into_error())
    }
}

/// A record starts with its own length, which here always has two digits.
fn pax_size_record(size: u64) -> String {
    let rest = format!(" size={size}\n");
    format!("{}{rest}", rest.len() + 2)
}

fn header(name: &str, kind: u8, size: u64, modified: u64) -> [u8; BLOCK] {
    let mut block = [0; BLOCK];
    let mut put = |at: usize, text: &[u8]| block[at..at + text.len()].copy_from_slice(text);
    put(0, name.as_bytes());
    put(100, b"0000644\x000000000\x000000000\0");
    put(124, format!("{size:011o}\0{:011o}\0        ", modified & LARGEST_PLAIN_SIZE).as_bytes());
    put(156, &[kind]);
    put(257, b"ustar\x0000");
    let checksum: u32 = block.iter().copied().map(u32::from).sum();
    block[148..155].copy_from_slice(format!("{checksum:06o}\0").as_bytes());
    block
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_over_8_gib_gets_its_size_from_an_extended_header() {
        const SIZE: u64 = (9 << 30) + 10;
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut tar = TarWriter::new(file.as_file());
        for (name, size) in [("0.data", SIZE), ("1.data", 10)] {
            let member = tar.begin(name.into(), SIZE).unwrap();
            // This leaves a hole in the file.
            tar.out.seek(SeekFrom::Current(size as i64)).unwrap();
            tar.end(member).unwrap();
        }
        tar.finish().unwrap();

        let members = crate::cubex::tar_reader::members(file.as_file()).unwrap();
        assert_eq!(members.values().map(|member| member.size).collect::<Vec<_>>(), [SIZE, 10]);
        let listing =
            std::process::Command::new("tar").arg("tvf").arg(file.path()).output().unwrap();
        let listing = String::from_utf8(listing.stdout).unwrap();
        assert!(
            listing.contains(&format!(" {SIZE} ")) && listing.ends_with("1.data\n"),
            "{listing}"
        );
    }
}
