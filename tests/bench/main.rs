//! The benchmark suite: `cargo bench -p perfrig`, or with `-- NAME` the parts whose name has that.
//! Each figure stands beside a peer's from the same run.

mod counters;
mod run_cost;
mod timing;

const PARTS: [(&str, fn()); 4] = [
    ("run-start", run_cost::start_up),
    ("run-sampling", run_cost::sampling),
    ("counters-start", counters::start_up),
    ("counters-markers", counters::markers),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    println!("{:<52} {:>10} {:>10} {:>7}  target", "", "perfrig", "peer", "ratio");
    for (name, part) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|word| name.contains(word)) {
            part();
        }
    }
}
