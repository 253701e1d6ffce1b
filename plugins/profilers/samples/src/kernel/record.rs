//! The kernel's records, as the attributes in this folder's `mod.rs` shape them.

use perf_event_open_sys::bindings as sys;

use perfrig_symbols::unwind::SAMPLED_REGISTERS;

use crate::record::{Mode, Record, Sample};

pub const SAMPLE_FIELDS: u64 = (sys::PERF_SAMPLE_TID
    | sys::PERF_SAMPLE_TIME
    | sys::PERF_SAMPLE_PERIOD
    | sys::PERF_SAMPLE_REGS_USER
    | sys::PERF_SAMPLE_STACK_USER) as u64;

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn short(&mut self) -> Option<u16> {
        self.bytes(2)?.try_into().ok().map(u16::from_ne_bytes)
    }

    fn int(&mut self) -> Option<u32> {
        self.bytes(4)?.try_into().ok().map(u32::from_ne_bytes)
    }

    fn word(&mut self) -> Option<u64> {
        self.bytes(8)?.try_into().ok().map(u64::from_ne_bytes)
    }
}

/// That of the whole record, from its first word.
pub fn length(header: &[u8]) -> Option<usize> {
    Some(usize::from(Fields(header.get(6..)?).short()?).max(8))
}

/// Of a record in two parts. No word is split between them.
pub fn time([first, second]: [&[u8]; 2]) -> u64 {
    let is_sample = Fields(first).int() == Some(sys::PERF_RECORD_SAMPLE);
    let at = if is_sample { 16 } else { (first.len() + second.len()).saturating_sub(8) };
    let rest = at.checked_sub(first.len()).map_or(first.get(at..), |at| second.get(at..));
    rest.and_then(|bytes| Fields(bytes).word()).unwrap_or(0)
}

impl<'a> Record<'a> {
    /// `None` for what is of no interest.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut it = Fields(bytes);
        let (kind, flags, _length) = (it.int()?, u32::from(it.short()?), it.short()?);
        Some(match kind {
            sys::PERF_RECORD_SAMPLE => Self::Sample(Sample::parse(it, flags)?),
            sys::PERF_RECORD_MMAP2 => {
                let (pid, _thread, start) = (it.int()?, it.int()?, it.word()?);
                let (range, offset) = (start..start.checked_add(it.word()?)?, it.word()?);
                let (_device, inode, _generation_and_rights) =
                    (it.word()?, it.word()?, it.bytes(16)?);
                let path = it.0.split(|byte| *byte == 0).next()?;
                Self::Mapped { pid, range, offset, inode, path, time: time([bytes, &[]]) }
            }
            sys::PERF_RECORD_COMM if flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0 => {
                let (pid, _thread) = (it.int()?, it.int()?);
                Self::Exec {
                    pid,
                    name: it.0.split(|byte| *byte == 0).next()?,
                    time: time([bytes, &[]]),
                }
            }
            sys::PERF_RECORD_FORK => {
                let (pid, parent, thread, _creator) = (it.int()?, it.int()?, it.int()?, it.int()?);
                Self::Started { pid, thread, parent, time: it.word()? }
            }
            sys::PERF_RECORD_EXIT => {
                let (pid, _parent, thread, _creator) = (it.int()?, it.int()?, it.int()?, it.int()?);
                Self::Ended { pid, thread, time: it.word()? }
            }
            sys::PERF_RECORD_LOST => Self::Lost,
            sys::PERF_RECORD_THROTTLE => Self::Throttled,
            _ => return None,
        })
    }
}

impl<'a> Sample<'a> {
    fn parse(mut fields: Fields<'a>, flags: u32) -> Option<Self> {
        let (pid, thread, time, period, abi) =
            (fields.int()?, fields.int()?, fields.word()?, fields.word()?, fields.word()?);
        let count = if abi == 0 { 0 } else { SAMPLED_REGISTERS.count_ones() as usize };
        let (registers, room) = (fields.bytes(8 * count)?, fields.word()? as usize);
        let stack = match fields.bytes(room)? {
            room if room.is_empty() || abi != u64::from(sys::PERF_SAMPLE_REGS_ABI_64) => &[],
            room => room.get(..fields.word()? as usize)?,
        };
        let is_user = flags & sys::PERF_RECORD_MISC_CPUMODE_MASK == sys::PERF_RECORD_MISC_USER;
        let mode = if is_user { Mode::User } else { Mode::Kernel };
        Some(Self { pid, thread, time, period, mode, registers, stack, python: None })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_sample_is_read_whole_or_not_at_all(room in 1..40u64, used in 0..40u64, cut in 0..700usize, wrap in 1..8usize) {
            let header = u64::from(sys::PERF_RECORD_SAMPLE) | u64::from(sys::PERF_RECORD_MISC_USER) << 32;
            let mut words = vec![header, 7 | 8 << 32, 1234, 2_000_000, 2];
            words.extend((0..SAMPLED_REGISTERS.count_ones()).map(u64::from));
            words.extend([8 * room].into_iter().chain(0..room).chain([8 * used]));
            let bytes: Vec<u8> = words.into_iter().flat_map(u64::to_ne_bytes).collect();
            prop_assert_eq!(time(bytes.split_at(8 * wrap).into()), 1234);
            let seen = match Record::parse(&bytes[..cut.min(bytes.len())]) {
                Some(Record::Sample(sample)) => Some((sample.pid, sample.thread, sample.mode, sample.stack.len() as u64)),
                _ => None,
            };
            prop_assert_eq!(seen, (cut >= bytes.len() && used <= room).then_some((7, 8, Mode::User, 8 * used)));
        }
    }
}
