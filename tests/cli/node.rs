//! Node-wide sources, from end to end. The measured program plays the simulated machine's kernel.

use crate::support::*;

/// The machine after `step` steps. Its idle time stands still, and `busy_ticks` pass in each step.
fn machine(sandbox: &Sandbox, root: &str, step: u64, busy_ticks: u64) {
    let put = |path: &str, text: String| sandbox.put(&format!("{root}/{path}"), text);
    let zone = "sys/class/powercap/intel-rapl:0";
    put(&format!("{zone}/name"), "package-0".into());
    put(&format!("{zone}/max_energy_range_uj"), "262143328850".into());
    put(&format!("{zone}/energy_uj"), (7 + step * 25_000_000).to_string());
    let (bytes, sectors) = (step << 20, step * 4096);
    put("proc/net/dev", format!("eth0: {bytes} {step} 0 0 0 0 0 0 {} 9 0 0 0 0 0 0", 3 * bytes));
    put("sys/block/sda/size", "1".into());
    put("proc/diskstats", format!("8 0 sda {step} 0 {sectors} 0 9 0 {} 0 0 0 0", 2 * sectors));
    put("proc/stat", format!("cpu  {} 0 0 5000 0 0 0 0 0 0", step * busy_ticks));
}

fn measure(busy_ticks: u64) -> (Sandbox, Ran) {
    let sandbox = Sandbox::new();
    machine(&sandbox, "root", 100, busy_ticks);
    machine(&sandbox, "later", 102, busy_ticks);
    let script = "sleep 0.1; cd later; find . -type f -exec mv {} ../root/{} ';'; sleep 0.1";
    let mut run = sandbox.perfrig("run -o out --sysroot root --interval 20ms -- sh -c");
    let ran = run.arg(script).expect(0);
    (sandbox, ran)
}

#[test]
fn the_summary_and_sh5util_give_the_machines_amounts() {
    let (sandbox, ran) = measure(0);
    assert_has(&ran.stderr, "not only this program");
    assert_has(&ran.stderr, "2 MiB in, 6 MiB out on eth0");
    assert_has(&ran.stderr, "4 MiB read, 8 MiB written on disks");
    assert_has(&ran.stderr, "/sys and /proc were read under");
    assert!(!ran.stderr.contains("Other programs"), "{}", ran.stderr);
    let node = &sandbox.report("out")["whole_node"];
    assert_near(value(&node["energy"]), 50.0, 1e-9);
    assert_eq!(node["shared"], false);
    if !have("sh5util") {
        return;
    }
    let [energy, network, disks] =
        ["Energy", "Network", "Filesystem"].map(|table| sandbox.extract("out", table));
    assert_eq!(energy["Joules"].last(), Some(&50.0));
    assert!(energy["Power"].iter().any(|watts| *watts > 0.0));
    assert_eq!(
        [network["PacketsIn"].iter().sum(), network["OutMB"].iter().sum::<f64>()],
        [2.0, 6.0]
    );
    assert_eq!([disks["WriteMB"].first(), disks["WriteMB"].last()], [Some(&0.0), Some(&8.0)]);
    assert!(disks["WriteMB"].is_sorted());
}

#[test]
fn what_the_machine_does_during_a_delay_is_left_out() {
    let script = "move() (cd $1; find . -type f -exec mv {} ../root/{} ';')
        measures() { grep -q started out/journal/1.0; }
        move early; sleep 0.2; measures && exit 9
        until measures; do sleep 0.05; done; move late; sleep 0.1";
    // On a busy machine, the early change may come too late for a short delay.
    let sandbox = [1, 5, 25].into_iter().find_map(|delay| {
        let sandbox = Sandbox::new();
        [("root", 100), ("early", 150), ("late", 152)]
            .into_iter()
            .for_each(|(root, step)| machine(&sandbox, root, step, 0));
        let mut run =
            sandbox.perfrig(&format!("run -o out --sysroot root --delay {delay} -- sh -c"));
        run.arg(script).output().unwrap().status.success().then_some(sandbox)
    });
    let node = &sandbox.unwrap().report("out")["whole_node"];
    assert_near(value(&node["energy"]), 50.0, 1e-9);
    assert_eq!(
        [value(&node["network_in"]), value(&node["filesystem_read"])],
        [2.0 * MIB, 4.0 * MIB]
    );
}

#[test]
fn other_work_on_the_node_is_noted() {
    let (sandbox, ran) = measure(1000);
    assert_has(&ran.stderr, "cores; these figures include theirs");
    let report = sandbox.report("out");
    let seconds =
        value(&report["whole_node"]["other_cores"]) * value(&report["program"]["wall_time"]);
    assert_near(seconds, 20.0, 0.5);
}

#[test]
fn what_is_not_measured_has_a_reason_and_no_table() {
    let sandbox = Sandbox::new();
    machine(&sandbox, "root", 1, 0);
    std::fs::remove_file(sandbox.path("root/proc/net/dev")).unwrap();
    let ran = sandbox.perfrig("run -o out -- true").env("PERFRIG_SYSROOT", "root").expect(0);
    assert_eq!(ran.warnings(), [""; 0]);
    let report = sandbox.report("out");
    assert!(
        report["whole_node"]["energy"].is_null() && report["whole_node"]["network_in"].is_null()
    );
    let unavailable = sandbox.read_json("out/experiment.json")["unavailable"].to_string();
    assert_has(&unavailable, "did not advance");
    assert_has(&unavailable, "no network interface");
    if have("h5ls") {
        let listing = sandbox.command("h5ls").args(["-r", "out/series.h5"]).expect(0).stdout;
        assert_has(&listing, "Filesystem");
        assert!(!listing.contains("Energy") && !listing.contains("Network"), "{listing}");
    }
}

#[test]
fn real_traffic_on_loopback_is_counted() {
    use std::io::{Read, Write};
    let sandbox = Sandbox::new();
    let mut run = sandbox.perfrig("run -o out --set network.interfaces=lo -- sh -c");
    let (mut perfrig, _) = run.arg("echo $$; cat").stdin(std::process::Stdio::piped()).start();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut sender = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    std::thread::spawn(move || sender.write_all(&vec![0; 20 << 20]).unwrap());
    listener.accept().unwrap().0.read_to_end(&mut Vec::new()).unwrap();
    perfrig.wait().unwrap();
    // Whatever else uses the interface can only add to it.
    assert!(value(&sandbox.report("out")["whole_node"]["network_in"]) >= 20.0 * MIB);
}

#[test]
fn what_a_sum_leaves_out_is_named_wherever_it_is_shown() {
    let sandbox = Sandbox::new();
    machine(&sandbox, "root", 1, 0);
    sandbox.put("root/proc/self/mountinfo", "50 1 0:50 / /scratch rw - gpfs gpfs0 rw");
    sandbox.put("root/sys/class/infiniband/irdma0/ports/1/state", "4: ACTIVE");
    let ran = sandbox.run("run -o out --sysroot root -- sleep 0.1");
    let node = &sandbox.report("out")["whole_node"];
    assert_eq!(node["filesystem_read"]["caveats"][0], "without GPFS");
    assert_eq!(node["network_in"]["caveats"][0], "without irdma0:1");
    let page = sandbox.read("out/report.html");
    let series = sandbox.run("series summary out").stdout;
    for text in [&ran.stderr, &page, &series] {
        assert_has(text, "without GPFS");
        assert_has(text, "without irdma0:1");
    }
}
