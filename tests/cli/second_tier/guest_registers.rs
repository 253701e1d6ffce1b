//! The daemon and the backend on the real `/dev/cpu/N/msr` of an emulated Cascade Lake.
//!
//! The emulator's registers read 0 and swallow writes, so a user who is served is told that they
//! do not count. The kernel's warning about the first write shows that it has reached the driver.

use crate::support::*;

const SCRIPT: &str = r#"cd /tmp; export LD_LIBRARY_PATH=/mnt
part() { echo "@@ $1"; }
count() { user=$1; shift; su "$user" -c "/mnt/perfrig counters -g CLOCK -S 1ms $*" 2>&1 >tables; }
doctor() { su "$1" -c '/mnt/perfrig doctor --without task,energy,network,filesystem,x86-perf' | grep -A1 msr; }
mount -t securityfs none /sys/kernel/security
part stopped; count alice -M 1
part setuid; cp /mnt/perfrig-accessd setuid; chmod 4755 setuid; su alice -c './setuid --socket own' 2>&1
/mnt/perfrig-accessd 2>log & daemon=$!
until grep -q serving log; do sleep 0.1; done
part rights; grep -E 'CapEff|NoNewPrivs' /proc/$daemon/status
part bob; count bob -M 1; doctor bob
part 'direct alice'; count alice -M 0
part 'writes before'; dmesg | grep 'msr: Write'
part alice; count alice -M 1
part 'writes after'; dmesg | grep 'msr: Write'
echo +cpuset > /sys/fs/cgroup/cgroup.subtree_control
mkdir -p /sys/fs/cgroup/job/step; echo 1 > /sys/fs/cgroup/job/cpuset.cpus
part cpuset
sh -c 'echo $$ > /sys/fs/cgroup/job/step/cgroup.procs; LIKWID_IGNORE_CPUSET=1 su -p alice -c "/mnt/perfrig counters -M 1 -c 0,1 -g CLOCK -S 1ms" 2>&1 >tables'
part mask; LIKWID_IGNORE_CPUSET=1 taskset 2 su -p alice -c '/mnt/perfrig counters -M 1 -c 0 -g CLOCK -S 1ms' 2>&1 >tables
echo off > /sys/module/msr/parameters/allow_writes
part 'writes off'; count alice -M 1; doctor alice
part 'direct root'; count root -M 0
echo on > /sys/module/msr/parameters/allow_writes
kill $daemon; wait $daemon; status=$?
part log; cat log; echo "status $status"; ls /run/perfrig
rmmod msr
/mnt/perfrig-accessd 2>log &
until grep -q serving log; do sleep 0.1; done
part 'no module'; count alice -M 1; doctor alice
insmod /modules/*-msr.ko; echo integrity > /sys/kernel/security/lockdown
part lockdown; count alice -M 1; doctor alice
kill $!; wait"#;

#[test]
#[ignore = "second tier: it boots a guest"]
fn alice_is_served_and_bob_is_refused() {
    if !cfg!(target_arch = "x86_64") {
        return skip("x86-64");
    }
    let sandbox = Sandbox::new();
    // A build with the system's HDF5 needs its libraries.
    sandbox.sh(r#"set -e; mkdir guest
        strip -o guest/perfrig "$PERFRIG"
        strip -o guest/perfrig-accessd "$PERFRIG-accessd"
        ldd guest/perfrig | awk '/=>/ && !/lib(c|m|gcc_s)\.so/ { print $3 }' | xargs -r cp -t guest"#);
    let ran = super::boot(&sandbox, "x86_64 --smp 2", SCRIPT);
    let part = |name: &str| {
        let found =
            ran.stdout.split("@@ ").find_map(|part| part.strip_prefix(name)?.strip_prefix('\n'));
        found.unwrap_or_else(|| panic!("no {name} in {}\n{}", ran.stdout, ran.stderr))
    };
    let served = "PWR_PKG_ENERGY, UNCORE_CLOCK: the register does not count";
    for (name, message, times) in [
        ("stopped", "perfrig-accessd is not running", 1),
        ("setuid", "it must not be setuid", 1),
        ("rights", "CapEff:\t0000000000020000\nNoNewPrivs:\t1", 1),
        ("bob", "add you to likwid", 2),
        ("direct alice", "needs root with CAP_SYS_RAWIO", 1),
        ("writes before", "MSR", 0),
        ("alice", served, 1),
        ("writes after", "MSR 0x703 by perfrig-accessd", 1),
        ("cpuset", "the CPU is outside your cpuset", 1),
        ("mask", served, 1),
        ("writes off", "has allow_writes=off", 2),
        ("direct root", "UNCORE_CLOCK: the msr module has allow_writes=off", 1),
        ("direct root", "PWR_PKG_ENERGY: the register does not count", 1),
        ("no module", "modprobe msr", 2),
        ("lockdown", "kernel lockdown forbids", 2),
        ("log", "refused: perfrig-accessd serves only the members of group likwid", 2),
        ("log", "granted 2 counters on CPUs 0", 3),
        ("log", "counters on CPUs 0: the CPU is outside your cpuset", 1),
        ("log", "stopped\nstatus 0\n", 1),
        ("log", "access.sock", 0),
    ] {
        let text = part(name);
        assert_eq!(
            text.matches(message).count(),
            times,
            "{message} in {name}:\n{text}\n{}",
            ran.stdout
        );
    }
}
