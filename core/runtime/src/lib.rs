//! All that gets into a measured program. `docs/architecture.md` describes the parts:
//!
//! - [`instrument`] changes a compiler's command so that the program calls hooks.
//! - The hooks load the [`RUNTIME`], which keeps call trees in memory of this [`layout`].
//! - It also counts the calls of MPI and OpenMP, with or without hooks, in the [`site_layout`].
//! - [`preload`] has the libraries for markers, pinning and timers.

#[path = "../injected/src/clock.rs"]
pub mod clock;
mod instrument;
#[path = "../injected/src/layout.rs"]
pub mod layout;
mod memory_file;
pub mod preload;
#[path = "../injected/src/site_layout.rs"]
pub mod site_layout;

pub use instrument::{Additions, FILTER_SECTION, InstrumentError, Instrumented, instrument};
pub use memory_file::{MemoryFile, path_of};

pub static RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.so"));

#[cfg(test)]
mod tests {
    use object::Object;

    #[test]
    fn the_rust_code_inside_a_program_has_no_way_to_panic() {
        // A copy is aligned.
        for library in [super::RUNTIME, super::preload::timers::LIBRARY].map(Vec::from) {
            let imports = object::File::parse(&library[..]).unwrap().imports().unwrap();
            let imports = |name: &[u8]| imports.iter().any(|import| import.name() == name);
            assert!(imports(b"syscall") && !imports(b"abort"));
        }
    }
}
