//! The `.cubex` file: a tar of `anchor.xml`, and an index and a data member for each metric.

mod anchor_reader;
mod anchor_writer;
mod profile;
mod remapping;
mod row;
mod spelling;
mod stored;
mod tar_reader;
mod tar_writer;
mod tasks;
mod values;
mod writer;
mod xml;

pub use profile::{PROFILE_FILE, Profile};
pub use remapping::has_wait_states;
pub use row::{Row, Value};
pub(crate) use spelling::NODE_PREFIX;
pub use values::{Scope, Values};
pub use writer::{Cell, WriteError, Writer};

const ANCHOR: &str = "anchor.xml";
const INDEX_MAGIC: &[u8] = b"CUBEX.INDEX";
const DATA_MAGIC: &[u8] = b"CUBEX.DATA";
const COMPRESSED_DATA_MAGIC: &[u8] = b"ZCUBEX.DATA";
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const SPARSE_INDEX: u8 = 1;
const DENSE_INDEX: u8 = 3;
const TAR_BLOCK: u64 = 512;

/// The member in which perfrig keeps lines and inlined functions.
pub(crate) const PLACES: &str = "perfrig.places";
