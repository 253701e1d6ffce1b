//! The one model of a profile: costs, by call path and thread.
//!
//! ```
//! use perfrig_sdk::profile::{Frame, Metric, Profile, Resource};
//!
//! let mut profile = Profile::default();
//! let bytes = profile.metrics.number(&Metric::count("bytes_read", "Bytes read", "bytes"));
//! let main = profile.enter(None, &Frame::native("main"), Some(12));
//! let load = profile.enter(Some(main), &Frame::interpreted("load", "job.py"), Some(8));
//! let input = profile.with_resource(load, &Resource::new("file", "/data/input.h5"));
//! profile.thread(4711, 4711).add(input, bytes, 4096.0);
//! ```

#[doc(hidden)]
pub mod file;
mod model;
mod numbered;

pub use model::{CallPath, Combine, Cost, Details, Exact, Frame, FrameKind, Metric, Profile};
pub use model::{Resource, Samples, Thread, Visit};
pub use numbered::Numbered;
