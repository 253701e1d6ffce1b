//! Serves all clients from one thread, and never waits for any of them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use perfrig_machine::topology::{Topology, online};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::cpuset::cpuset_of;
use crate::log::Log;
use crate::peer::{Peer, Process};
use crate::protocol::{Greeting, MOST_BYTES, Request};
use crate::{Admission, Allocator, Fault, Model, Policy, Registers, obstacle};

struct Connection {
    socket: OwnedFd,
    uid: u32,
    /// How the log names it.
    label: String,
    /// `None` for this process itself, which no cpuset binds.
    process: Option<Process>,
    cpuset: BTreeSet<u32>,
}

pub struct Server<R: Registers> {
    /// The time between two looks at each counter and each client's cpuset.
    pub poll_every: Duration,
    sysroot: PathBuf,
    allocator: Allocator<R>,
    log: Log,
    connections: BTreeMap<u64, Connection>,
    arrivals: u64,
}

/// Makes a socket for [`Server::serve`].
pub fn listen(path: &Path) -> io::Result<OwnedFd> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    net::bind(&socket, &SocketAddrUnix::new(path)?)?;
    net::listen(&socket, 1024)?;
    Ok(socket)
}

fn send(socket: &OwnedFd, message: &[u8]) -> bool {
    net::send(socket, message, SendFlags::DONTWAIT | SendFlags::NOSIGNAL).is_ok()
}

impl<R: Registers> Server<R> {
    /// sysfs and the cgroups are read under `sysroot`. `log` gets one line at a time.
    pub fn new(
        model: Model,
        registers: R,
        sysroot: &Path,
        policy: Policy,
        log: impl FnMut(&str) + Send + 'static,
    ) -> Self {
        Self {
            poll_every: Duration::from_secs(5),
            sysroot: sysroot.into(),
            allocator: Allocator::new(model, registers, Topology::default(), policy),
            log: Log::new(log),
            connections: BTreeMap::new(),
            arrivals: 0,
        }
    }

    /// Serves until `stop` is readable or closed, and then restores all registers.
    pub fn serve(
        mut self,
        listener: BorrowedFd,
        admission: &Admission,
        stop: BorrowedFd,
    ) -> io::Result<()> {
        rustix::io::ioctl_fionbio(listener, true)?;
        let mut due = Instant::now();
        let ended = loop {
            match self.serve_ready(&[stop, listener], &mut due).as_deref() {
                Ok([false, true]) => self.accept(listener, admission),
                Ok([false, false]) => {}
                Ok(_) => break Ok(()),
                Err(error) => break Err(io::Error::from(*error)),
            }
        };
        while let Some(client) = self.connections.keys().next().copied() {
            self.dismiss(client, "the daemon stops");
        }
        ended
    }

    /// Serves one client of this very process, until it hangs up.
    pub(crate) fn serve_one(mut self, socket: OwnedFd) {
        let cpuset = online(&self.sysroot).unwrap_or_default();
        self.admit(Connection { socket, uid: 0, label: String::new(), process: None, cpuset });
        let mut due = Instant::now();
        while !self.connections.is_empty() && self.serve_ready(&[], &mut due).is_ok() {}
    }

