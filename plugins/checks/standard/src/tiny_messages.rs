//! Messages and collectives that cost by their number, and not by their size.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_sdk::parallel::MpiCall;
use perfrig_settings::format::{count, quantity};

use crate::group::heaviest;
use crate::ranks::Ranks;
use crate::words::{by_function, in_call};

export_check!(TinyMessages, "tiny_messages", "Many tiny messages");

fn finding(ranks: &Ranks) -> Option<Finding> {
    let (times, [transfer, waiting]) = (&ranks.times, ranks.tiny_seconds());
    let seconds = transfer + waiting;
    // The code that sends them is the cause, whichever side has the time.
    let is_collective = |call: &MpiCall| {
        !["Wait", "Test", "ecv", "robe", "Start", "Request"]
            .iter()
            .any(|it| call.place.call.contains(it))
    };
    let sent = |call: &MpiCall| {
        if call.messages > 0 || !is_collective(call) { call.messages } else { call.count }
    };
    let call = heaviest(ranks.tiny_calls().filter(|it| sent(it) > 0), |call| sent(call) as f64)?;
    if !times.matters(seconds) {
        return None;
    }
    let bytes =
        call.bytes_sent.max(call.bytes_received.filter(|_| call.messages == 0)).unwrap_or(0);
    let (number, size) = (count(sent(call) as f64), quantity((bytes / sent(call)) as f64, "B"));
    let (at, time) = (in_call(&by_function(&call.place)), times.of_run(seconds));
    let hint = times.line_hint([&call.place]);
    let (title, text, advice) = if call.messages > 0 {
        let all: u64 = ranks.mpi.message_sizes.iter().map(|class| class.count).sum();
        let only =
            ranks.mpi.peers.heaviest.iter().find(|it| it.messages > all / 10 * 9).map(|it| it.from);
        let who = only.map_or("The ranks send".into(), |rank| format!("Rank {rank} sends"));
        (
            format!("Many tiny messages take {time}"),
            format!("{who} {number} messages of {size} on average {at}.{hint}"),
            "Collect the values for each rank in one buffer, and send that as one message.",
        )
    } else {
        (
            format!("Many tiny collective calls take {time}"),
            format!(
                "The ranks make {number} small calls in all, with {size} on average, {at}.{hint}"
            ),
            "Combine several values in one call, or make the call only every few steps.",
        )
    };
    Some(times.finding(ranks.stake(seconds), title, text, advice.into()))
}

struct TinyMessages;

impl Check for TinyMessages {
    const ORDER: u32 = 58;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Ranks::new(evidence)?)))
    }
}
