//! What `perfrig score -r` costs on a large profile, beside pycubexr reading its visits and time.

use std::fs::File;
use std::path::Path;

use perfrig_profile::{
    CallPath, Cell, Definitions, Location, Metric, Node, Process, Region, ValueType, Writer,
};

use crate::timing::{Cost, Target, median, print, run};

const CALL_PATHS: usize = 110_000;
const REGIONS: usize = 2_000;
const ROUNDS: usize = 5;

pub fn large_profile() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let directory = tempfile::tempdir_in(target).unwrap();
    let link = |to: &Path, name: &str| {
        std::os::unix::fs::symlink(to, directory.path().join(name)).unwrap()
    };
    link(&target.with_file_name("python-tools"), "tools");
    link(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/rigs/pycubexr-read"), "read");
    let has_peer = std::process::Command::new(directory.path().join("tools/bin/python"))
        .args(["-c", "import pycubexr"])
        .output();
    if !has_peer.is_ok_and(|import| import.status.success()) {
        return println!("SKIPPED score, which needs the pycubexr that tests/run installs");
    }
    write_profile(&directory.path().join("32.cubex"), 32);
    write_profile(&directory.path().join("320.cubex"), 320);

    let commands = [
        "perfrig score -r 32.cubex",
        "tools/bin/python read --load-only 32.cubex",
        "perfrig score -r 320.cubex",
    ];
    let rounds: Vec<[Cost; 3]> =
        (0..ROUNDS).map(|_| commands.map(|command| run(command, directory.path()))).collect();
    let medians = |figure: fn(&Cost) -> f64| {
        [0, 1, 2].map(|at| median(rounds.iter().map(|round| figure(&round[at])).collect()))
    };
    let [ours, peers, larger] = medians(|cost| cost.wall_seconds);
    print("score -r, 110,000 paths x 32, pycubexr", "s", ours, peers, Target::Ratio(0.1));
    print("score -r x 320, our own x 32", "s", larger, ours, Target::Ratio(10.0));
    let [ours, peers, larger] = medians(|cost| cost.peak_megabytes);
    print("peak memory of score -r x 32, pycubexr", "MB", ours, peers, Target::Value(100.0));
    print("peak memory x 320, our own x 32", "MB", larger, ours, Target::Value(100.0));
}

fn scrambled(number: usize) -> usize {
    ((number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize
}

/// Each call path has ten callees, down to five levels below the root.
fn call_tree() -> Vec<CallPath> {
    let (mut paths, mut waiting) = (Vec::new(), vec![(None, 0)]);
    while let Some((parent, depth)) = waiting.pop().filter(|_| paths.len() < CALL_PATHS) {
        let id = paths.len();
        paths.push(CallPath { parent, region: scrambled(id) % REGIONS, ..CallPath::default() });
        waiting.extend([(Some(id), depth + 1); 10].iter().filter(|_| depth < 5));
    }
    paths
}

/// With Score-P's four standard metrics, and one thread in each rank, which is the most work.
fn write_profile(file: &Path, ranks: usize) {
    let extreme =
        |name: &str, value_type| Metric { name: name.into(), value_type, ..Metric::default() };
    let region = |id| Region {
        name: format!("function_{id}"),
        paradigm: "compiler".into(),
        ..Region::default()
    };
    let definitions = Definitions {
        metrics: vec![
            Metric::visits(),
            Metric::time(),
            extreme("min_time", ValueType::MinDouble),
            extreme("max_time", ValueType::MaxDouble),
        ],
        regions: (0..REGIONS).map(region).collect(),
        call_paths: call_tree(),
        nodes: vec![Node::default()],
        processes: (0..ranks as u64).map(|rank| Process { rank, ..Process::default() }).collect(),
        locations: (0..ranks).map(|process| Location { process, ..Location::default() }).collect(),
        ..Definitions::default()
    };
    let mut subtree = vec![1.0; CALL_PATHS];
    for (id, path) in definitions.call_paths.iter().enumerate().skip(1).rev() {
        subtree[path.parent.unwrap()] += subtree[id];
    }
    let mut writer = Writer::new(File::create(file).unwrap(), &definitions).unwrap();
    write_metric(&mut writer, 0, |path, rank| 1 + scrambled(path + rank) as u64 % 1000);
    for metric in 1..4 {
        write_metric(&mut writer, metric, |path, rank| subtree[path] * (100 + rank) as f64 * 1e-5);
    }
    writer.finish().unwrap().sync_all().unwrap();
}

fn write_metric<T: Cell>(
    writer: &mut Writer<File>,
    metric: usize,
    value: impl Fn(usize, usize) -> T,
) {
    let fill = |path: usize, row: &mut [T]| {
        row.iter_mut().enumerate().for_each(|(rank, cell)| *cell = value(path, rank));
        Ok(())
    };
    writer.write_metric(metric, fill).unwrap();
}
