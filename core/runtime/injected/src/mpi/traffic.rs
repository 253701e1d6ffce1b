//! How many bytes a call moves: those of its send buffer, and those that arrive in its receive
//! buffer. Arguments are looked at only after MPI has accepted them.
#![allow(unsafe_code)]

use super::collectives::{self, Collective};
use super::completion::{self, Completion};
use super::library::Library;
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

#[derive(Clone, Copy, Default)]
pub struct Bytes {
    pub sent: u64,
    pub received: u64,
}

impl Bytes {
    pub fn sent(sent: u64) -> Self {
        Self { sent, received: 0 }
    }

    pub fn received(received: u64) -> Self {
        Self { sent: 0, received }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { sent: self.sent + other.sent, received: self.received + other.received }
    }
}

pub struct Arguments<'a> {
    pub library: &'static Library,
    pub words: &'a mut [u64],
    pub large: bool,
}

impl Arguments<'_> {
    pub fn word(&self, at: usize) -> u64 {
        self.words.get(at).copied().unwrap_or(0)
    }

    pub fn last(&self) -> u64 {
        self.words.last().copied().unwrap_or(0)
    }

    pub fn count(&self, at: usize) -> u64 {
        if self.large { self.word(at) } else { (self.word(at) as i32).max(0) as u64 }
    }

    /// Of the count at `at` and the type that follows it.
    pub fn bytes(&self, at: usize) -> u64 {
        self.library.bytes(self.count(at), self.word(at + 1))
    }

    fn is_nobody(&self, at: usize) -> bool {
        self.word(at) as i32 == self.library.proc_null
    }

    fn bytes_to(&self, peer: usize) -> u64 {
        if self.is_nobody(peer) { 0 } else { self.bytes(1) }
    }

    /// The request that a call has just made.
    fn new_request(&self) -> u64 {
        // SAFETY: MPI has written one there.
        unsafe { self.library.handle(self.last(), 0) }
    }
}

pub type Invoke<'a> = &'a dyn Fn(&[u64]) -> u64;

pub fn succeeded(result: u64) -> bool {
    result as i32 == 0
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

fn moved(traffic: Traffic, it: &Arguments) -> Option<Bytes> {
    let library = it.library;
    let expect = |pending| requests::add(it.new_request(), pending).map(|()| Bytes::default());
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
        Traffic::Send => Bytes::sent(it.bytes_to(3)),
        Traffic::Put(target) => Bytes::sent(it.bytes_to(target)),
        Traffic::Get => Bytes::received(it.bytes_to(3)),
        Traffic::Write(count) => Bytes::sent(it.bytes(count)),
        Traffic::Receive => Bytes::received(library.bytes_in_status(it.last())),
        Traffic::SendReceive => {
            Bytes { sent: it.bytes_to(3), received: library.bytes_in_status(it.last()) }
        }
        // Requests for nobody may all be the same one.
        Traffic::SendLater | Traffic::ReceiveStart | Traffic::ReceiveLater if it.is_nobody(3) => {
            Bytes::default()
        }
        Traffic::SendLater => expect(Pending::Sends(it.bytes(1)))?,
        Traffic::ReceiveStart | Traffic::MatchedReceiveStart => expect(Pending::Receive)?,
        Traffic::ReceiveLater => expect(Pending::Receives)?,
        // The wait would not know that these bytes are a file's.
        Traffic::ReadStart => Bytes::received(it.bytes(it.words.len().saturating_sub(3))),
        Traffic::Start => started(it.word(0), 1),
        Traffic::StartAll => started(it.word(1), it.count(0)),
        Traffic::Collective(collective) => collectives::moved(collective, it),
        Traffic::None | Traffic::Abort | Traffic::Free | Traffic::Complete(_) => Bytes::default(),
    })
}
