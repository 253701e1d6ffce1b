//! A code object's table of lines, in its three formats.

/// The line of the instruction `offset` bytes into the code, by the `table` of Python 3.`minor`.
/// One that the compiler has added gets the line before it. `None` if the code is not that long.
pub fn line_at(
    minor: u8,
    table: impl Iterator<Item = u8>,
    first_line: u32,
    offset: u64,
) -> Option<u32> {
    let change = match minor {
        ..=9 => Some(by_starts(table, offset)),
        10 => by_lengths(table, offset),
        _ => by_entries(table, offset),
    };
    // A module begins at line 0.
    u32::try_from(change?.wrapping_add(first_line.into()).max(1)).ok()
}

fn pairs(mut table: impl Iterator<Item = u8>) -> impl Iterator<Item = (u64, i8)> {
    core::iter::from_fn(move || Some((table.next()?.into(), table.next()? as i8)))
}

/// Each pair has the bytes up to a change of the line, and that change.
fn by_starts(table: impl Iterator<Item = u8>, offset: u64) -> i64 {
    let mut start = 0;
    let passed = pairs(table).take_while(|(bytes, _)| {
        start += bytes;
        start <= offset
    });
    passed.map(|(_, change)| i64::from(change)).sum()
}

/// Each pair has a run of bytes, and the change of the line at its start.
fn by_lengths(table: impl Iterator<Item = u8>, offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    pairs(table).find_map(|(bytes, change)| {
        line += if change == i8::MIN { 0 } else { i64::from(change) };
        end += bytes;
        (offset < end).then_some(line)
    })
}

/// An entry's first byte alone has the highest bit. It gives the entry's form, and how many
/// instructions it covers.
fn by_entries(mut table: impl Iterator<Item = u8>, offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0i64);
    while end <= offset {
        let first = table.find(|byte| byte & 0x80 != 0)?;
        line = line.wrapping_add(match first >> 3 & 15 {
            form @ 10..=12 => i64::from(form - 10),
            13 | 14 => signed(&mut table)?,
            _ => 0,
        });
        end += 2 * (u64::from(first & 7) + 1);
    }
    Some(line)
}

/// Six bits at a time, the lowest first. The lowest of all is the sign.
fn signed(table: &mut impl Iterator<Item = u8>) -> Option<i64> {
    let mut value = 0;
    for shift in [0, 6, 12, 18, 24, 30] {
        let byte = table.next()?;
        value |= i64::from(byte & 63) << shift;
        if byte & 64 == 0 {
            return Some(if value & 1 == 0 { value >> 1 } else { -(value >> 1) });
        }
    }
    None
}
