//! The program's memory, in which any pointer may be stale.

/// Fills the bytes from an address on, and gives how many there were.
pub type Memory<'a> = &'a dyn Fn(u64, &mut [u8]) -> usize;

const PIECE: usize = 1024;
/// Enough for the part of any one structure that is needed.
pub const FIELDS: usize = 320;
/// Memory is mapped in multiples of this.
const PAGE: u64 = 4096;

pub fn word(memory: Memory, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    (memory(address, &mut bytes) == 8).then(|| u64::from_ne_bytes(bytes))
}

/// A copy of some memory, since each read is a system call.
pub struct Piece {
    start: u64,
    length: usize,
    bytes: [u8; PIECE],
}

impl Piece {
    pub const EMPTY: Self = Self { start: 0, length: 0, bytes: [0; PIECE] };

    fn fill(&mut self, memory: Memory, start: u64, length: usize) {
        self.start = start;
        self.length = self.bytes.get_mut(..length).map_or(0, |bytes| memory(start, bytes));
    }

    /// Copies the structure at `address`.
    pub fn read(&mut self, memory: Memory, address: u64) {
        self.fill(memory, address, FIELDS);
    }

    /// The same, unless it has its first `size` bytes. It takes what lies below too, as callers do.
    pub fn read_downward(&mut self, memory: Memory, address: u64, size: u64) {
        if address < self.start || self.at::<1>(address, size).is_none() {
            let below = (address % PAGE).min((PIECE - FIELDS) as u64);
            self.fill(memory, address - below, below as usize + FIELDS);
        }
    }

    pub fn at<const N: usize>(&self, address: u64, offset: u64) -> Option<[u8; N]> {
        let place = address.checked_add(offset)?.checked_sub(self.start)?;
        self.bytes.get(usize::try_from(place).ok()?..self.length)?.first_chunk().copied()
    }

    pub fn word(&self, address: u64, offset: u64) -> Option<u64> {
        self.at(address, offset).map(u64::from_ne_bytes)
    }

    /// The bytes from `start` on, which it reads as they are needed. They end early if that fails.
    pub fn bytes<'a>(
        &'a mut self,
        memory: Memory<'a>,
        start: u64,
        length: u64,
    ) -> impl Iterator<Item = u8> + 'a {
        (0..length).map_while(move |offset| {
            let found = self.at(start, offset).or_else(|| {
                self.fill(memory, start.checked_add(offset)?, PIECE);
                self.at(start, offset)
            });
            found.map(|[byte]| byte)
        })
    }
}
