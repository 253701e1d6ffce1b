//! Answers the threads that need counts which only a backend can read. `preload/relay.c` asks.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::socket_peercred;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

/// What a thread wants at the start or the stop of a region.
#[derive(Clone, Copy, Debug)]
pub struct Question {
    /// The group's position.
    pub group: usize,
    pub cpu: u32,
    /// Whether it also reads the counters that its CPU shares with others.
    pub shared: bool,
    pub is_start: bool,
}

pub(crate) struct Relay(OwnedFd);

impl Relay {
    /// Also gives the socket's abstract name, which the kernel chooses.
    pub fn open() -> io::Result<(Self, [u8; 8])> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
        net::listen(&socket, 4096)?;
        let (address, mut name) = (SocketAddrUnix::try_from(net::getsockname(&socket)?)?, [0; 8]);
        name.iter_mut()
            .zip(address.abstract_name().unwrap_or_default())
            .for_each(|(place, byte)| *place = *byte);
        Ok((Self(socket), name))
    }

    /// Serves until `end` is closed. Threads that ask later get no counts, and do not wait.
    pub fn serve(
        self,
        end: BorrowedFd,
        mut answer: impl FnMut(Question) -> Vec<u64>,
    ) -> io::Result<()> {
        let mut threads: Vec<OwnedFd> = Vec::new();
        loop {
            let mut polled =
                vec![PollFd::new(&end, PollFlags::IN), PollFd::new(&self.0, PollFlags::IN)];
            polled.extend(threads.iter().map(|thread| PollFd::new(thread, PollFlags::IN)));
            rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
            let ready: Vec<bool> = polled.iter().map(|entry| !entry.revents().is_empty()).collect();
            if ready[0] {
                return Ok(());
            }
            let mut asks = ready[2..].iter();
            threads.retain(|thread| {
                asks.next() == Some(&false) || reply(thread, &mut answer).is_some()
            });
            if ready[1] {
                // Any user can reach an abstract socket.
                let thread = net::accept_with(&self.0, SocketFlags::CLOEXEC)?;
                let is_own = socket_peercred(&thread)
                    .is_ok_and(|peer| peer.uid == rustix::process::geteuid());
                threads.extend(is_own.then_some(thread));
            }
        }
    }
}

fn reply(thread: &OwnedFd, answer: &mut impl FnMut(Question) -> Vec<u64>) -> Option<()> {
    let mut words = [[0; 4]; 4];
    let (16, _) = net::recv(thread, words.as_flattened_mut(), RecvFlags::DONTWAIT).ok()? else {
        return None;
    };
    let [group, cpu, shared, is_start] = words.map(u32::from_ne_bytes);
    let question =
        Question { group: group as usize, cpu, shared: shared != 0, is_start: is_start != 0 };
    let bytes: Vec<u8> = answer(question).iter().flat_map(|word| word.to_ne_bytes()).collect();
    net::send(thread, &bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL).ok().map(drop)
}
