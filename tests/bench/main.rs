//! The benchmark suite: `cargo bench -p perfrig`, or with `-- NAME` the parts whose name has that.
//! Each figure stands beside a peer's from the same run.

mod account;
mod call_paths;
mod counters;
mod loops;
mod memory;
mod merge_cost;
mod messages;
mod page;
mod python;
#[path = "../cli/python/stacks.rs"]
#[allow(dead_code, reason = "the tests use more of it")]
mod python_stacks;
mod ranks_cost;
mod run_cost;
mod score_cost;
mod series_cost;
mod stacks;
mod timing;

const PARTS: &[(&str, fn())] = &[
    ("run-start", run_cost::start_up),
    ("run-sampling", run_cost::sampling),
    ("calls-visit", call_paths::cost_of_a_visit),
    ("calls-runs", call_paths::whole_runs),
    ("account", account::beside_the_plain_run),
    ("memory-remedies", memory::remedies),
    ("python-cost", python::cost),
    ("python-lines", python::lines),
    ("messages", messages::cost),
    ("loops", loops::promises),
    ("stacks", stacks::whole_runs),
    ("calls-merge", merge_cost::many_ranks),
    ("ranks", ranks_cost::ten_thousand),
    ("page", page::ten_thousand_ranks),
    ("score", score_cost::large_profile),
    ("counters-start", counters::start_up),
    ("counters-markers", counters::markers),
    ("series", series_cost::beside_sh5util),
];

fn main() {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let [role, directory, ranks] = &wanted[..]
        && role == merge_cost::CHILD
    {
        return merge_cost::child(directory.as_ref(), ranks.parse().unwrap());
    }
    println!("{:<52} {:>10} {:>10} {:>7}  target", "", "perfrig", "peer", "ratio");
    for (name, part) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|word| name.contains(word)) {
            part();
        }
    }
}
