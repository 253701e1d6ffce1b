//! The statistics of the SMB client, in `/proc/fs/cifs/Stats`.

use std::collections::BTreeMap;
use std::io;

use perfrig_machine::{KernelFile, Tally};
use perfrig_sdk::Context;

use crate::statistics::{Io, Statistics};

struct Cifs(KernelFile);

pub fn find(context: &mut Context) -> Option<Box<dyn Statistics>> {
    let mut stats = KernelFile::new(context.path("/proc/fs/cifs/Stats"));
    let has_shares = !parse(&stats.text().ok()?)?.is_empty();
    has_shares.then(|| Box::new(Cifs(stats)) as _)
}

impl Statistics for Cifs {
    fn read(&mut self, _thorough: bool, tally: &mut Tally<4>) -> io::Result<()> {
        let text = self.0.text()?;
        let strange = || io::Error::other("/proc/fs/cifs/Stats has no counts of bytes");
        parse(&text).ok_or_else(strange)?.into_iter().for_each(|(name, io)| tally.update(name, io));
        Ok(())
    }
}

/// By share. `None` if one has no bytes, as with SMB 2 on old kernels.
pub fn parse(stats: &str) -> Option<BTreeMap<&str, Io>> {
    let mut connections: Vec<(&str, [Option<u64>; 4])> = Vec::new();
    for line in stats.lines() {
        if let Some((_, share)) = line.split_once(") \\\\") {
            connections.push((share.trim_end_matches("\tDISCONNECTED ").trim(), [None; 4]));
        } else if let Some((_, [reads, read, writes, written])) = connections.last_mut() {
            let number = |word: &str| word.parse().ok();
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                // With more words, the line says that the counts are switched off.
                ["Bytes", "read:", received, "Bytes", "written:", sent] => {
                    (*read, *written) = (number(received), number(sent));
                }
                ["Reads:", count, "Bytes:", bytes] => {
                    (*reads, *read) = (number(count), number(bytes))
                }
                ["Writes:", count, "Bytes:", bytes] => {
                    (*writes, *written) = (number(count), number(bytes));
                }
                ["Reads:", count, ..] => *reads = number(count),
                ["Writes:", count, ..] => *writes = number(count),
                _ => {}
            }
        }
    }
    // Each user of a share may have a connection of their own.
    let mut shares = BTreeMap::<&str, Io>::new();
    for (share, counts) in connections {
        for (sum, count) in shares.entry(share).or_default().iter_mut().zip(counts) {
            *sum = sum.saturating_add(count?);
        }
    }
    Some(shares)
}
