//! Model-specific registers, and who may touch which.
//!
//! A request passes through these modules in turn:
//!
//! | Module | Decides |
//! |---|---|
//! | `server`, `admission`, `peer`, `cpuset` | Who the client is, whether it is served, and which CPUs are its own |
//! | `protocol` | Whether the request is well formed. It names counters, never registers |
//! | `allocator` | Whether the client may have each counter |
//! | `meter` | What is written to take a counter and to give it back, and what it has counted |
//! | `allow_list` | Whether each access is on the allow-list that `models` has for this processor |
//! | `devices` | Nothing: it reads and writes `/dev/cpu/N/msr` |

mod admission;
mod allocator;
mod allow_list;
mod client;
mod cpuset;
mod devices;
mod fault;
mod log;
mod meter;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
mod model;
#[cfg(target_arch = "x86_64")]
mod models;
mod peer;
pub mod protocol;
mod server;

pub use admission::Admission;
pub use allocator::{Allocator, Policy, SharedAccess};
pub use allow_list::Registers;
pub use client::{Client, SOCKET};
pub use devices::{Devices, obstacle};
pub use fault::{Fault, Refusal};
pub use model::{Chip, Model, Vendor};
pub use server::{Server, listen};
