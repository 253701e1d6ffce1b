//! Memory traffic on simulated machines whose memory is not behind the usual controllers.

use perfrig_counters::results::{Column, Evaluation};
use perfrig_sdk::{Count, Event};

use super::simulated::*;
use crate::support::*;

/// A metric of the socket of `cpu`, where each of its counters has counted 10^9 in a second.
fn metric(sandbox: &Sandbox, request: &str, cpu: u32, name: &str) -> f64 {
    let group = resolve(sandbox, request);
    let is_here =
        |event: &&Event| event.absent.is_none() && event.perf.iter().any(|perf| perf.serves(cpu));
    let counts = group.events.iter().filter(is_here).map(|event| Count::new(event, 1_000_000_000));
    let columns = [Column { cpu, seconds: 1.0, calls: None, counts: counts.collect() }];
    let rows = Evaluation { group: &group, columns: &columns }.metrics();
    let row = rows.into_iter().find(|row| row.name == name).unwrap();
    row.cells[0].value().unwrap_or_else(|| panic!("{row:?}"))
}

const VOLUME: &str = "Memory data volume [GBytes]";

#[test]
fn a_xeon_maxs_traffic_includes_its_hbm() {
    for name in ["uncore_hbm", "uncore_type_14"] {
        let max = intel_server(143, 8, &[0, 1, 2, 3, 4, 5, 6, 7]);
        assert_near(metric(&max, "MEM", 0, VOLUME), 1024.0, 1e-6);
        assert!(resolve(&max, "MEM").events.iter().all(|event| !event.counter.starts_with("HBM")));
        for number in 0..32 {
            pmu(&max, &format!("{name}_{number}"), 100 + number, UNCORE, "cpumask=0,4");
        }
        for group in ["MEM", "MEM_DP"] {
            assert_near(metric(&max, group, 4, VOLUME), 3072.0, 1e-6);
            assert_near(metric(&max, group, 4, "HBM read data volume [GBytes]"), 1024.0, 1e-6);
        }
        assert_near(metric(&max, "MEM_DP", 0, "Operational intensity"), 15.0 / 3072.0, 1e-9);
        let last = resolve(&max, "MEM").events.pop().unwrap().perf.remove(0);
        assert_eq!((last.pmu_type, last.config), (131, 0xf005));
        assert_has(&resolve(&max, "CAS_COUNT_RD:MBOX0C0").caveats[0], "this machine's HBM");
    }
}

#[test]
fn each_socket_of_a_grace_has_its_own_traffic() {
    let grace = machine("", 0, 0, 0);
    grace.put("root/proc/cpuinfo", "CPU implementer\t: 0x41\nCPU part\t: 0xd4f");
    pmu(&grace, "armv8_pmuv3_0", 8, "event=config:0-15", "cpus=0-7");
    let events = "events/cmem_rd_data=event=0x1a5 events/cmem_wr_total_bytes=event=0x1db";
    for socket in 0..2 {
        let files = format!("cpumask={} {events}", 4 * socket);
        pmu(&grace, &format!("nvidia_scf_pmu_{socket}"), 20 + socket, "event=config:0-31", &files);
    }
    for cpu in [1, 6] {
        assert_near(metric(&grace, "MEM", cpu, VOLUME), 33.0, 1e-9);
        assert_near(metric(&grace, "MEM_DP", cpu, "Operational intensity"), 2.0 / 33.0, 1e-9);
    }
}

#[test]
fn zen_4_takes_the_fabrics_events_where_the_kernel_has_no_others() {
    let first_pmu = |zen: &Sandbox| resolve(zen, "MEM_DP").events.pop().unwrap().pmu;
    let (zen4, zen5) = (machine("AuthenticAMD", 25, 17, 1), machine("AuthenticAMD", 26, 2, 1));
    pmu(&zen4, "amd_df", 12, "event=config:0-7,32-35,59-60 umask=config:8-15", "cpumask=0,4");
    assert_has(&first_pmu(&zen4), "amd_umc");
    for zen in [&zen4, &zen5] {
        pmu(zen, "cpu", 4, "event=config:0-7,32-35 umask=config:8-15", "");
        pmu(zen, "amd_df", 12, "event=config:0-7,32-37 umask=config:8-15,24-27", "cpumask=0,4");
    }
    assert_has(&first_pmu(&zen5), "amd_umc");
    assert_near(metric(&zen4, "MEM", 0, VOLUME), 48.0 * 64.0, 1e-6);
    assert_near(metric(&zen4, "MEM_DP", 0, "Operational intensity"), 1.0 / 3072.0, 1e-9);
    assert_eq!(resolve(&zen4, "MEM").events.pop().unwrap().perf[0].config, 0x2_0b00_ffdf);
    pmu(&zen4, "amd_umc_0", 30, "event=config:0-7 rdwrmask=config:8-9", "cpumask=0");
    assert_has(&first_pmu(&zen4), "amd_umc");
}
