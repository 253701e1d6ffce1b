//! The mounted file systems whose I/O reaches no local disk, so that none is left out unnamed.

use std::collections::BTreeSet;

use perfrig_sdk::{Error, Remarks};

const NO_COUNTER: &str = "it is mounted, but perfrig reads no counters of its client";
const UNREADABLE: &str = "it is mounted, but its statistics could not be read at the start";
const OWN_IO: &str = "the program's own I/O includes its read and write calls there";

pub const DEBUGFS_REMEDY: &str = "an administrator can open all of debugfs to a group: \
     mount -o remount,gid=GID,mode=750 /sys/kernel/debug";

/// Mount types, and the names of their file systems.
const REMOTE: [(&[&str], &str); 19] = [
    (&["lustre"], "Lustre"),
    (&["nfs", "nfs4"], "NFS"),
    (&["cifs", "smb3"], "SMB"),
    (&["gpfs"], "GPFS"),
    (&["beegfs", "fhgfs"], "BeeGFS"),
    (&["ceph", "fuse.ceph", "fuse.ceph-fuse"], "Ceph"),
    (&["dvs"], "DVS"),
    (&["daos", "fuse.daos", "fuse.dfuse"], "DAOS"),
    (&["wekafs", "wekafsgw", "wekafsio"], "Weka"),
    (&["panfs"], "PanFS"),
    (&["pvfs2", "orangefs"], "OrangeFS"),
    (&["glusterfs", "fuse.glusterfs"], "GlusterFS"),
    (&["afs"], "AFS"),
    (&["9p"], "9P"),
    (&["virtiofs"], "virtiofs"),
    (&["fefs", "lliofs"], "FEFS"),
    (&["scatefs"], "ScaTeFS"),
    (&["cvfs"], "StorNext"),
    (&["yrfs"], "YRCloudFile"),
];

/// FUSE file systems that hold no data, or keep it on another mount.
const LOCAL_FUSE: [&str; 10] = [
    "gvfsd",
    "portal",
    "lxcfs",
    "squashfuse",
    "snapfuse",
    "fuse-overlayfs",
    "fuse2fs",
    "bindfs",
    "gocryptfs",
    "mergerfs",
];

fn name<'a>(kind: &'a str, source: &str) -> Option<&'a str> {
    if let Some((_, name)) = REMOTE.iter().find(|(kinds, _)| kinds.contains(&kind)) {
        return Some(name);
    }
    match kind.strip_prefix("fuse.") {
        Some(own) => (!LOCAL_FUSE.iter().any(|local| own.starts_with(local))).then_some(own),
        None => (kind == "fuse" && source == "cvmfs2").then_some("CVMFS"),
    }
}

/// The file systems in `mountinfo` that are not local.
pub fn remote(mountinfo: &str) -> BTreeSet<&str> {
    let mounts = mountinfo.lines().filter_map(|line| {
        let mut words = line.split_once(" - ")?.1.split(' ');
        name(words.next()?, words.next()?)
    });
    mounts.collect()
}

/// Why a mounted file system is in no sum.
pub fn why_missed(name: &str) -> Error {
    match name {
        "Lustre" | "NFS" | "SMB" => Error::unavailable(UNREADABLE, OWN_IO),
        "GPFS" => Error::unavailable("it is mounted, but only mmpmon has its counts", OWN_IO),
        "Ceph" => Error::unavailable("it is mounted, but its counts are root's", OWN_IO),
        _ => Error::unavailable(NO_COUNTER, OWN_IO),
    }
}

pub fn leave_out(kind: &str, why: &Error, remarks: &mut Remarks) {
    remarks.unavailable(&format!("{kind} I/O"), why);
    remarks.caveat(format!("without {kind}"));
}
