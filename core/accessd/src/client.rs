//! A connection to the daemon, or for root to a server in this process.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::protocol::{Greeting, MOST_BYTES, Request, Totals};
use crate::{Devices, Fault, Model, Policy, Refusal, Server, SharedAccess};

/// Where the daemon listens unless it is told otherwise.
pub const SOCKET: &str = "/run/perfrig/access.sock";
const TIMEOUT: Duration = Duration::from_secs(10);
const START_IT: &str = "an administrator can run: systemctl enable --now perfrig-accessd.socket";

pub struct Client {
    socket: OwnedFd,
    own_server: Option<JoinHandle<()>>,
    /// An energy register is read at most once in this time.
    pub energy_interval: Duration,
    /// What the server knows to be in the way of some counters or all.
    pub obstacle: Option<Fault>,
}

fn broken(error: impl Into<io::Error>) -> Refusal {
    let (error, remedy) = (error.into(), "an administrator can see why in its log");
    match error.kind() {
        io::ErrorKind::WouldBlock => Refusal::new("perfrig-accessd does not answer", remedy),
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => {
            Refusal::new("perfrig-accessd has stopped, or has hung up", remedy)
        }
        _ => Refusal::new(format!("cannot talk to perfrig-accessd: {error}"), ""),
    }
}

impl Client {
    pub fn connect(path: &Path) -> Result<Self, Refusal> {
        let socket = net::socket_with(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        );
        let socket = socket.map_err(broken)?;
        for direction in [Timeout::Send, Timeout::Recv] {
            set_socket_timeout(&socket, direction, Some(TIMEOUT)).map_err(broken)?;
        }
        let address = SocketAddrUnix::new(path).map_err(broken)?;
        retry_on_intr(|| net::connect(&socket, &address)).map_err(|error| match error {
            Errno::NOENT | Errno::CONNREFUSED => {
                let reason = format!("perfrig-accessd is not running at {}", path.display());
                Refusal::new(reason, START_IT)
            }
            other => broken(other),
        })?;
        Self::greet(socket, None)
    }

    /// Opens the devices itself, on a thread that polls and restores as the daemon does.
    pub fn direct(sysroot: &Path) -> Result<Self, Refusal> {
        let pair =
            net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None);
        let (ours, theirs) = pair.map_err(broken)?;
        let policy = Policy {
            shared: SharedAccess::Any,
            energy_interval: Duration::ZERO,
            allows_force: true,
        };
        let server = Server::new(Model::here(), Devices::new(sysroot), sysroot, policy, |_| {});
        let thread = std::thread::Builder::new().name("registers".into());
        Self::greet(ours, Some(thread.spawn(|| server.serve_one(theirs)).map_err(broken)?))
    }

    fn greet(socket: OwnedFd, own_server: Option<JoinHandle<()>>) -> Result<Self, Refusal> {
        let mut client =
            Self { socket, own_server, energy_interval: Duration::ZERO, obstacle: None };
        match Greeting::decode(&client.receive()?).ok_or_else(other_version)? {
            Greeting::Refused(refusal) => Err(refusal),
            Greeting::Welcome { energy_interval, obstacle } => {
                (client.energy_interval, client.obstacle) = (energy_interval, obstacle);
                Ok(client)
            }
        }
    }

    fn receive(&self) -> Result<Vec<u8>, Refusal> {
        let mut message = Vec::with_capacity(MOST_BYTES);
        let received = retry_on_intr(|| {
            let buffer = rustix::buffer::spare_capacity(&mut message);
            net::recv(&self.socket, buffer, RecvFlags::empty())
        });
        match received.map_err(broken)? {
            (0, _) => Err(broken(Errno::PIPE)),
            _ => Ok(message),
        }
    }

    /// One round trip. After an error, the client is of no more use.
    pub fn ask(&mut self, request: &Request) -> Result<Totals, Refusal> {
        let message = request.encode();
        retry_on_intr(|| net::send(&self.socket, &message, SendFlags::NOSIGNAL)).map_err(broken)?;
        Totals::decode(&self.receive()?).ok_or_else(other_version)
    }
}

fn other_version() -> Refusal {
    Refusal::new("perfrig-accessd speaks another protocol", "use the perfrig that came with it")
}

impl Drop for Client {
    fn drop(&mut self) {
        // A forked child may have the socket too.
        let _ = net::shutdown(&self.socket, net::Shutdown::Both);
        let _ = self.own_server.take().map(JoinHandle::join);
    }
}
