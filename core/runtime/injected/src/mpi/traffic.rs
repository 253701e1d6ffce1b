//! What a call moves, and between whom: the bytes of its send buffer, and those that arrive in its
//! receive buffer. Arguments are looked at only after MPI has accepted them.
#![allow(unsafe_code)]

use super::arguments::{Arguments, Bytes, Invoke, succeeded};
use super::collectives::{self, Collective};
use super::communicators;
use super::completion::{self, Completion};
use super::pending::{Action, Pending};
use super::record::Record;
use super::requests;
use crate::process;
use crate::site_layout::{Event, event_kind, operation};

/// The numbers are positions among the arguments. A count is followed by its type.
#[derive(Clone, Copy)]
pub enum Traffic {
    None,
    /// It moves bytes that are not counted.
    Unknown,
    Init,
    Finalize,
    Abort,
    /// The last argument gets a communicator, or has one that is freed.
    Create,
    Destroy,
    /// These five have the count, the type, the peer, the tag and the communicator from 1 on.
    Send,
    SendStart,
    SendLater,
    ReceiveStart,
    ReceiveLater,
    /// The status is the last argument.
    Receive,
    /// With the position of the communicator.
    SendReceive(usize),
    /// A read from a file, or the receive of a message that a probe has matched.
    Read,
    /// Each has its flag at 3 if it `tests`.
    Probe {
        tests: bool,
    },
    MatchingProbe {
        tests: bool,
    },
    /// With a message in place of a peer.
    MatchedReceiveStart,
    Start,
    StartAll,
    Free,
    Complete(Completion),
    Collective(Collective),
    /// With the position of the count.
    Write(usize),
    ReadStart,
    /// With the position of the target's rank.
    Put(usize),
    Get,
}

impl Traffic {
    pub fn moves_nothing(self) -> bool {
        use Traffic::*;
        matches!(
            self,
            None | Init | Finalize | Create | Destroy | Probe { .. } | MatchingProbe { .. }
        ) || matches!(self, Collective(collectives::Collective::Barrier))
    }
}

/// Makes the call. Gives its result, and the bytes unless they are not known.
#[inline(always)]
pub fn count(
    traffic: Traffic,
    arguments: Arguments,
    invoke: Invoke,
    record: Option<&Record>,
) -> (u64, Option<Bytes>) {
    use Traffic::{Destroy, Free, MatchingProbe, Read, Receive, SendReceive};
    let library = arguments.library;
    let mut own_status = [0u64; 4];
    let mut freed = None;
    match (traffic, &mut *arguments.words) {
        (Traffic::Complete(completion), _) => {
            return completion::count(completion, arguments, invoke, record);
        }
        (Receive | SendReceive(_) | Read | MatchingProbe { .. }, [.., status])
            if *status == library.status_ignore =>
        {
            *status = own_status.as_mut_ptr() as u64;
        }
        (Free | Destroy, [handle]) if *handle != 0 => {
            // SAFETY: the argument points to a handle.
            freed = Some(unsafe { library.handle(*handle, 0) })
        }
        _ => {}
    }
    // Afterwards, another thread may have a new one with the same handle.
    freed.filter(|_| matches!(traffic, Destroy)).inspect(|it| communicators::forget(library, *it));
    let before = requests::serial();
    let result = invoke(arguments.words);
    let has_received = matches!(traffic, Receive | SendReceive(_)) && library.is_truncation(result);
    if !succeeded(result) && !has_received {
        return (result, Some(Bytes::default()));
    }
    if let (Free, Some(request)) = (traffic, freed) {
        requests::remove(request, before).inspect(|it| _ = it.end(library, None, record));
    }
    (result, moved(traffic, &arguments, record))
}

/// `peer` and `communicator` are positions.
#[inline(always)]
fn send(call: &Arguments, [peer, communicator]: [usize; 2], record: Option<&Record>) -> u64 {
    let bytes = call.bytes_to(peer);
    if let Some(record) = record.filter(|_| !call.is_nobody(peer)) {
        record.log(event_kind::SEND, record.send(call.address(peer, communicator), bytes));
    }
    bytes
}

/// `communicator` is a position.
#[inline(always)]
fn receive(call: &Arguments, communicator: usize, record: Option<&Record>) -> u64 {
    let received = call.library.bytes_in_status(call.last());
    let sender = call.library.sender(call.last(), call.word(communicator));
    if let Some((record, sender)) = record.zip(sender) {
        record.log(event_kind::RECEIVE, record.receive(sender).map(|it| Event { received, ..it }));
    }
    received
}

