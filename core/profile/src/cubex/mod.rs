//! The `.cubex` file: a tar of `anchor.xml`, and an index and a data member for each metric.

mod anchor_writer;
mod spelling;
mod tar_writer;
mod writer;

pub use writer::{Cell, WriteError, Writer};

const ANCHOR: &str = "anchor.xml";
const INDEX_MAGIC: &[u8] = b"CUBEX.INDEX";
const DATA_MAGIC: &[u8] = b"CUBEX.DATA";
const SPARSE_INDEX: u8 = 1;
const TAR_BLOCK: u64 = 512;
