//! The statistics of Lustre's client.

use std::io;
use std::path::PathBuf;

use perfrig_machine::{KernelFile, Tally, entries, read_line};
use perfrig_sdk::{Context, Error};

use crate::statistics::{Io, Statistics};

pub struct Lustre {
    /// Holds a directory for each mount.
    llite: PathBuf,
}

pub fn find(context: &mut Context) -> Option<Box<dyn Statistics>> {
    // Lustre 2.12 moved the statistics to debugfs, which is closed to ordinary users.
    for llite in ["/proc/fs/lustre/llite", "/sys/kernel/debug/lustre/llite", "/sys/fs/lustre/llite"]
    {
        let llite = context.path(llite);
        if entries(&llite).iter().any(|(_, mount)| read_line(mount.join("stats")).is_some()) {
            return Some(Box::new(Lustre { llite }));
        }
    }
    if !entries(context.path("/sys/fs/lustre/llite")).is_empty() {
        let why = Error::unavailable(
            "its statistics are under /sys/kernel/debug, which only root may enter",
            crate::mounts::DEBUGFS_REMEDY,
        );
        crate::mounts::leave_out("Lustre", &why, &mut context.remarks);
    }
    None
}

impl Statistics for Lustre {
    fn read(&mut self, _thorough: bool, tally: &mut Tally<4>) -> io::Result<()> {
        let read = |(name, mount): (String, PathBuf)| {
            let io = parse(&KernelFile::new(mount.join("stats")).keep_open(false).text()?);
            let strange =
                || io::Error::other(format!("cannot understand {}/stats", mount.display()));
            Ok((name, io.ok_or_else(strange)?))
        };
        let mounts: io::Result<Vec<_>> = entries(&self.llite).into_iter().map(read).collect();
        mounts?.into_iter().for_each(|(name, io)| tally.update(&name, io));
        Ok(())
    }
}

/// Reads lines of the form `read_bytes COUNT samples [bytes] MIN MAX SUM`. Lustre leaves one out
/// until there has been such an operation.
pub fn parse(stats: &str) -> Option<Io> {
    let operation = |name: &str| {
        let mut lines = stats.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let Some(words) = lines.find(|words| words.first() == Some(&name)) else {
            return Some([0, 0]);
        };
        match words.get(1)?.parse().ok()? {
            0 => Some([0, 0]),
            count => Some([count, words.get(6)?.parse().ok()?]),
        }
    };
    let ([reads, read], [writes, written]) = (operation("read_bytes")?, operation("write_bytes")?);
    (!stats.trim().is_empty()).then_some([reads, read, writes, written])
}