    /// Answers one request of each client that has one, and says which of `others` are readable.
    fn serve_ready(
        &mut self,
        others: &[BorrowedFd],
        due: &mut Instant,
    ) -> Result<Vec<bool>, Errno> {
        let sockets = self.connections.values().map(|connection| connection.socket.as_fd());
        let all = others.iter().copied().chain(sockets);
        let mut polled: Vec<_> =
            all.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)).collect();
        let left = Timespec::try_from(due.saturating_duration_since(Instant::now())).ok();
        rustix::io::retry_on_intr(|| poll(&mut polled, left.as_ref()))?;
        let mut ready: Vec<bool> =
            polled.iter().map(|socket| !socket.revents().is_empty()).collect();
        let clients = self.connections.keys().copied().zip(ready.split_off(others.len()));
        for (client, _) in clients.filter(|(_, is_ready)| *is_ready).collect::<Vec<_>>() {
            self.step_or_dismiss(client, Self::answer);
        }
        if Instant::now() >= *due {
            *due = Instant::now() + self.poll_every;
            self.log.catch_up();
            for client in self.connections.keys().copied().collect::<Vec<_>>() {
                self.step_or_dismiss(client, |server, client, connection| {
                    server.refresh(connection)?;
                    server.allocator.poll(client, &connection.cpuset, Instant::now());
                    Ok(())
                });
            }
        }
        Ok(ready)
    }

    /// A client for which `step` fails is dismissed.
    fn step_or_dismiss(
        &mut self,
        client: u64,
        step: impl FnOnce(&mut Self, u64, &mut Connection) -> Result<(), &'static str>,
    ) {
        let Some(mut connection) = self.connections.remove(&client) else { return };
        let outcome = step(self, client, &mut connection);
        self.connections.insert(client, connection);
        self.report_incidents();
        outcome.unwrap_or_else(|why| self.dismiss(client, why));
    }

    fn refresh(&mut self, connection: &mut Connection) -> Result<(), &'static str> {
        // A CPU that has come online belongs to a socket, which is then no longer whole without it.
        if online(&self.sysroot).is_ok_and(|cpus| !cpus.iter().eq(&self.allocator.topology.cpus)) {
            self.allocator.topology = Topology::read(&self.sysroot).unwrap_or_default();
        }
        let cpuset = match &connection.process {
            Some(process) => cpuset_of(process, &self.sysroot),
            None => online(&self.sysroot).ok(),
        };
        connection.cpuset = cpuset.ok_or("its process or cpuset is gone")?;
        Ok(())
    }

    fn answer(&mut self, client: u64, connection: &mut Connection) -> Result<(), &'static str> {
        let mut message = Vec::with_capacity(MOST_BYTES);
        let buffer = rustix::buffer::spare_capacity(&mut message);
        match net::recv(&connection.socket, buffer, RecvFlags::DONTWAIT | RecvFlags::TRUNC) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            Err(_) | Ok((_, 0)) => return Err("it has ended"),
            Ok((taken, length)) if length > taken => return Err("its request is too long"),
            Ok(_) => {}
        }
        let request = Request::decode(&message).ok_or("its request is malformed")?;
        if matches!(request, Request::Open { .. } | Request::Start) {
            self.refresh(connection)?;
        }
        let totals = self.allocator.answer(client, &connection.cpuset, &request, Instant::now());
        let totals = totals.ok_or("its request is out of order")?;
        if let Request::Open { specs, .. } = &request {
            self.log.grant(&connection.label, specs, &totals);
        }
        send(&connection.socket, &totals.encode())
            .then_some(())
            .ok_or("it does not read its answers")
    }

    fn report_incidents(&mut self) {
        for (client, incident) in std::mem::take(&mut self.allocator.incidents) {
            let label = self.connections.get(&client).map_or("", |connection| &connection.label);
            (self.log.write)(&format!("{label}: {incident}"));
        }
    }

    fn dismiss(&mut self, client: u64, why: &str) {
        self.allocator.leave(client);
        self.report_incidents();
        if let Some(Connection { label, .. }) = self.connections.remove(&client) {
            (self.log.write)(&format!("{label}: released, since {why}"));
        }
    }

    fn accept(&mut self, listener: BorrowedFd, admission: &Admission) {
        let Ok(socket) = net::accept_with(listener, SocketFlags::CLOEXEC) else { return };
        let Ok(peer) = Peer::of(socket.as_fd()) else { return };
        let label = format!("uid {} pid {}", peer.uid, peer.pid);
        let users: Vec<u32> = self.connections.values().map(|connection| connection.uid).collect();
        match admission.examine(&peer, socket.as_fd(), &users, &self.sysroot) {
            Ok((process, cpuset)) => {
                let (uid, process) = (peer.uid, Some(process));
                self.admit(Connection { socket, uid, label, process, cpuset });
            }
            Err(refusal) => {
                self.log.turned_away(&format!("{label}: refused: {}", refusal.reason));
                send(&socket, &Greeting::Refused(refusal).encode());
            }
        }
    }

    fn admit(&mut self, connection: Connection) {
        let unknown = self.allocator.model.known.is_none().then_some(Fault::UnknownModel);
        let obstacle = obstacle(&self.sysroot).or(unknown);
        let energy_interval = self.allocator.policy.energy_interval;
        if send(&connection.socket, &Greeting::Welcome { energy_interval, obstacle }.encode()) {
            self.arrivals += 1;
            self.connections.insert(self.arrivals, connection);
        }
    }
}
