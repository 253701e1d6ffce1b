//! The fuzz target's checks, on a fixed sample of damaged files.

#[path = "../../../../tests/fuzz/src/direct_reader.rs"]
mod exercise;

use perfrig_h5::{Error, Reader};
use proptest::prelude::*;
use proptest::sample::Index;

const FILE: &[u8] = include_bytes!("../../../../tests/data/slurm/real/root/2_1_n1.h5");

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn a_changed_byte_never_changes_a_row(place: Index, change in 1..=255u8) {
        let used: Vec<usize> = (0..FILE.len()).filter(|at| FILE[*at] != 0).collect();
        let (sound, mut bytes) = (exercise::read_all(FILE), FILE.to_vec());
        prop_assert_eq!(sound.len(), 4);
        bytes[*place.get(&used)] ^= change;
        // A table's length has no checksum, so it may end elsewhere within its last chunk.
        for rows in exercise::read_all(&bytes) {
            prop_assert!(sound.iter().any(|known| known.starts_with(&rows) || rows.starts_with(known)));
        }
    }

    #[test]
    fn a_cut_file_is_never_opened(length in 1..FILE.len()) {
        let is_cut = matches!(Reader::open(&FILE[..length]), Err(Error::Truncated { .. }));
        prop_assert!(is_cut);
    }
}

#[test]
fn a_group_that_holds_itself_is_refused() {
    let mut bytes = FILE.to_vec();
    let symbols = bytes.windows(4).position(|word| word == b"SNOD").unwrap();
    bytes.copy_within(64..72, symbols + 16);
    assert!(matches!(Reader::open(&bytes[..]), Err(Error::Damaged("an object is linked twice"))));
}
