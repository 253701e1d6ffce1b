//! The frames of one thread as bytes, which need nothing of the program any more.
//!
//! An item has four numbers of 32 bits. A call's are its line, its function's first line, and the
//! places of its name and its file. A text follows the first item that uses it.

/// About 250 calls of different functions fit.
pub const LARGEST_STACK: usize = 16 << 10;

const ITEM: usize = 16;
const ENTRY: u32 = u32::MAX;
const CUT: u32 = u32::MAX - 1;
pub const LAST_LINE: u32 = CUT - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    pub name: &'a str,
    pub file: &'a str,
    pub first_line: u32,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Call(Call<'a>),
    /// C has made the call before this item. From 3.11 on, that C function's frame holds the address.
    Entry(u64),
    /// The outer calls found no room.
    Cut,
}

/// The innermost item comes first. A thread that runs no Python code has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stack<'a>(pub &'a [u8]);

/// Where a text is among the bytes.
#[derive(Clone, Copy, Default)]
pub struct Text(u32);

impl Text {
    fn range(self) -> core::ops::Range<usize> {
        (self.0 >> 16) as usize..(self.0 & 0xffff) as usize
    }
}

impl<'a> Stack<'a> {
    /// Damaged bytes end it with [`Item::Cut`].
    pub fn items(self) -> impl Iterator<Item = Item<'a>> {
        let mut place = 0;
        core::iter::from_fn(move || {
            let rest = self.0.get(place..).filter(|rest| !rest.is_empty())?;
            let found = self.parse(rest).filter(|(item, _)| *item != Item::Cut);
            place = found.map_or(self.0.len(), |(_, end)| end.max(place + ITEM));
            Some(found.map_or(Item::Cut, |(item, _)| item))
        })
    }

    /// Also gives the end of the item's texts.
    fn parse(self, rest: &[u8]) -> Option<(Item<'a>, usize)> {
        let numbers: [[u8; 4]; 4] = *rest.as_chunks().0.first_chunk()?;
        let text = |place| str::from_utf8(self.0.get(Text(place).range())?).ok();
        Some(match numbers.map(u32::from_ne_bytes) {
            [CUT, ..] => (Item::Cut, 0),
            [ENTRY, _, high, low] => (Item::Entry(u64::from(high) << 32 | u64::from(low)), 0),
            [line, first_line, name, file] => {
                let call = Call { name: text(name)?, file: text(file)?, first_line, line };
                (Item::Call(call), Text(name).range().end.max(Text(file).range().end))
            }
        })
    }
}

/// Writes a stack. What finds no room is left out, and the stack is marked as cut.
pub struct Writer<'a> {
    bytes: &'a mut [u8],
    /// Where the next item goes, and the end of the texts that are to follow it.
    item: usize,
    end: usize,
}

impl<'a> Writer<'a> {
    pub fn new(bytes: &'a mut [u8; LARGEST_STACK]) -> Self {
        Self { bytes, item: 0, end: ITEM }
    }

    /// There is always room left for the mark.
    pub fn is_full(&self) -> bool {
        self.end + ITEM > self.bytes.len()
    }

    pub fn length(&self) -> usize {
        self.item
    }

    /// For the next call.
    pub fn text(&mut self, characters: impl Iterator<Item = char>) -> Text {
        let start = self.end;
        for character in characters {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                self.bytes.get_mut(self.end).into_iter().for_each(|place| *place = byte);
                self.end += 1;
            }
        }
        Text((start << 16 | self.end & 0xffff) as u32)
    }

    pub fn call(&mut self, line: u32, first_line: u32, [name, file]: [Text; 2]) {
        self.put([line, first_line, name.0, file.0]);
    }

    pub fn entry(&mut self, address: u64) {
        self.put([ENTRY, 0, (address >> 32) as u32, address as u32]);
    }

    fn put(&mut self, numbers: [u32; 4]) {
        if !self.is_full() {
            self.write(numbers);
            (self.item, self.end) = (self.end, self.end + ITEM);
        }
    }

    fn write(&mut self, numbers: [u32; 4]) {
        let bytes = numbers.into_iter().flat_map(u32::to_ne_bytes);
        self.bytes.iter_mut().skip(self.item).zip(bytes).for_each(|(place, byte)| *place = byte);
    }

    /// Gives the length.
    pub fn finish(mut self, is_cut: bool) -> usize {
        if is_cut || self.is_full() {
            self.write([CUT; 4]);
            self.item += ITEM;
        }
        self.item
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_stack_comes_back_whole_or_marked_as_cut(calls in prop::collection::vec((".{0,90}", 1..99u32, any::<Option<u64>>()), 0..200)) {
            let (mut bytes, mut expected) = ([0; LARGEST_STACK], Vec::new());
            let mut writer = Writer::new(&mut bytes);
            let mut file = None;
            for (name, line, entry) in &calls {
                let texts = [writer.text(name.chars()), *file.get_or_insert_with(|| writer.text("ä.py".chars()))];
                writer.call(*line, 7, texts);
                expected.push(Item::Call(Call { name, file: "ä.py", first_line: 7, line: *line }));
                entry.iter().for_each(|address| writer.entry(*address));
                expected.extend(entry.map(Item::Entry));
            }
            let length = writer.finish(false);
            let items: Vec<_> = Stack(&bytes[..length]).items().collect();
            match items.split_last() {
                Some((Item::Cut, kept)) => prop_assert!(expected.starts_with(kept) && length > LARGEST_STACK - 500),
                _ => prop_assert_eq!(items, expected),
            }
        }

        #[test]
        fn damaged_bytes_come_to_an_end(bytes in prop::collection::vec(prop_oneof![0..40u8, Just(0), Just(255)], 0..200)) {
            prop_assert!(Stack(&bytes).items().count() <= bytes.len().div_ceil(ITEM));
        }
    }
}