/// For the request that the call has made. Gives the bytes that it sends now.
#[inline(always)]
fn expect(call: &Arguments, mut pending: Pending, record: Option<&Record>) -> Option<Bytes> {
    let sent = if pending.is_persistent { 0 } else { pending.start(record) };
    if pending.is_worth_keeping() {
        requests::add(call.new_handle(), pending)?;
    }
    Some(Bytes::sent(sent))
}

fn collective(collective: Collective, call: &Arguments, record: Option<&Record>) -> Bytes {
    let (bytes, (operation, at)) = (collectives::moved(collective, call), collective.facts());
    let Some(record) = record else { return bytes };
    let root = if collective.has_root() { call.word(at.wrapping_sub(1)) as u32 } else { u32::MAX };
    let event = record.collective(operation, call.word(at), root, bytes);
    if call.words.len() > at + 1 {
        let mut pending = Pending::new(Action::Collective, Default::default(), false);
        pending.event = event;
        expect(call, pending, Some(record));
    } else {
        record.log(event_kind::COLLECTIVE, event);
    }
    bytes
}

fn start_or_end(is_start: bool, call: &Arguments, record: &Record) {
    let (library, world) = (call.library, call.library.world());
    // MPI answers no questions once it has ended.
    if record.mark(is_start).is_some()
        && (is_start || communicators::known(library, world).is_some())
    {
        let operation = if is_start { operation::INIT } else { operation::FINALIZE };
        let event = record.collective(operation, world, u32::MAX, Bytes::default());
        record.log(event_kind::COLLECTIVE, event);
    }
}

#[inline(always)]
fn moved(traffic: Traffic, call: &Arguments, record: Option<&Record>) -> Option<Bytes> {
    let library = call.library;
    let request = |action, is_persistent| {
        expect(call, Pending::new(action, call.address(3, 5), is_persistent), record)
    };
    let started = |array, count| {
        // SAFETY: MPI has accepted that many requests.
        let requests = (0..count).map(|position| unsafe { library.handle(array, position) });
        Bytes::sent(requests.filter_map(|it| requests::restart(it, |it| it.start(record))).sum())
    };
    // SAFETY: MPI has written its flag there.
    let has_found = |tests: bool| !tests || unsafe { (call.word(3) as *const i32).read() != 0 };
    let idle = || record.map(|record| record.is_idle.set(true));
    match traffic {
        Traffic::Init => {
            library.note_threading();
            if let Some(process) = process::this() {
                process.mpi_rank.set(library.rank(library.world()) as u32);
                process.mpi_size.set(library.size(library.world()) as u32);
            }
            record.inspect(|record| start_or_end(true, call, record));
        }
        Traffic::Finalize => _ = record.inspect(|record| start_or_end(false, call, record)),
        Traffic::Create => {
            _ = record.map(|it| communicators::add(library, call.new_handle(), it.local))
        }
        Traffic::Probe { tests } if !tests || !has_found(tests) => _ = idle(),
        Traffic::MatchingProbe { tests } if !has_found(tests) => _ = idle(),
        Traffic::MatchingProbe { .. } => _ = receive(call, 2, record),
        _ => {}
    }
    Some(match traffic {
        Traffic::Unknown => return None,
        Traffic::Send => Bytes::sent(send(call, [3, 5], record)),
        Traffic::Put(target) => Bytes::sent(call.bytes_to(target)),
        Traffic::Get => Bytes::received(call.bytes_to(3)),
        Traffic::Write(count) => Bytes::sent(call.bytes(count)),
        Traffic::Receive => Bytes::received(receive(call, 5, record)),
        Traffic::Read => Bytes::received(library.bytes_in_status(call.last())),
        Traffic::SendReceive(communicator) => Bytes {
            sent: send(call, [3, communicator], record),
            received: receive(call, communicator, record),
        },
        // Requests for nobody may all be the same one.
        Traffic::SendStart | Traffic::SendLater | Traffic::ReceiveStart | Traffic::ReceiveLater
            if call.is_nobody(3) =>
        {
            Bytes::default()
        }
        Traffic::SendStart => request(Action::Send(call.bytes(1)), false)?,
        Traffic::SendLater => request(Action::Send(call.bytes(1)), true)?,
        Traffic::ReceiveStart => request(Action::Receive, false)?,
        Traffic::ReceiveLater => request(Action::Receive, true)?,
        Traffic::MatchedReceiveStart => request(Action::MatchedReceive, false)?,
        // The wait would not know that these bytes are a file's.
        Traffic::ReadStart => Bytes::received(call.bytes(call.words.len().saturating_sub(3))),
        Traffic::Start => started(call.word(0), 1),
        Traffic::StartAll => started(call.word(1), call.count(0)),
        Traffic::Collective(which) => collective(which, call, record),
        _ => Bytes::default(),
    })
}
