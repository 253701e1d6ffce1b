//! What call paths cost, beside the plain build, uftrace and Score-P, and how true they are.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use perfrig_profile::{Profile, region_summary};

use crate::timing::{Target, median, print, run};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/workloads");
const ROUNDS: usize = 7;
const LEAST_SECONDS: f64 = 2.0;
/// In one round of `calls`.
const VISITS: f64 = 208_464.0;

pub struct Workload {
    pub name: &'static str,
    pub build: &'static str,
    /// What comes before the number that sets its length.
    pub arguments: &'static str,
    /// Each heavy function, and the functions whose time perf shows apart and perfrig throttles.
    heavy: &'static [(&'static str, &'static [&'static str])],
}

pub const WORKLOADS: [Workload; 3] = [
    Workload {
        name: "calls",
        build: "gcc -O2 calls.c",
        arguments: "",
        heavy: &[
            ("heavy_sort", &[]),
            ("heavy_smooth", &[]),
            ("hash_block", &["mix_leaf", "clamp_leaf"]),
        ],
    },
    Workload {
        name: "particles",
        build: "g++ -O2 particles.cpp",
        arguments: "",
        heavy: &[
            ("sim::step", &["sim::Drag::apply", "sim::Spring::apply", "sim::operator/"]),
            ("sim::histogram", &["sim::operator*"]),
            ("std::__introsort_loop", &[]),
            ("sim::sort_by_x", &["std::__unguarded_linear_insert"]),
        ],
    },
    Workload {
        name: "stencil",
        build: "mpicc -O2 -fopenmp stencil.c",
        arguments: "256 ",
        heavy: &[("relax_row", &["average4", "abs_diff"])],
    },
];

pub fn is_installed(program: &str) -> bool {
    let found = perfrig_machine::find_program(program.as_ref()).is_some();
    if !found {
        println!("SKIPPED what needs {program}, which is not installed");
    }
    found
}

pub fn with_sources() -> tempfile::TempDir {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for (name, path) in perfrig_machine::entries(SOURCES) {
        std::fs::copy(path, directory.path().join(name)).unwrap();
    }
    directory
}

/// Each command's wall times, taken in turns.
pub fn in_turns<const N: usize>(
    commands: [String; N],
    rounds: usize,
    directory: &Path,
) -> [Vec<f64>; N] {
    let mut seconds = [(); N].map(|()| Vec::new());
    // Each round starts with another command, so that none always follows the same.
    for turn in (0..rounds).flat_map(|round| round..round + N).map(|step| step % N) {
        seconds[turn].push(run(&commands[turn], directory).wall_seconds);
    }
    seconds
}

fn least(seconds: &[f64]) -> f64 {
    seconds.iter().copied().fold(f64::MAX, f64::min)
}

pub fn cost_of_a_visit() {
    let directory = with_sources();
    let directory = directory.path();
    run("gcc -O2 calls.c -o plain", directory);
    run("perfrig instrument gcc -O2 calls.c -o ours", directory);
    let peers = [
        (
            "uftrace",
            "gcc -O2 -pg calls.c -o peer",
            "uftrace record --no-libcall ./peer",
            Target::Ratio(0.2),
        ),
        ("scorep", "scorep gcc -O2 calls.c -o peer", "./peer", Target::None),
    ];
    for (peer, build, measure, target) in peers.into_iter().filter(|row| is_installed(row.0)) {
        run(build, directory);
        let commands = ["./plain", "perfrig run --no-throttle -- ./ours", measure]
            .map(|command| format!("{command} 100"));
        let [plain, ours, theirs] = in_turns(commands, ROUNDS, directory)
            .map(|seconds| least(&seconds) * 1e9 / (100.0 * VISITS));
        print(&format!("added to a visit, {peer}"), "ns", ours - plain, theirs - plain, target);
    }
}

pub fn whole_runs() {
    for workload in
        WORKLOADS.iter().filter(|workload| is_installed(workload.build.split(' ').next().unwrap()))
    {
        let Workload { name, build, arguments, .. } = workload;
        let directory = with_sources();
        let directory = directory.path();
        run(&format!("{build} -o plain"), directory);
        run(&format!("perfrig instrument {build} -o ours"), directory);
        let command = |before: &str, length: u32| {
            format!("env OMP_NUM_THREADS=1 {before} {arguments}{length}")
        };
        let mut length = 1000;
        while run(&command("./plain", length), directory).wall_seconds < 1.1 * LEAST_SECONDS {
            length += length / 3;
        }
        let perfrig = env!("CARGO_BIN_EXE_perfrig");
        run(&command(&format!("{perfrig} run -o first -- ./ours"), length), directory);
        let finetuned = format!("{perfrig} run --strategy finetuned --from first -- ./ours");
        let commands = ["./plain", "./ours", &format!("{perfrig} run -- ./ours"), &finetuned];
        let [plain, alone, initial, finetuned] =
            in_turns(commands.map(|before| command(before, length)), ROUNDS, directory);
        for (what, seconds, target) in [
            ("instrumented alone", alone, Target::None),
            ("initial", initial, Target::Ratio(1.10)),
            ("finetuned", finetuned, Target::Ratio(1.03)),
        ] {
            // The machine's speed drifts, so each run is compared with the plain one of its round.
            let ratio =
                median(seconds.iter().zip(&plain).map(|(ours, plain)| ours / plain).collect());
            let plain = median(plain.clone());
            print(&format!("{name}: {what}, plain build"), "s", ratio * plain, plain, target);
        }
        if is_installed("perf") {
            run(
                &format!("perf record -e cpu-clock -o perf.data {}", command("./plain", length)),
                directory,
            );
            compare_shares(workload, directory);
        }
    }
}

/// Without a C++ function's return type, template arguments and parameters.
pub fn short(name: &str) -> &str {
    let head = name.split(['(', '<']).next().unwrap_or_default();
    head.rsplit(' ').next().unwrap_or_default()
}

/// Those of each function in `plain`, from `perf.data`.
pub fn perf_samples(directory: &Path) -> BTreeMap<String, f64> {
    let report = "report -i perf.data --stdio --no-children -n --dsos plain -F sample,sym";
    let report =
        Command::new("perf").args(report.split(' ')).current_dir(directory).output().unwrap();
    let mut theirs = BTreeMap::<String, f64>::new();
    for (samples, name) in
        String::from_utf8_lossy(&report.stdout).lines().filter_map(|line| line.split_once("[.] "))
    {
        *theirs.entry(short(name.trim()).into()).or_default() +=
            samples.trim().parse::<f64>().unwrap();
    }
    theirs
}

/// Both as shares of the time in the program's own functions.
fn compare_shares(workload: &Workload, directory: &Path) {
    let (theirs, mut ours) = (perf_samples(directory), BTreeMap::<String, f64>::new());
    let regions = region_summary(&Profile::open(directory.join("first")).unwrap()).unwrap();
    for region in
        regions.iter().filter(|region| region.paradigm != "mpi" && region.paradigm != "measurement")
    {
        *ours.entry(short(&region.name).into()).or_default() += region.own_seconds;
    }
    for (function, leaves) in workload.heavy {
        let [ours, theirs] = [&ours, &theirs].map(|all| {
            let own: f64 = leaves.iter().chain([function]).filter_map(|name| all.get(*name)).sum();
            100.0 * own / all.values().sum::<f64>()
        });
        print(
            &format!("{}: {function}, perf record", workload.name),
            "%",
            ours,
            theirs,
            Target::Within(5.0),
        );
    }
}
