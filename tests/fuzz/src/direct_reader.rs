//! What must hold of the direct reader for any bytes at all.

use perfrig_h5::{Body, Reader};

/// Gives the rows of each table that can be read.
pub fn read_all(bytes: &[u8]) -> Vec<Vec<u8>> {
    let Ok((mut reader, root)) = Reader::open(bytes) else { return Vec::new() };
    let (mut pending, mut tables) = (vec![&root], Vec::new());
    while let Some(object) = pending.pop() {
        pending.extend(object.children());
        let Body::Table { members, rows } = &object.body else { continue };
        let (mut whole, mut half) = (Vec::new(), Vec::new());
        let read_half = reader.read_rows(object.id, rows / 2..*rows, &mut half);
        if reader.read_rows(object.id, 0..*rows, &mut whole).is_ok() {
            assert_eq!(whole.len(), *rows as usize * members.len() * 8);
            assert!(read_half.is_err() || whole.ends_with(&half), "a row depends on the range");
            tables.push(whole);
        }
    }
    assert!(tables.iter().map(Vec::len).sum::<usize>() <= bytes.len(), "rows from nowhere");
    tables
}
