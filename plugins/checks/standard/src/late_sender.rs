//! Ranks that wait for each other although their work is even over the whole run.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};

use crate::group::{is_work, leader};
use crate::ranks::{Ranks, work_at};
use crate::words::function;

export_check!(LateSender, "late_sender", "Ranks that wait for each other");

/// Any exchange between ranks has some waiting.
const WAITING: Limit = Limit::share("waiting that uneven work does not explain", 0.15);
/// With fewer ranks at work on average, they take turns.
const MOST_AT_WORK: f64 = 1.25;

fn finding(ranks: &Ranks) -> Option<Finding> {
    let (Ranks { times, mpi }, call) = (ranks, ranks.longest_wait()?);
    let waiting = ranks.own_waiting();
    let (uneven, [_, tiny]) = (ranks.uneven_seconds(), ranks.tiny_seconds());
    let seconds = waiting - tiny - if times.matters_elsewhere(uneven) { uneven } else { 0.0 };
    if !times.reaches(WAITING, seconds) {
        return None;
    }
    let cause = call.causes.first().or(mpi.load.heaviest.first());
    let late = leader(&call.late_ranks);
    let mut text = ranks.who_waits(call);
    let who = late
        .map_or("the late rank, which is not always the same,".into(), |it| format!("rank {it}"));
    match (call.causes.first(), cause) {
        (Some(cause), _) => {
            text += &format!(" They wait because {who} is still {}.", work_at(cause))
        }
        (None, Some(work)) => text += &format!(" The heaviest work is {}.", work_at(work)),
        (None, None) => {}
    }
    text += &times.line_hint(cause.map(|cause| &cause.place));
    let work = cause.map_or(String::new(), |cause| format!(" in {}", function(&cause.place)));
    let at_work = f64::from(mpi.ranks) * mpi.load.mean_seconds / (mpi.load.mean_seconds + waiting);
    let time = times.of_run(seconds + mpi.time.waiting_seconds - waiting);
    let (title, advice) = match call.wait_state.as_str() {
        "mpi_latereceiver" => (
            format!("Senders wait for a late receiver for {time}"),
            format!(
                "Post the receive with MPI_Irecv before the work{work}, or send with MPI_Isend."
            ),
        ),
        "mpi_latesender" | "mpi_polling" if at_work < MOST_AT_WORK => (
            format!("Ranks take turns: each waits for a late sender, for {time}"),
            format!(
                "Let the ranks do the work{work} at the same time: send what the next rank needs \
                 first, or pass the work on in smaller pieces."
            ),
        ),
        "mpi_latesender" | "mpi_polling" => (
            format!("Ranks wait for a late sender for {time}"),
            format!(
                "Send before the work{work} where the message allows, or receive with MPI_Irecv and \
                 work meanwhile. Otherwise even out that work in each step."
            ),
        ),
        _ => (
            format!("Ranks take turns in being late, and wait for each other for {time}"),
            format!("Even out the work{work} within each step, or let the ranks meet less often."),
        ),
    };
    let mut finding = times.finding(ranks.stake(seconds), title, text, advice);
    // It is what an imbalance and a lack of CPUs leave of the waiting.
    finding.is_no_symptom = cause.is_none_or(|cause| is_work(cause.activity))
        && (times.matters_elsewhere(uneven) || times.evidence.had_cpus().is_err());
    Some(finding)
}

struct LateSender;

impl Check for LateSender {
    const ORDER: u32 = 64;
    const LIMITS: &[Limit] = &[WAITING];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Ranks::new(evidence)?)))
    }
}
