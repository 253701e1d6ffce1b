//! Simulated machines: each is the files that its kernel would show.

use std::collections::BTreeMap;
use std::path::Path;

use perfrig_sdk::testkit::{SourceRig, put};
use proptest::prelude::*;

use crate::{cifs, disks, lustre, nfs, plugin};

const MIB: u64 = 1 << 20;

/// In each step, each device reads 1 MiB in 10 requests and writes 2 MiB in 20.
fn set_disks(root: &Path, names: &[&str], step: u64) {
    let (requests, sectors) = (10 * step, 2048 * step);
    let numbers = format!("{requests} 7 {sectors} 7 {} 7 {} 7 0 7 7", 2 * requests, 2 * sectors);
    let lines: Vec<_> = names.iter().map(|name| format!("   8  0 {name} {numbers}")).collect();
    put(root, "/proc/diskstats", lines.join("\n")).unwrap();
}

fn set_lustre(root: &Path, step: u64) {
    let stats = format!(
        "snapshot_time  1700000000.123 secs.nsecs\n\
         read_bytes     {} samples [bytes] 0 4194304 {} 99999\n\
         read           5 samples [usecs] 1 2 3 4\nopen 12 samples [regs]",
        4 * step,
        16 * step * MIB,
    );
    put(root, "/sys/kernel/debug/lustre/llite/scratch-ffff88/stats", stats).unwrap();
}

/// Mounts by point and device number. In each step each reads 3 MiB and writes 5 MiB.
fn set_nfs(root: &Path, mounts: &[(&str, &str)], step: u64) {
    let mut stats = String::from("device auto.home mounted on /home with fstype autofs\n");
    let mut info = String::new();
    for (point, device) in mounts {
        stats += &format!(
            "device srv:/export mounted on {point} with fstype nfs4 statvers=1.1\n\
             \topts:\trw,vers=4.2\n\tbytes:\t{cached} {cached} 0 0 {} {} 9 9\n\tper-op statistics\n\
             \t        READ: {} 9 0 9 9 9 9 9 0\n\t       WRITE: {} 9 0 9 9 9 9 9 0\n\
             \t    READLINK: {cached} 9 0 9 9 9 9 9 0\n",
            3 * step * MIB,
            5 * step * MIB,
            3 * step,
            5 * step,
            cached = 100 * step * MIB,
        );
        info += &format!("90 25 {device} / {point} rw,relatime - nfs4 srv:/export rw\n");
    }
    put(root, "/proc/self/mountstats", stats).unwrap();
    put(root, "/proc/self/mountinfo", info).unwrap();
}

fn start(root: &Path) -> SourceRig {
    let mut rig = SourceRig::open(plugin, root, &[]).unwrap();
    assert_eq!(totals(&rig.sample(0.0).unwrap()), [0.0; 4]);
    rig
}

fn totals(row: &BTreeMap<String, f64>) -> [f64; 4] {
    ["Reads", "ReadMB", "Writes", "WriteMB"].map(|name| row[name])
}

#[test]
fn only_the_lowest_whole_devices_count() {
    let root = tempfile::tempdir().unwrap();
    let whole = ["sda", "nvme0n1", "nvme1n1", "cciss!c0d0", "dm-0", "md0", "loop0", "zram0"];
    for name in whole {
        put(root.path(), &format!("/sys/block/{name}/size"), 1).unwrap();
    }
    put(root.path(), "/sys/block/bcache0/slaves/sda", "").unwrap();
    let counted = ["sda", "nvme0n1", "nvme1c0n1", "cciss/c0d0"];
    let others = ["sda1", "nvme0n1p2", "nvme1n1", "dm-0", "md0", "loop0", "zram0", "bcache0"];
    let names = [&counted[..], &others].concat();
    set_disks(root.path(), &names, 500);
    let mut rig = start(root.path());
    set_disks(root.path(), &names, 501);
    assert_eq!(totals(&rig.sample(1.0).unwrap()), [40.0, 4.0, 80.0, 8.0]);
    set_disks(root.path(), &names, 503);
    assert_eq!(totals(&rig.sample(1.0).unwrap()), [120.0, 12.0, 240.0, 24.0]);
}

