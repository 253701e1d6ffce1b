//! What the default run costs, with its samples, its looks and its preloaded library.
//!
//! The plain and the measured run share one core at one time, so both meet the same neighbours.

use std::path::Path;

use crate::call_paths::with_sources;
use crate::timing::{Target, median, print, run};

const ROUNDS: usize = 5;
const LEAST_SECONDS: f64 = 5.0;

/// Each has a name, a build, and a command that ends in the number which sets its length.
const WORKLOADS: [(&str, &str, &str); 9] = [
    ("calls", "gcc -O2 -g calls.c -o plain", "./plain "),
    ("particles", "g++ -O2 -g particles.cpp -o plain", "./plain "),
    ("200 threads", "gcc -O2 -g -pthread threads.c -o plain", "./plain "),
    ("system calls", "true", "dd if=/dev/zero of=zeros bs=512 conv=sparse count="),
    ("tiny writes", "gcc -O2 -g writes.c -o plain", "./plain "),
    ("small allocations", "gcc -O2 -g allocate.c -o plain", "./plain small "),
    ("large allocations", "gcc -O2 -g allocate.c -o plain", "./plain large "),
    ("compilers", "true", "sh repeat.sh gcc:-O2:-c:calls.c:-o:$$.o "),
    ("tiny programs", "true", "sh repeat.sh /bin/true "),
];

const REPEAT: &str = r#"for _ in $(seq "$2"); do IFS=:; eval $1; done"#;

/// Their CPU times, on one core.
pub fn at_once<const N: usize>(commands: [String; N], directory: &Path) -> [f64; N] {
    let cpu = perfrig_machine::cpus::allowed(0).unwrap().pop_last().unwrap();
    std::thread::scope(|scope| {
        let measure = |words| run(&format!("taskset -c {cpu} {words}"), directory).cpu_seconds;
        commands.map(|words| scope.spawn(move || measure(words))).map(|run| run.join().unwrap())
    })
}

pub fn beside_the_plain_run() {
    for (name, build, command) in WORKLOADS {
        let directory = with_sources();
        let directory = directory.path();
        std::fs::write(directory.join("repeat.sh"), REPEAT).unwrap();
        run(build, directory);
        let mut length = 1.0;
        let seconds = loop {
            match run(&format!("{command}{length}"), directory).cpu_seconds {
                seconds if seconds < 0.3 => length *= 4.0,
                seconds => break seconds,
            }
        };
        let command = format!("{command}{}", (length * LEAST_SECONDS / seconds).ceil());
        let measured = format!("{} run -- {command}", env!("CARGO_BIN_EXE_perfrig"));
        let round = |_| at_once([measured.clone(), command.clone()], directory);
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let plain = median(rounds.iter().map(|[_, plain]| *plain).collect());
        let ratio = median(rounds.iter().map(|[ours, plain]| ours / plain).collect());
        let what = format!("{name}: CPU time, plain run");
        print(&what, "s", ratio * plain, plain, Target::Ratio(1.02));
    }
}
