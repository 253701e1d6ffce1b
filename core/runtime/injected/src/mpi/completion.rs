//! The waits and tests, in which requests end.
#![allow(unsafe_code)]

use super::arguments::{Arguments, Bytes, Invoke, succeeded};
use super::heap::{free, malloc};
use super::record::Record;
use super::requests;

/// The last argument is the status or statuses. A test's flag comes just before it.
#[derive(Clone, Copy)]
pub enum Completion {
    One { tests: bool },
    All { tests: bool },
    Any { tests: bool },
    Some { tests: bool },
}

/// For each request: its handle, which MPI overwrites, and room for a status.
const WORDS_EACH: usize = 4;
const ON_STACK: usize = 16;

/// After the call: whether it was a test that has found nothing.
fn is_idle(completion: Completion, call: &Arguments) -> bool {
    let at = match completion {
        Completion::Some { tests: true } => 2,
        Completion::One { tests: true }
        | Completion::All { tests: true }
        | Completion::Any { tests: true } => call.words.len().saturating_sub(2),
        _ => return false,
    };
    // SAFETY: MPI has written its flag or its count there.
    unsafe { (call.word(at) as *const i32).read() == 0 }
}

pub fn count(
    completion: Completion,
    arguments: Arguments,
    invoke: Invoke,
    record: Option<&Record>,
) -> (u64, Option<Bytes>) {
    let (array, count) = match completion {
        Completion::One { .. } => (arguments.word(0), 1),
        _ => (arguments.word(1), arguments.count(0) as usize),
    };
    if array == 0 || count == 0 || !requests::any_listed() {
        let result = invoke(arguments.words);
        record.inspect(|it| it.is_idle.set(succeeded(result) && is_idle(completion, &arguments)));
        return (result, Some(Bytes::default()));
    }
    let mut on_stack = [0; ON_STACK * WORDS_EACH];
    let room =
        if count <= ON_STACK { on_stack.as_mut_ptr() } else { malloc(count * WORDS_EACH * 8) };
    if room.is_null() {
        return (invoke(arguments.words), None);
    }
    // SAFETY: the room has `WORDS_EACH` words for each request, and came from `malloc` if it is large.
    unsafe {
        let counted =
            count_with(completion, arguments, (invoke, record), array, count as u64, room);
        if count > ON_STACK {
            free(room);
        }
        counted
    }
}

/// # Safety
/// `room` has [`WORDS_EACH`] words for each of the requests in `array`.
unsafe fn count_with(
    completion: Completion,
    call: Arguments,
    (invoke, record): (Invoke, Option<&Record>),
    array: u64,
    count: u64,
    room: *mut u64,
) -> (u64, Option<Bytes>) {
    let (library, serial) = (call.library, requests::serial());
    // SAFETY: the caller's promise, and MPI's that it fills in its results when it succeeds.
    unsafe {
        (0..count).for_each(|position| {
            room.add(position as usize).write(library.handle(array, position))
        });
        if let Some(statuses) = call.words.last_mut().filter(|last| **last == library.status_ignore)
        {
            *statuses = room.add(count as usize) as u64;
        }
        let result = invoke(call.words);
        let integer =
            |at: usize, position: u64| (call.word(at) as *const i32).add(position as usize).read();
        let finish = |position: i32, status: u64| {
            let status = call.last() + status * library.status_size;
            // An index may be MPI_UNDEFINED.
            let request = ((position as u64) < count).then(|| room.add(position as usize).read());
            let pending = request.and_then(|request| requests::finish(request, serial));
            pending.map(|it| it.end(library, Some(status), record)).unwrap_or_default()
        };
        if !succeeded(result) {
            // Those that MPI has freed must not be taken for the next with the same handle.
            let before = |position: &u64| room.add(*position as usize).read();
            let freed =
                (0..count).filter(|position| before(position) != library.handle(array, *position));
            freed.for_each(|position| _ = requests::remove(before(&position), serial));
            return (result, None);
        }
        let is_idle = is_idle(completion, &call);
        record.inspect(|record| record.is_idle.set(is_idle));
        let bytes = match completion {
            _ if is_idle => Bytes::default(),
            Completion::One { .. } | Completion::All { .. } => (0..count)
                .map(|position| finish(position as i32, position))
                .fold(Bytes::default(), Bytes::plus),
            Completion::Any { .. } => finish(integer(2, 0), 0),
            Completion::Some { .. } => {
                let done = 0..integer(2, 0).max(0) as u64;
                done.map(|number| finish(integer(3, number), number))
                    .fold(Bytes::default(), Bytes::plus)
            }
        };
        (result, Some(bytes))
    }
}