#[test]
fn lustre_counts_from_the_start_of_the_run_and_past_a_reset() {
    let root = tempfile::tempdir().unwrap();
    set_lustre(root.path(), 1000);
    let mut rig = start(root.path());
    set_lustre(root.path(), 1002);
    assert_eq!(totals(&rig.sample(1.0).unwrap()), [8.0, 32.0, 0.0, 0.0]);
    set_lustre(root.path(), 1);
    assert_eq!(rig.sample(1.0).unwrap()["ReadMB"], 48.0);
    assert!(rig.remarks().caveats[0].starts_with("a lower bound"));
}

#[test]
fn unreadable_lustre_is_named() {
    let root = tempfile::tempdir().unwrap();
    put(root.path(), "/sys/fs/lustre/llite/scratch-ffff88/uuid", "x").unwrap();
    set_nfs(root.path(), &[("/data", "0:50")], 1);
    let rig = start(root.path());
    assert_eq!(rig.remarks().unavailable[0].what, "Lustre I/O");
    assert!(rig.remarks().unavailable[0].remedy.contains("remount"));
    assert_eq!(rig.remarks().caveats, ["without Lustre"]);
}

fn set_mounts(root: &Path, kinds: &[&str]) {
    let line = |kind: &&str| format!("50 1 0:50 / /mnt/a\\040b rw shared:1 - {kind} source rw\n");
    put(root, "/proc/self/mountinfo", kinds.iter().map(line).collect::<String>()).unwrap();
}

#[test]
fn every_mounted_file_system_that_is_not_counted_is_named() {
    for (kind, name) in [
        ("gpfs", "GPFS"),
        ("beegfs", "BeeGFS"),
        ("ceph", "Ceph"),
        ("fuse.ceph-fuse", "Ceph"),
        ("dvs", "DVS"),
        ("fuse.daos", "DAOS"),
        ("wekafs", "Weka"),
        ("panfs", "PanFS"),
        ("pvfs2", "OrangeFS"),
        ("fuse.glusterfs", "GlusterFS"),
        ("fuse.sshfs", "sshfs"),
        ("cifs", "SMB"),
        ("lustre", "Lustre"),
    ] {
        let root = tempfile::tempdir().unwrap();
        set_mounts(root.path(), &["ext4", "tmpfs", "fuse.squashfuse_ll", kind, kind]);
        let alone = SourceRig::open(plugin, root.path(), &[]).err().unwrap();
        assert!(alone.reason().ends_with(&format!(" of {name}")), "{alone}");

        put(root.path(), "/sys/block/sda/size", 1).unwrap();
        set_disks(root.path(), &["sda"], 1);
        let rig = start(root.path());
        assert_eq!(rig.remarks().caveats, [format!("without {name}")]);
        assert_eq!(rig.remarks().unavailable[0].what, format!("{name} I/O"));
    }
}

#[test]
fn a_file_system_that_is_mounted_during_the_run_is_named() {
    let root = tempfile::tempdir().unwrap();
    set_lustre(root.path(), 1);
    set_mounts(root.path(), &["lustre"]);
    let mut rig = start(root.path());
    assert!(rig.remarks().caveats.is_empty());
    set_mounts(root.path(), &["lustre", "gpfs"]);
    rig.sample(60.0).unwrap();
    assert_eq!(rig.remarks().caveats, ["without GPFS"]);
}

#[test]
fn smb_counts_both_dialects_unless_its_bytes_are_switched_off() {
    let root = tempfile::tempdir().unwrap();
    let set = |step: u64, ending: &str| {
        let (bytes, twice) = (step * MIB, 2 * step * MIB);
        let stats = format!(
            "Resources in use\nShare (unique mount targets): 2\n\n\
             1) \\\\srv\\new\nSMBs: 9\nBytes read: {bytes}  Bytes written: {twice}{ending}\n\
             Reads: {step} total 0 failed\nWrites: {step} total 0 failed\n\
             2) \\\\srv\\old\nSMBs: 9 Oplocks breaks: 0\n\
             Reads:  {step} Bytes: {bytes}\nWrites: {step} Bytes: {bytes}"
        );
        put(root.path(), "/proc/fs/cifs/Stats", stats).unwrap();
    };
    set_mounts(root.path(), &["cifs"]);
    set(5, "");
    let mut rig = start(root.path());
    set(6, "");
    assert_eq!(totals(&rig.sample(1.0).unwrap()), [2.0, 2.0, 2.0, 3.0]);
    assert!(rig.remarks().caveats.is_empty());
    set(0, " (CONFIG_CIFS_DEBUG2 is disabled)");
    assert!(SourceRig::open(plugin, root.path(), &[]).err().unwrap().reason().ends_with("SMB"));
}

