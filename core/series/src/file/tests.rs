//! libhdf5 writes random files. Both readers must agree on them, and on the direct writer's copies.

use std::fs::File;
use std::path::Path;

use perfrig_h5::{MAX_DEPTH, Reader, Writer};
use proptest::prelude::*;

use super::{Body, Library, Object, Rows};
use crate::raw;
use crate::writer::packed_type;

/// Each column's name and whether it is an integer, the rows, and the rows in a chunk.
type Shape = (Vec<(String, bool)>, usize, usize);

fn shape() -> impl Strategy<Value = Shape> {
    let columns = prop::collection::btree_map("[A-Za-z0-9_ ]{1,18}", any::<bool>(), 1..14);
    // Chunks of more than 64 KiB have several stored blocks, and 65 chunks need a deeper index.
    let sizes =
        prop_oneof![(0..30usize, Just(10)), (0..400usize, 1..5usize), (0..2500usize, Just(1024))];
    (columns, sizes).prop_map(|(columns, (rows, chunk))| (Vec::from_iter(columns), rows, chunk))
}

fn write(path: &Path, tables: &[Shape], groups: usize, seed: u64) {
    let file = raw::open_file(path, raw::Mode::Create).unwrap();
    let node = file.create_group("node").unwrap();
    raw::write_text_attribute(&node, "Node Name", "node").unwrap();
    node.new_attr::<i32>().shape(1).create("CPUs").unwrap().write_raw(&[seed as i32]).unwrap();
    for number in 0..groups {
        node.create_group(&format!("group{number}")).unwrap();
    }
    for (number, (columns, rows, chunk)) in tables.iter().enumerate() {
        let kind = packed_type(columns.iter().map(|(name, integer)| (name.as_str(), *integer)));
        let builder = node.new_dataset_builder().empty_as(&kind).shape(0..).chunk(*chunk);
        let table = builder.deflate(0).create(&*format!("Tasks/{number}")).unwrap();
        let words: Vec<_> =
            (0..rows * columns.len()).map(|at| seed.wrapping_mul(at as u64 + 1)).collect();
        if *rows > 0 {
            raw::append_rows(&table, &words).unwrap();
        }
    }
}

/// All of each table, and a part of it.
fn rows((mut reader, root): (Rows, Object), seed: u64) -> (Object, Vec<u8>) {
    let (mut pending, mut bytes) = (vec![&root], Vec::new());
    while let Some(object) = pending.pop() {
        pending.extend(object.children());
        if let Body::Table { rows, .. } = object.body {
            let ends = [seed % (rows + 1), (seed >> 32) % (rows + 1)];
            for range in [0..rows, ends[0].min(ends[1])..ends[0].max(ends[1])] {
                reader.read(object.id, range, &mut bytes).unwrap();
            }
        }
    }
    (root, bytes)
}

fn direct(path: &Path) -> (Rows, Object) {
    let (reader, root) = Reader::open(File::open(path).unwrap()).unwrap();
    (Rows::Direct(reader), root)
}

fn library(path: &Path) -> (Rows, Object) {
    let (library, root) = Library::open(path).unwrap();
    (Rows::Library(library), root)
}

fn assert_all_agree(path: &Path, seed: u64) {
    let expected = rows(library(path), seed);
    assert!(rows(direct(path), seed) == expected, "{path:?}");

    let copy = tempfile::NamedTempFile::new().unwrap();
    let (mut reader, root) = Reader::open(File::open(path).unwrap()).unwrap();
    let mut writer = Writer::new(copy.as_file()).unwrap();
    let root = writer.copy(&mut reader, &root).unwrap();
    writer.finish(root).unwrap();
    assert!(rows(library(copy.path()), seed) == expected, "the copy of {path:?}");
    assert!(rows(direct(copy.path()), seed) == expected, "the copy of {path:?}");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]
    #[test]
    fn the_readers_agree_on_random_files(
        tables in prop::collection::vec(shape(), 1..5),
        groups in prop_oneof![4 => 0..20usize, 1 => 250..300usize],
        seed: u64,
    ) {
        let file = tempfile::NamedTempFile::new().unwrap();
        write(file.path(), &tables, groups, seed);
        assert_all_agree(file.path(), seed);
    }
}

#[test]
fn the_readers_agree_on_slurms_files() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data/slurm");
    let folders = ["real/root", "synthetic/root", "expected"];
    let files = folders
        .iter()
        .flat_map(|folder| data.join(folder).read_dir().unwrap())
        .map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension().unwrap() == "h5").collect();
    assert!(files.len() > 40);
    files.iter().for_each(|path| assert_all_agree(path, 0x1234_5678_9abc_def1));
}

#[test]
fn both_refuse_deep_groups_and_rows_that_were_never_written() {
    let (deep, sparse) =
        (tempfile::NamedTempFile::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let open = |file: &tempfile::NamedTempFile, mode| raw::open_file(file.path(), mode).unwrap();
    open(&deep, raw::Mode::Create).create_group(&"g/".repeat(MAX_DEPTH + 1)).unwrap();
    let opened = Reader::open(deep.reopen().unwrap());
    assert!(matches!(opened, Err(super::Error::TooLarge(MAX_DEPTH, _))));
    assert!(Library::open(deep.path()).is_err());

    write(sparse.path(), &[(vec![("A".into(), true)], 10, 10)], 0, 1);
    open(&sparse, raw::Mode::Change).dataset("node/Tasks/0").unwrap().resize(25).unwrap();
    for (mut reader, root) in [direct(sparse.path()), library(sparse.path())] {
        let table = &root.children()[0].children()[0].children()[0];
        assert!(reader.read(table.id, 0..25, &mut Vec::new()).is_err());
    }
}
