//! Keeps waiting for other threads from being taken for the caller's own work.
#![allow(unsafe_code)]

use crate::wrapper::Wrapper;

/// Wraps a function in the region that `$text` names.
macro_rules! timed {
    ($name:literal, $arguments:tt, $text:expr) => {
        $crate::wrapper::wrap!($name, $arguments, |real, arguments| {
            static REGION: $crate::regions::Region = $crate::regions::Region::new($text);
            // SAFETY: the arguments are the caller's own.
            REGION.around(|| unsafe { real.call(arguments) })
        })
    };
}
pub(crate) use timed;

pub static WRAPPERS: [Wrapper; 2] = [
    timed!("pthread_join", [a b], "pthread,thread wait,pthread_join"),
    timed!("pthread_barrier_wait", [a], "pthread,barrier,pthread_barrier_wait"),
];
