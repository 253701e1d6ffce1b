//! Puts a thread's Python frames among its native ones. `docs/python.md` says what users see.
//!
//! The frames must be read while the thread stands still. That is so in the handler of the
//! preloaded timer, while the thread is blocked, and while a follower has taken its CPU.

mod binary;
mod functions;
mod kernel;
mod process;
mod weave;

pub use self::binary::{PythonBinary, is_python_file};
pub use self::functions::{Function, Functions, PythonFrame, Role};
pub use self::kernel::ask_for_short_turns;
pub use self::process::PythonProcess;
pub use self::weave::{Native, Woven, weave};
