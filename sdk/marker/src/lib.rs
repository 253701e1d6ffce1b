//! Marks regions of a program for perfrig's `run` and `counters -m`. Otherwise they do nothing.
//!
//! ```
//! let region = perfrig_marker::Region::enter(c"solve");
//! // The work to be counted.
//! drop(region);
//! ```
#![warn(missing_docs)]
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::sync::LazyLock;

/// The names and texts of the files for C, C++ and Fortran.
#[doc(hidden)]
pub const HEADERS: [(&str, &str); 3] = [
    ("perfrig-marker.h", include_str!("../include/perfrig-marker.h")),
    ("likwid-marker.h", include_str!("../include/likwid-marker.h")),
    ("perfrig_marker.f90", include_str!("../include/perfrig_marker.f90")),
];

type Named = unsafe extern "C" fn(*const c_char) -> c_int;

static START: LazyLock<Option<Named>> = LazyLock::new(|| find(c"likwid_markerStartRegion"));
static STOP: LazyLock<Option<Named>> = LazyLock::new(|| find(c"likwid_markerStopRegion"));

fn find(symbol: &CStr) -> Option<Named> {
    // SAFETY: both symbols have this signature, and null becomes `None`.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr());
        std::mem::transmute::<*mut c_void, Option<Named>>(address)
    }
}

fn call(function: Option<Named>, name: &CStr) {
    if let Some(function) = function {
        // SAFETY: it only reads the name, which is terminated.
        unsafe { function(name.as_ptr()) };
    }
}

/// Is counted, on the thread that entered it, until it is dropped.
#[must_use = "the region ends when this is dropped"]
pub struct Region<'a>(&'a CStr, PhantomData<*const ()>);

impl<'a> Region<'a> {
    /// Starts the region of this name.
    pub fn enter(name: &'a CStr) -> Self {
        // Looked up now, so that the search is not counted.
        LazyLock::force(&STOP);
        call(*START, name);
        Self(name, PhantomData)
    }
}

impl Drop for Region<'_> {
    fn drop(&mut self) {
        call(*STOP, self.0);
    }
}
