//! Phrases that several findings share.

use perfrig_sdk::account::{Activity, Cause, Place};
use perfrig_settings::format::{function_name, percent, shortened};

const LONGEST_NAME: usize = 120;
const LONGEST_FUNCTION: usize = 60;

pub fn name(text: &str) -> String {
    shortened(text, LONGEST_NAME)
}

/// Whether the user can change the code there.
pub fn is_own_code(place: &Place) -> bool {
    !place.is_installed && !place.function.is_empty()
}

/// As in `update (table.c:88)`, or `the program gzip`.
pub fn place(place: &Place) -> String {
    let mut short = place.clone();
    [short.function, short.inlined_in] =
        [&place.function, &place.inlined_in].map(|it| function_name(it, LONGEST_FUNCTION));
    match place.program.as_str() {
        _ if is_own_code(place) => short.to_string(),
        "" => "a place that is not known".into(),
        program => format!("the program {}", name(program)),
    }
}

/// The same place, to be named by its function also in a program that came with the system. Its
/// input often decides how such a program divides its work.
pub fn by_function(at: &Place) -> Place {
    let mut place = at.clone();
    place.is_installed &= at.function.is_empty();
    place
}

/// As [`place`], for that.
pub fn function(at: &Place) -> String {
    place(&by_function(at))
}

/// As in `in fsync, called from save (io.c:40)`.
pub fn in_call(at: &Place) -> String {
    match at.call.as_str() {
        "" => format!("in {}", place(at)),
        // A description, where the library's function has no name.
        call if call.starts_with("!$omp ") && !is_own_code(at) => "in OpenMP's library".into(),
        call if call.starts_with("!$omp ") => format!("in OpenMP's library, in {}", place(at)),
        call if !is_own_code(at) => format!("in {}, in {}", name(call), place(at)),
        call => format!("in {}, called from {}", name(call), place(at)),
    }
}

/// The same, with the caller, since a wait is often in a small function that many call.
pub fn in_call_and_caller(at: &Place) -> String {
    match is_own_code(at) && !at.caller.is_empty() {
        true => {
            format!("{}, which {} calls", in_call(at), function_name(&at.caller, LONGEST_FUNCTION))
        }
        false => in_call(at),
    }
}

/// As in `sleeping in usleep, called from save (io.c:40)`.
pub fn doing(cause: &Cause) -> String {
    match cause.activity {
        Activity::Unknown => in_call(&cause.place),
        activity => format!("{} {}", activity.in_words(), in_call(&cause.place)),
    }
}

/// A sentence on the most that saving this share of the run gains. It starts with `subject`.
pub fn gain(subject: &str, share: f64) -> String {
    match 1.0 / (1.0 - share) {
        _ if share > 0.97 => format!("{subject} can save nearly all of the run."),
        _ if share < 0.05 => format!("{subject} saves little of this run."),
        speed => format!(
            "{subject} can save at most {} of the run, which is {speed:.1} times faster.",
            percent(share)
        ),
    }
}
