//! Time in MPI that is no waiting. Where that is not told apart, it is what even the rank that waits
//! least spends there.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit, is_mpi_setup};
use perfrig_sdk::parallel::MpiTime;
use perfrig_settings::format::{counted, percent, quantity};

use crate::group::heaviest;
use crate::ranks::Ranks;
use crate::times::Times;
use crate::words::{gain, in_call};

export_check!(Mpi, "mpi", "MPI's own cost, apart from waiting");

const OWN_COST: Limit = Limit::share("time in MPI without its waits, start and end", 0.2);
const OF_EACH: Limit = Limit::share("time in MPI of the rank with least", OWN_COST.value());

/// Where waiting is told apart, other checks have that.
fn beside_waiting(ranks: &Ranks) -> Option<Finding> {
    let Ranks { times, mpi } = ranks;
    let own = |time: &MpiTime| time.transfer_seconds + time.other_seconds;
    // An imbalance may show in calls whose waiting is not known.
    let hidden = (ranks.uneven_seconds() - mpi.time.waiting_seconds).max(0.0);
    let (seconds, call) = (own(&mpi.time) - hidden, heaviest(&mpi.calls, |call| own(&call.time))?);
    if !OWN_COST.is_reached_by(times.share(seconds)) {
        return None;
    }
    let (part, calls) = (times.of_run(own(&call.time)), counted(call.count as f64, "call"));
    let mut text = format!("The largest part, {part}, is {}, with {calls}", in_call(&call.place));
    let is_known = call.time.transfer_seconds > call.time.other_seconds;
    if let Some(bytes) =
        call.bytes_sent.max(call.bytes_received).filter(|bytes| is_known && *bytes > 0)
    {
        text += &format!(" of {} on average", quantity(bytes as f64 / call.count as f64, "B"));
    }
    text += &format!(".{}", times.line_hint([&call.place]));
    let advice = match call.time.other_seconds > call.time.transfer_seconds {
        true => "Make that call less often, and see that all ranks come to it together.",
        false => "Send less data, overlap the messages with work, or use fewer ranks.",
    };
    let title = format!("Much time is lost in MPI, beside its waiting: {}", times.of_run(seconds));
    Some(times.finding(ranks.stake(seconds), title, text, advice.into()))
}

struct Mpi;

impl Check for Mpi {
    const ORDER: u32 = 70;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        match Ranks::new(evidence) {
            Ok(ranks) => {
                return evidence.had_cpus().map(|()| Vec::from_iter(beside_waiting(&ranks)));
            }
            Err(why) if evidence.mpi.as_ref().is_some_and(|mpi| mpi.threads > 1) => {
                return Err(why);
            }
            Err(_) => {}
        }
        let team = evidence.team()?;
        let ranks = || team.workers.iter().filter(|worker| worker.is_master);
        if !team.has_mpi || ranks().count() < 2 {
            return Err("the program has no MPI ranks".into());
        }
        evidence.had_cpus()?;
        let runtime = ranks().map(|rank| rank.seconds).fold(0.0, f64::max);
        let least = ranks().map(|rank| rank.mpi_seconds / runtime).fold(1.0, f64::min);
        if !OF_EACH.is_reached_by(least) {
            return Ok(vec![]);
        }
        let all: f64 = ranks().map(|rank| rank.mpi_seconds).sum();
        let mut text = format!(
            "Between MPI_Init and MPI_Finalize the ranks spend {} of their {} in MPI, \
             and none less than {}.",
            percent(all / ranks().map(|rank| rank.seconds).sum::<f64>()),
            if team.is_sampled { "CPU time" } else { "time" },
            percent(least),
        );
        let calls = evidence.functions.iter().filter(|function| function.is_mpi).take(3);
        let calls: Vec<_> =
            calls.map(|call| format!("{} ({})", call.name, percent(call.seconds / all))).collect();
        if !calls.is_empty() {
            text += &format!(" The largest parts of that are {}.", calls.join(", "));
        }
        let is_talk = |entry: &Entry| entry.activity == Activity::Mpi && !is_mpi_setup(entry);
        let times = Times::new(evidence).ok();
        let talk = times.as_ref().map(|times| times.select(is_talk)).unwrap_or_default();
        if let Some((times, Entry { place, .. })) = times.zip(talk.main()) {
            text += &format!(" Most is {}.{}", in_call(place), times.line_hint([place]));
        }
        let finding = Finding::new(least, "Much time is lost in MPI", text).advice(format!(
            "Send fewer and larger messages, overlap them with work, or use fewer ranks. {}",
            gain("This", least)
        ));
        // What every rank spends in MPI is no symptom of an imbalance, which one rank does not wait for.
        let is_balanced = team.load_balance >= crate::imbalance::LEAST_BALANCE;
        let talk = talk.positions().filter(|_| is_balanced);
        Ok(vec![finding.command(&evidence.commands.profile).explains(talk)])
    }
}