#[test]
fn nfs_counts_server_traffic_once_for_bind_mounts() {
    let root = tempfile::tempdir().unwrap();
    let mounts = [("/data", "0:50"), ("/mnt/my\\040data", "0:50"), ("/apps", "0:51")];
    set_nfs(root.path(), &mounts, 70);
    set_lustre(root.path(), 1);
    let mut rig = start(root.path());
    set_nfs(root.path(), &mounts, 71);
    set_lustre(root.path(), 2);
    let row = rig.sample(1.0).unwrap();
    assert_eq!(totals(&row), [10.0, 22.0, 10.0, 10.0]);
    assert_eq!([row["NfsReadMB"], row["LustreReadMB"]], [6.0, 16.0]);
    assert_eq!(rig.tables()[0].covers, "Lustre, NFS");
}

#[test]
fn an_automount_during_the_run_counts_whole() {
    let root = tempfile::tempdir().unwrap();
    set_nfs(root.path(), &[], 0);
    let mut rig = start(root.path());
    set_nfs(root.path(), &[("/home/me", "0:60")], 2);
    assert_eq!(totals(&rig.sample(1.0).unwrap()), [6.0, 6.0, 10.0, 10.0]);
}

#[test]
fn an_old_mount_that_turns_up_brings_no_past() {
    let root = tempfile::tempdir().unwrap();
    set_nfs(root.path(), &[], 0);
    let mut rig = start(root.path());
    for (step, mebibytes) in [(9000, 0.0), (9001, 3.0)] {
        set_nfs(root.path(), &[("/home/me", "0:60")], step);
        let stats = std::fs::read_to_string(root.path().join("proc/self/mountstats")).unwrap();
        put(root.path(), "/proc/self/mountstats", stats + "\tage:\t86400").unwrap();
        assert_eq!(rig.sample(1.0).unwrap()["ReadMB"], mebibytes);
    }
}

#[test]
fn one_unreadable_mount_does_not_hide_the_rest() {
    let root = tempfile::tempdir().unwrap();
    set_lustre(root.path(), 1);
    put(root.path(), "/sys/kernel/debug/lustre/llite/home-ffff99/stats", "").unwrap();
    set_nfs(root.path(), &[("/data", "0:50")], 1);
    let rig = start(root.path());
    assert!(rig.remarks().unavailable[0].reason.contains("home-ffff99/stats"));
    assert_eq!(rig.tables()[0].covers, "NFS");
}

#[test]
fn a_machine_without_statistics_says_so() {
    let root = tempfile::tempdir().unwrap();
    assert!(SourceRig::open(plugin, root.path(), &[]).err().unwrap().is_unavailable());
}

proptest! {
    #[test]
    fn no_parser_invents_a_number(
        text in "((device|nfs|bytes:|READ:|read_bytes|write_bytes|on|é|x)[ \t\n]){0,40}"
    ) {
        prop_assert!(lustre::parse(&text).is_none_or(|io| io == [0; 4]));
        prop_assert!(nfs::parse(&text).iter().all(|mount| mount.io == [0; 4]));
        prop_assert_eq!(disks::parse(&text).count(), 0);
        prop_assert!(cifs::parse(&text).is_some_and(|shares| shares.is_empty()));
    }

    #[test]
    fn diskstats_gives_its_numbers_or_nothing(numbers in prop::collection::vec(0..1u64 << 50, 0..12)) {
        let words: Vec<String> = numbers.iter().map(u64::to_string).collect();
        let line = format!(" 8 0 sda {}", words.join(" "));
        let io = |_| ("sda", [numbers[0], numbers[2] * 512, numbers[4], numbers[6] * 512]);
        prop_assert_eq!(disks::parse(&line).next(), numbers.get(6).map(io));
    }
}
