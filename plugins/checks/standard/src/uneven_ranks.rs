//! The `imbalance` of ranks whose calls of MPI were measured.

use perfrig_sdk::account::Cause;
use perfrig_sdk::check::Finding;
use perfrig_settings::format::quantity;

use crate::file_calls::uses_files;
use crate::group::is_work;
use crate::ranks::{Ranks, work_at};
use crate::words::function;

/// Of the busiest rank's work.
const IDLE_SHARE: f64 = 0.05;

fn idle_rank(ranks: &Ranks, seconds: f64) -> Finding {
    let (load, rank) = (&ranks.mpi.load, ranks.mpi.load.idlest_rank);
    let [least, most] =
        [load.least_seconds, load.most_seconds].map(|seconds| quantity(seconds, "s"));
    let work =
        load.heaviest.first().map_or(String::new(), |it| format!(" in {}", function(&it.place)));
    let mut text = format!("Outside MPI, rank {rank} needs {least}, and the others up to {most}.");
    ranks.longest_wait().inspect(|call| text += &format!(" {}", ranks.who_waits(call)));
    let advice = format!(
        "Give rank {rank} a share of the work{work}. If it only hands out work, more ranks make its CPU count less."
    );
    let title = format!("The load is unevenly spread: rank {rank} has hardly any work");
    ranks.times.finding(ranks.stake(seconds), title, text, advice)
}

pub fn finding(ranks: &Ranks) -> Option<Finding> {
    let (Ranks { times, mpi }, seconds) = (ranks, ranks.uneven_seconds());
    let (load, call) = (&mpi.load, ranks.longest_wait());
    if !times.matters(seconds) {
        return None;
    }
    let (rank, cause) = (load.busiest_rank, load.excess.first());
    let is_sender = call.is_some_and(|call| {
        call.wait_state == "mpi_latesender" && call.time.waiting_seconds > 0.5 * seconds
    });
    let is_idle = load.least_seconds < IDLE_SHARE * load.most_seconds;
    // Then the others are even, and none of them is to blame.
    if is_idle && mpi.ranks > 2 && load.most_seconds / f64::from(mpi.ranks) > 0.7 * seconds {
        return Some(idle_rank(ranks, seconds));
    }
    let title = match is_sender {
        true => {
            format!("The load is unevenly spread: rank {rank} has more work, and is a late sender")
        }
        false => format!("The load is unevenly spread: the other ranks wait for rank {rank}"),
    };
    let [most, mean] = [load.most_seconds, load.mean_seconds].map(|seconds| quantity(seconds, "s"));
    let mut text = format!("Outside MPI, rank {rank} needs {most}, against a mean of {mean}.");
    if let Some(cause) = cause {
        let (more, at) = (quantity(cause.thread_seconds, "s"), work_at(cause));
        text += &format!(" It has {more} more than the mean {at}.");
    }
    call.inspect(|call| text += &format!(" {}", ranks.who_waits(call)));
    text += &times.line_hint(cause.map(|cause| &cause.place));
    let work = cause.map_or(String::new(), |cause| format!(" in {}", function(&cause.place)));
    let mut advice =
        format!("Divide the work{work} more evenly among the ranks: give rank {rank} less of it.");
    if is_idle {
        advice += &format!(
            " If rank {} is only meant to hand out work, let it take a share, or use more ranks.",
            load.idlest_rank
        );
    } else if is_sender {
        advice += " If the message does not depend on that work, send it first.";
    }
    let mut finding = times.finding(ranks.stake(seconds), title, text, advice);
    // These times leave out the waits for a CPU. The checks on files know more of a line that uses one.
    let is_plain = |it: &Cause| is_work(it.activity) && !uses_files(times, &it.place);
    finding.is_no_symptom = times.evidence.had_cpus().is_err() && cause.is_none_or(is_plain);
    Some(finding)
}
