//! The command's modes, on software events.

use super::{cells, total};
use crate::support::*;

#[test]
fn faults_on_all_cpus_agree_with_perf_and_with_run() {
    if !may_count() || !have("perf") {
        return;
    }
    let sandbox = Sandbox::with_probe();
    let stat = sandbox.sh("perf stat -x, -e page-faults:u ./probe children 40");
    let faults: f64 = stat.stderr.split(',').next().unwrap().parse().unwrap();
    sandbox.run("counters -g SOFTWARE -o out.json ./probe children 40");
    let results = &sandbox.read_json("out.json")["results"][0];
    assert_near(total(results, "PAGE_FAULTS"), faults, 0.05 * faults);
    assert!(cells(results, "PAGE_FAULTS").iter().all(|cell| cell["coverage"].is_null()));

    sandbox.run("run -g page-faults -o out -- ./probe children 40");
    sandbox.sh("out/reproduce.sh -o again");
    for directory in ["out", "again"] {
        let report = sandbox.report(directory);
        assert_eq!(report["counters"][0]["group"], "page-faults");
        // The preloaded library adds some 30 to each of the 41 processes.
        let added = value(event(&report, "page-faults")) - faults;
        assert!((-0.05 * faults..45.0 * 41.0).contains(&added), "{added} more than {faults}");
    }
    sandbox.says("run -g SOFTWAR -- true", 2, "did you mean 'SOFTWARE'?");
}

#[test]
fn the_program_keeps_its_status_output_and_surroundings() {
    let sandbox = Sandbox::new();
    sandbox.put(
        "show",
        "grep Cpus_allowed_list /proc/self/status; ulimit -n; env; ls /proc/self/fd; exit 7",
    );
    let plain = sandbox.shell("sh show").expect(7).stdout;
    let counted =
        sandbox.shell(r#""$PERFRIG" counters -c N:0 -g CLOCK -o out.txt sh show"#).expect(7);
    assert_eq!(counted.stdout, plain);
    assert_has(&sandbox.read("out.txt"), "Runtime (RDTSC) [s]");
    sandbox.put("die", "kill -9 $$");
    sandbox.perfrig("counters -g SOFTWARE sh die").expect(137);
    sandbox.perfrig("counters -g SOFTWARE -o never.csv ./absent").expect(127);
    sandbox.says("counters -g SOFTWARE -o no/out.csv touch ran", 125, "no/out.csv");
    assert_eq!(sandbox.list("."), ["die", "out.txt", "show"]);
}

#[test]
fn what_cannot_be_counted_is_a_dash_with_a_reason() {
    let sandbox = super::simulated::machine("GenuineIntel", 6, 85, 7);
    let ran = sandbox.run("counters --sysroot root -c 0 -O -g CLOCK true");
    assert_has(&ran.stdout, "CPU type:,Intel Cascadelake SP processor,,\nCPU clock:,2.4 GHz,,\n");
    assert_has(&ran.stdout, "PWR_PKG_ENERGY,PWR0,-,\nUNCORE_CLOCK,UBOXFIX,-,\n");
    assert_has(&ran.stdout, "\nCPI,-,,\n");
    assert_has(&ran.stderr, "CPU_CLK_UNHALTED_REF: the kernel sees no hardware PMU");
    assert_has(&ran.stderr, "no value for Energy [J], Power [W]: PWR_PKG_ENERGY was not counted");
}

#[test]
fn a_timeline_adds_up_and_groups_take_turns() {
    let Some(sandbox) = may_count().then(Sandbox::with_probe) else { return };
    let ran = sandbox.run("counters -t 20ms -g task-clock ./probe burn 0.3");
    let lines = ran.stderr.lines().filter(|line| line.starts_with("1 "));
    let clock = |line: &str| {
        let fields: Vec<&str> = line.split(' ').collect();
        fields[4..][..fields[2].parse().unwrap()]
            .iter()
            .map(|field| field.parse::<f64>().unwrap())
            .sum::<f64>()
    };
    let amounts: Vec<f64> = lines.map(clock).collect();
    assert!(amounts.len() > 3 && (0.25e9..1e9).contains(&amounts.iter().sum()), "{}", ran.stderr);

    let mut turns =
        sandbox.perfrig("counters -T 20ms -g SOFTWARE -g SOFTWARE -o %j_%r.json ./probe burn 0.4");
    turns.env("SLURM_JOB_ID", "12").env("SLURM_PROCID", "3").expect(0);
    let results = sandbox.read_json("12_3.json");
    let [first, second] = [0, 1].map(|at| total(&results["results"][at], "CPU time [s]"));
    assert!(
        first > 0.0 && second > 0.0 && (0.2..0.75).contains(&(first + second)),
        "{first} {second}"
    );
}

#[test]
fn links_answer_to_likwids_names() {
    let sandbox = Sandbox::new();
    for (name, flags, expected) in [
        ("likwid-perfctr", "-f -M 1 -a", "SOFTWARE"),
        ("likwid-pin", "-p", "Domain N:"),
        ("likwid-powermeter", "-h", "energy"),
        ("likwid-topology", "", "Cache Topology"),
    ] {
        assert_has(
            &sandbox.sh(&format!(r#"ln -s "$PERFRIG" {name}; ./{name} {flags}"#)).stdout,
            expected,
        );
    }
}
