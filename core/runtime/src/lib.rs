//! Call-path profiles. `docs/architecture.md` describes the parts:
//!
//! - [`instrument`] changes a compiler's command so that the program calls hooks.
//! - A [`Session`] lends such programs the runtime, and the memory for their call trees.
//! - [`RankProfile`] is what one session or one sampler gives, and [`merge`] makes a `.cubex` of many.

#[path = "../injected/src/clock.rs"]
mod clock;
mod collect;
mod instrument;
#[allow(dead_code, reason = "the links are only for the program")]
#[path = "../injected/src/layout.rs"]
mod layout;
mod memory;
mod memory_file;
mod merge;
mod modules;
pub mod preload;
mod rank;
mod session;
mod symbols;

pub use collect::{Ending, rescue};
pub use instrument::{InstrumentError, Instrumented, instrument};
pub use layout::MAX_COUNTERS;
pub use memory::ThreadEvent;
pub use memory_file::{MemoryFile, path_of};
pub use merge::{RankFile, has_samples, merge};
pub use modules::{Selection, Stamp};
pub use rank::{CallPath, Cell, Numbered, RankProfile, RankRegion, RankSamples, RankThread};
pub use session::{Guard, Options, Session, has_no_room_for_runtime};
pub use symbols::{Binary, Function, Outlined, instrumentation};
