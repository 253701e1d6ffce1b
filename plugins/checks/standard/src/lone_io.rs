//! One rank reads or writes for all, while the others wait.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry, FileOperation};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::quantity;

use crate::file_calls::{Calls, file_name, files_of, is_in_call, place_with_call};
use crate::times::Times;
use crate::words::{in_call_and_caller, place};

export_check!(LoneIo, "lone_io", "One rank doing the I/O");

/// Formatting and parsing are most of the time of text.
fn is_io(entry: &Entry) -> bool {
    is_in_call(entry) || entry.activity == Activity::Computing && !entry.place.call.is_empty()
}

fn find(times: &Times, lone: &Calls) -> Option<Finding> {
    let rank = lone.main()?.ranks.only()?;
    let own = lone.filter(|path| path.ranks.only() == Some(rank));
    let data = own.filter(|it| matches!(it.operation, FileOperation::Read | FileOperation::Write));
    let (main, entries) = (data.main()?, own.entries(times, is_io));
    // Each rank may have a file of its own.
    let others = lone.filter(|path| path.ranks.only() != Some(rank));
    let waiting = times
        .ranks_waiting_for(&entries)
        .filter(|_| others.sum().seconds < 0.5 * own.sum().seconds)?;
    let mut stake = times.with_team(&entries);
    // Shared out, the work itself remains.
    stake.seconds -= entries.seconds();
    if !times.matters(stake.seconds) || !entries.has_enough_samples() {
        return None;
    }
    let (file, at, verb) =
        (own.file(main)?, place_with_call(main, &entries), main.operation.noun());
    let title = format!(
        "Rank {rank} alone {verb}s {}, and the others wait for {}",
        file_name(file),
        times.of_run(stake.seconds)
    );
    let bytes = quantity(file.calls_of(main.operation).bytes as f64, "B");
    let text = format!(
        "It {verb}s {bytes} {}.{waiting}{}",
        in_call_and_caller(&at),
        times.line_hint([&at])
    );
    let advice = format!(
        "In {}, let each rank {verb} its own part, with MPI_File_{verb}_at_all, parallel HDF5 or a file \
         for each rank. Or {verb} less, and binary data instead of text.",
        place(&at)
    );
    Some(
        times
            .finding(stake, title, text, advice)
            .command(times.evidence.commands.on_input("profile files")),
    )
}

struct LoneIo;

impl Check for LoneIo {
    const ORDER: u32 = 44;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        evidence.mpi.as_ref().ok_or("it needs MPI's calls")?;
        let lone = Calls::select(files_of(&times)?, |path, _| {
            // MPI-IO chooses its own writers.
            path.ranks.only().is_some() && !path.place.call.starts_with("MPI_")
        });
        Ok(Vec::from_iter(find(&times, &lone)))
    }
}
