//! What several checks need to know of a Python program's places.

use perfrig_sdk::account::{Activity, Entry, Place, PythonPart};

/// A library that starts threads of its own: a part of its file's name, its name, and the
/// variable that limits those threads.
const THREADED: [(&str, &str, &str); 10] = [
    ("openblas", "OpenBLAS", "OPENBLAS_NUM_THREADS"),
    ("libmkl", "MKL", "MKL_NUM_THREADS"),
    ("libblis", "BLIS", "BLIS_NUM_THREADS"),
    ("libarmpl", "Arm's BLAS", "OMP_NUM_THREADS"),
    ("libessl", "ESSL", "OMP_NUM_THREADS"),
    ("libsci_", "LibSci", "OMP_NUM_THREADS"),
    ("libtorch", "PyTorch", "OMP_NUM_THREADS"),
    ("libgomp", "OpenMP", "OMP_NUM_THREADS"),
    ("libiomp", "OpenMP", "OMP_NUM_THREADS"),
    ("libomp", "OpenMP", "OMP_NUM_THREADS"),
];

/// The name and the variable of the library that runs there, if it has threads of its own.
pub fn threaded_library(place: &Place) -> Option<(&'static str, &'static str)> {
    let known = THREADED.iter().find(|(part, ..)| place.library.contains(part));
    known.map(|(_, name, variable)| (*name, *variable))
}

pub fn is_python(place: &Place) -> bool {
    place.python.is_some()
}

pub fn is_import(place: &Place) -> bool {
    place.python == Some(PythonPart::Imports)
}

pub fn is_interpreted(place: &Place) -> bool {
    place.python == Some(PythonPart::Interpreted)
}

/// Whether it is in a thread that a library has started, which runs no Python code.
pub fn is_library_thread(place: &Place) -> bool {
    !place.library.is_empty() && place.is_installed && !place.file.ends_with(".py")
}

/// Whether it is how a library goes about its work, which a script has no say in: a BLAS's threads
/// wait for work and for each other, and each new array has its page faults.
pub fn is_up_to_library(Entry { activity, place, .. }: &Entry) -> bool {
    use Activity::*;
    match activity {
        Paging => !place.library.is_empty(),
        Computing | SystemCall | Lock | SpinLock | Condition | Barrier | Sleep => {
            threaded_library(place).is_some()
        }
        _ => false,
    }
}

pub fn is_gil_wait(entry: &Entry) -> bool {
    entry.activity == Activity::Lock && entry.object == Entry::GIL
}
