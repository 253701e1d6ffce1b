use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Index;

/// Numbers things from 0, in the order in which they first turn up.
#[derive(Clone, Debug)]
pub struct Numbered<T> {
    list: Vec<T>,
    numbers: HashMap<T, u32>,
    /// How many of the list are in `numbers`. A list that is only read needs none there.
    indexed: usize,
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    /// The item's number. It is added if it is new.
    pub fn number(&mut self, item: &T) -> u32 {
        self.find(item).unwrap_or_else(|| {
            self.list.push(item.clone());
            self.list.len() as u32 - 1
        })
    }

    /// The item's number, if it has one.
    pub fn find(&mut self, item: &T) -> Option<u32> {
        for (number, known) in self.list.iter().enumerate().skip(self.indexed) {
            self.numbers.entry(known.clone()).or_insert(number as u32);
        }
        self.indexed = self.list.len();
        self.numbers.get(item).copied()
    }
}

impl<T> Numbered<T> {
    /// All items, in the order of their numbers.
    pub fn list(&self) -> &[T] {
        &self.list
    }

    /// Each item with its number.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u32, &T)> {
        self.list.iter().enumerate().map(|(number, item)| (number as u32, item))
    }
}

impl<T> From<Vec<T>> for Numbered<T> {
    fn from(list: Vec<T>) -> Self {
        Self { list, numbers: HashMap::new(), indexed: 0 }
    }
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T: PartialEq> PartialEq for Numbered<T> {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

impl<T> Index<u32> for Numbered<T> {
    type Output = T;

    fn index(&self, number: u32) -> &T {
        &self.list[number as usize]
    }
}
