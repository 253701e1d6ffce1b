//! A damaged file is an error, never a panic and never zeros.

use std::fs;
use std::ops::Range;

use perfrig_profile::*;
use proptest::prelude::*;
use proptest::sample::Index;

fn bytes_of(sample: &str) -> Vec<u8> {
    fs::read(crate::sample(sample).join(PROFILE_FILE)).unwrap()
}

fn open(bytes: &[u8]) -> Result<Profile, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), bytes).unwrap();
    Profile::open(file.path())
}

/// Everything that reads a profile. Returns the values as CSV.
fn read(bytes: &[u8]) -> Result<String, Error> {
    let profile = open(bytes)?;
    let mut csv = Vec::new();
    Dump::new(&profile, &[], Scope::Inclusive, false)?.write_csv(&mut csv)?;
    View::new(&profile, &ViewOptions::default())?.to_string();
    Score::new(&profile, None, 0)?.table(TableOptions::default()).to_string();
    filter_for_budget(&profile, 0.02, None)?;
    Ok(String::from_utf8(csv).unwrap())
}

fn find(bytes: &[u8], part: &str) -> usize {
    bytes.windows(part.len()).position(|window| window == part.as_bytes()).unwrap()
}

/// Where a member's content is. Its header is the 512 bytes before.
fn content(bytes: &[u8], name: &str) -> Range<usize> {
    let header = find(bytes, &format!("{name}\0"));
    let size = usize::from_str_radix(str::from_utf8(&bytes[header + 124..][..11]).unwrap(), 8);
    header + 512..header + 512 + size.unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(400))]

    #[test]
    fn a_cut_file_is_an_error_unless_only_padding_is_gone(
        length in any::<Index>(),
        at_a_block in any::<bool>(),
    ) {
        let whole = bytes_of("calls_filtered");
        let length = length.index(whole.len());
        let length = if at_a_block { length / 512 * 512 } else { length };
        if let Ok(csv) = read(&whole[..length]) {
            prop_assert!(length >= content(&whole, "anchor.xml").end);
            prop_assert_eq!(csv, read(&whole).unwrap());
        }
    }

    #[test]
    fn a_changed_header_is_an_error_or_changes_no_value(
        member in "[01]\\.(index|data)|anchor\\.xml",
        at in prop_oneof![0..12usize, 120..160usize, 255..265usize],
        byte in prop_oneof![b'0'..=b'9', any::<u8>()],
    ) {
        let mut bytes = bytes_of("calls_filtered");
        let (expected, header) = (read(&bytes).unwrap(), content(&bytes, &member).start - 512);
        bytes[header + at] = byte;
        prop_assert!(read(&bytes).is_err() || read(&bytes).unwrap() == expected);
    }

    #[test]
    fn changed_content_never_panics_and_an_error_says_what_is_wrong(
        sample in "calls_filtered|stencil_filtered_compressed",
        member in "[01]\\.(index|data)|anchor\\.xml",
        changes in prop::collection::vec(
            (any::<Index>(), prop_oneof![b'"'..=b'>', any::<u8>()]),
            1..3,
        ),
    ) {
        let mut bytes = bytes_of(&sample);
        let content = content(&bytes, &member);
        for (at, byte) in changes {
            bytes[content.start + at.index(content.len())] = byte;
        }
        if let Err(error) = read(&bytes) {
            prop_assert!(matches!(error, Error::Damaged { .. } | Error::Metric { .. }), "{error}");
        }
    }
}

fn changed(bytes: &[u8], at: usize, new: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at..at + new.len()].copy_from_slice(new);
    bytes
}

#[test]
fn each_inconsistency_is_named() {
    let bytes = bytes_of("calls_filtered");
    let (index, data) = (content(&bytes, "1.index"), content(&bytes, "1.data"));
    let fewer_rows = format!("{:011o}", data.len() - 8);
    for (at, new, problem) in [
        (index.start + 17, &[2][..], "unknown format 2"),
        (index.start + 18, &[1], "wrong length"),
        (index.start + 22, &[5], "ascending"),
        (index.end - 4, &[99], "not defined"),
        (data.start - 512 + 124, fewer_rows.as_bytes(), "its index calls for"),
        (data.start - 512, b"77.data", "belongs to no metric"),
        (data.start + 10, &f64::NAN.to_le_bytes(), "not a number"),
        (find(&bytes, r#"<cnode id="1""#), br#"<cnode id="0""#, "two call paths have the id 0"),
        (find(&bytes, r#"<region id="2""#), br#"<regioN id="2""#, "anchor.xml"),
        (find(&bytes, r#"<location Id="0""#), br#"<location Id="1""#, "gap"),
        (find(&bytes, "</cube>"), b"       ", "ends too early"),
    ] {
        let error = read(&changed(&bytes, at, new)).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
    let bytes = bytes_of("stencil_filtered_compressed");
    let error = read(&changed(&bytes, content(&bytes, "1.data").end - 2, b"xx")).unwrap_err();
    assert!(error.to_string().contains("cannot be uncompressed"), "{error}");
}

#[test]
fn oddities_of_real_files_change_nothing() {
    let bytes = bytes_of("calls_filtered");
    let (index, anchor) = (content(&bytes, "1.index"), content(&bytes, "anchor.xml").start - 512);
    let mut dense = changed(&bytes, index.start - 512 + 124, b"00000000022");
    dense[index.start + 17] = 3;
    let wrong_checksum = changed(&bytes, 148, b"000001");
    let empty_block = [&bytes[..anchor], &[0; 512], &bytes[anchor..]].concat();
    let latin_1 = changed(&bytes, find(&bytes, "calls.c"), b"c\xe4lls.c");
    for odd in [dense, wrong_checksum, empty_block, latin_1] {
        assert_eq!(read(&odd).unwrap(), read(&bytes).unwrap());
    }
    let anchor_first = [&bytes[anchor..bytes.len() - 1024], &bytes[..anchor]].concat();
    assert!(read(&[&anchor_first[..], &[0; 1024]].concat()).is_ok());
    assert!(read(&anchor_first[..anchor_first.len() - 2048]).is_err());
}

#[test]
fn compressed_rows_after_those_of_the_index_are_unused() {
    let bytes = bytes_of("stencil_filtered_compressed");
    let index = content(&bytes, "0.index");
    let rows = (index.len() - 22) / 4;
    let size = format!("{:011o}", index.len() - 4);
    let shorter = changed(&bytes, index.start - 512 + 124, size.as_bytes());
    let shorter = changed(&shorter, index.start + 18, &(rows as u32 - 1).to_le_bytes());
    let visits = |bytes: &[u8]| {
        let (profile, mut csv) = (open(bytes).unwrap(), Vec::new());
        let mut dump = Dump::new(&profile, &["visits".into()], Scope::Exclusive, true).unwrap();
        dump.write_csv(&mut csv).unwrap();
        String::from_utf8(csv).unwrap()
    };
    assert!(visits(&bytes).ends_with("\n17,3\n"));
    assert_eq!(visits(&shorter), visits(&bytes).replace("\n17,3\n", "\n17,0\n"));
}
