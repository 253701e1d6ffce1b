//! How many bytes a call moves: those of its send buffer, and those that arrive in its receive
//! buffer. Arguments are looked at only after MPI has accepted them.
#![allow(unsafe_code)]

use super::arguments::{Arguments, Bytes, Invoke, succeeded};
use super::collectives::{self, Collective};
use super::completion::{self, Completion};
use super::requests::{self, Pending};
use crate::process;

/// The numbers are positions among the arguments. A count is followed by its type.
#[derive(Clone, Copy)]
pub enum Traffic {
    None,
    /// It moves bytes that are not counted.
    Unknown,
    Init,
    Abort,
    /// These four have the count, the type and the peer at 1, 2 and 3.
    Send,
    SendLater,
    ReceiveStart,
    ReceiveLater,
    /// The status is the last argument.
    Receive,
    SendReceive,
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

/// Makes the call. Gives its result, and the bytes unless they are not known.
pub fn count(traffic: Traffic, arguments: Arguments, invoke: Invoke) -> (u64, Option<Bytes>) {
    let library = arguments.library;
    let mut own_status = [0u64; 4];
    let mut freed = None;
    match (traffic, &mut *arguments.words) {
        (Traffic::Complete(completion), _) => {
            return completion::count(completion, arguments, invoke);
        }
        (Traffic::Receive | Traffic::SendReceive, [.., status])
            if *status == library.status_ignore =>
        {
            *status = own_status.as_mut_ptr() as u64;
        }
        (Traffic::Free, [request]) if *request != 0 => {
            // SAFETY: the argument points to a request.
            freed = Some(unsafe { library.handle(*request, 0) })
        }
        _ => {}
    }
    let before = requests::serial();
    let result = invoke(arguments.words);
    if !succeeded(result) {
        return (result, Some(Bytes::default()));
    }
    freed.inspect(|request| requests::remove(*request, before));
    (result, moved(traffic, &arguments))
}

fn moved(traffic: Traffic, call: &Arguments) -> Option<Bytes> {
    let library = call.library;
    let expect = |pending| requests::add(call.new_request(), pending).map(|()| Bytes::default());
    let started = |array, count| {
        // SAFETY: MPI has accepted that many requests.
        let requests = (0..count).map(|position| unsafe { library.handle(array, position) });
        Bytes::sent(requests.map(requests::bytes_on_start).sum())
    };
    Some(match traffic {
        Traffic::Unknown => return None,
        Traffic::Init => {
            let process = process::this()?;
            process.mpi_rank.set(library.rank(library.world()) as u32);
            process.mpi_size.set(library.size(library.world()) as u32);
            Bytes::default()
        }
        Traffic::Send => Bytes::sent(call.bytes_to(3)),
        Traffic::Put(target) => Bytes::sent(call.bytes_to(target)),
        Traffic::Get => Bytes::received(call.bytes_to(3)),
        Traffic::Write(count) => Bytes::sent(call.bytes(count)),
        Traffic::Receive => Bytes::received(library.bytes_in_status(call.last())),
        Traffic::SendReceive => {
            Bytes { sent: call.bytes_to(3), received: library.bytes_in_status(call.last()) }
        }
        // Requests for nobody may all be the same one.
        Traffic::SendLater | Traffic::ReceiveStart | Traffic::ReceiveLater if call.is_nobody(3) => {
            Bytes::default()
        }
        Traffic::SendLater => expect(Pending::Sends(call.bytes(1)))?,
        Traffic::ReceiveStart | Traffic::MatchedReceiveStart => expect(Pending::Receive)?,
        Traffic::ReceiveLater => expect(Pending::Receives)?,
        // The wait would not know that these bytes are a file's.
        Traffic::ReadStart => Bytes::received(call.bytes(call.words.len().saturating_sub(3))),
        Traffic::Start => started(call.word(0), 1),
        Traffic::StartAll => started(call.word(1), call.count(0)),
        Traffic::Collective(collective) => collectives::moved(collective, call),
        Traffic::None | Traffic::Abort | Traffic::Free | Traffic::Complete(_) => Bytes::default(),
    })
}
