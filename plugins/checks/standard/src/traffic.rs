//! The `outlier` that moves far more data than the other nodes.
//!
//! The counters are the whole node's, and say nothing of the time that the data costs. So the finding
//! says whose traffic it may be, and gives way to every finding about time.

use perfrig_machine::MIB;
use perfrig_sdk::account::Kind;
use perfrig_sdk::check::{Evidence, Finding, Limit, Node};
use perfrig_series::{find_outliers, median};
use perfrig_settings::format::{percent, quantity};

use crate::group::heaviest;

/// Of two, either could be the odd one.
pub const FEWEST_NODES: usize = 3;
/// In a grid, a rank in the middle has twice the neighbours of one in a corner.
const FACTOR: Limit = Limit::new("a node's traffic, in times the median", 5.0, "");
const LEAST_EXCESS: f64 = 64.0 * MIB;
/// A node's own services stay below this.
const LEAST_RATE: f64 = 5.0 * MIB;
const SHARE: f64 = 0.05;

struct Traffic {
    what: &'static str,
    bytes: fn(&Node) -> Option<f64>,
    /// As `series plot` selects it.
    series: &'static str,
    remedy: &'static str,
}

const KINDS: [Traffic; 2] = [
    Traffic {
        what: "network traffic",
        bytes: |node| node.network_bytes,
        series: "Network",
        remedy: "If its ranks gather or hand out data for all, use collective calls, or spread that task.",
    },
    Traffic {
        what: "file traffic",
        bytes: |node| node.filesystem_bytes,
        series: "Filesystem",
        remedy: "If its ranks read or write for all, let each rank handle its own part, as with MPI-IO.",
    },
];

/// The share of the run in which data can have held the job up.
fn moving_share(evidence: &Evidence) -> Option<f64> {
    let account = evidence.account().ok()?;
    let setup = evidence.mpi_setup_seconds() / account.seconds();
    Some((account.share(Kind::Mpi) + account.share(Kind::Io) - setup).max(0.0))
}

fn of_kind(evidence: &Evidence, kind: &Traffic) -> Option<Finding> {
    let of_rank = |node: &Node| Some((kind.bytes)(node)? / node.tasks.len().max(1) as f64);
    let known = evidence.nodes.iter().filter_map(|node| Some((node, of_rank(node)?)));
    let count = Some(known.clone().count()).filter(|count| *count >= FEWEST_NODES)?;
    let middle = median(known.clone().map(|node| node.1).collect())?;
    let moving = moving_share(evidence);
    // The first node often gathers and writes the results, which is fine unless the job waits for it.
    let may_count = |node: &Node| {
        node.tasks.iter().all(|task| task.rank > 0) || moving >= Some(Finding::LEAST_SHARE)
    };
    let (node, most) = heaviest(known.clone().filter(|it| may_count(it.0)), |it| it.1)?;
    let ranks = node.tasks.len().max(1) as f64;
    let least = LEAST_EXCESS.max(LEAST_RATE * evidence.wall_seconds) / ranks;
    // A small excess would look large beside a small median.
    let factor = most / middle.max(least / FACTOR.value());
    let by_name = known.map(|(node, bytes)| (node.name.clone(), bytes)).collect();
    let is_far = find_outliers("", "B", least, by_name).iter().any(|far| far.node == node.name);
    if !FACTOR.is_reached_by(factor) || !is_far {
        return None;
    }
    let (name, what) = (&node.name, kind.what);
    let title = match most / middle {
        times if times < 100.0 => {
            format!("Node {name} has {times:.0} times the {what} of the others")
        }
        _ => format!("Node {name} has far more {what} than the others"),
    };
    let mut text = format!(
        "It moved {} for each of its ranks, and the median of the {count} nodes is {}. {}",
        quantity(most, "B"),
        quantity(middle, "B"),
        match node.is_shared {
            Some(false) => "No other work was seen there.",
            Some(true) => "Other work ran there too, and the traffic may be its own.",
            None => "That is the whole node's traffic, with that of any other job.",
        },
    );
    if let Some(share) = moving {
        text += &format!(" MPI and waits for I/O take {} of the run.", percent(share));
    }
    let advice = match node.is_shared {
        Some(false) => kind.remedy.into(),
        _ => format!("Measure again on nodes of your own (sbatch --exclusive). {}", kind.remedy),
    };
    let command = evidence.commands.on_input(&format!("series plot -s {}", kind.series));
    let share = moving.map_or(SHARE, |moving| moving.min(SHARE));
    Some(Finding::new(share, title, text).advice(advice).command(command).without_gain())
}

/// One for both kinds, since a parallel file system's traffic goes through the network too.
pub fn finding(evidence: &Evidence) -> Option<Finding> {
    let [network, files] = KINDS.each_ref().map(|kind| of_kind(evidence, kind));
    files.or(network)
}
