//! Who is served.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::path::Path;

use crate::Refusal;
use crate::cpuset::cpuset_of;
use crate::peer::{Peer, Process};

#[derive(Clone, Debug)]
pub struct Admission {
    /// Root, and the members of this group.
    pub group: u32,
    pub group_name: String,
    pub most_clients: usize,
    pub most_for_one_user: usize,
}

impl Admission {
    /// Gives the newcomer's process and cpuset. `users` has the user of each present client.
    pub(crate) fn examine(
        &self,
        peer: &Peer,
        socket: BorrowedFd,
        users: &[u32],
        sysroot: &Path,
    ) -> Result<(Process, BTreeSet<u32>), Refusal> {
        let name = &self.group_name;
        if peer.uid != 0 && !peer.is_member(socket, self.group) {
            return Err(Refusal::new(
                format!("perfrig-accessd serves only the members of group {name}"),
                format!("ask an administrator to add you to {name}, then log in again"),
            ));
        }
        let own = users.iter().filter(|uid| **uid == peer.uid).count();
        if own >= self.most_for_one_user || users.len() >= self.most_clients {
            let remedy = "try again when a measurement has ended";
            return Err(Refusal::new("perfrig-accessd has too many clients", remedy));
        }
        let process = peer.process().ok();
        let cpuset = process.as_ref().and_then(|process| cpuset_of(process, sysroot));
        process.zip(cpuset).ok_or_else(|| {
            let remedy = "it must see your process in /proc, and its cgroup in /sys/fs/cgroup";
            Refusal::new("perfrig-accessd cannot find your cpuset", remedy)
        })
    }
}
