//! The analysis of logs that are made here, with clocks and sizes that one machine does not have.

use std::path::Path;

use perfrig_parallel::log::{Call, Part, Writer, kind, operation};
use perfrig_parallel::record::{Process, Site, Thread, log_file};
use perfrig_parallel::{RankFiles, Record, Run, analyse};
use perfrig_sdk::parallel::Mpi;

const MILLISECOND: u64 = 1_000_000;
const SEND: u32 = 0;
const RECEIVE: u32 = 1;
const BARRIER: u32 = 2;

fn message(site: u32, start: u64, end: u64, peer: u32, number: u64) -> Call {
    let kind = if site == SEND { kind::SEND } else { kind::RECEIVE }.into();
    let parts = vec![Part { kind, peer, number, ..Part::default() }];
    Call { site, start, length: end - start, parts, ..Call::default() }
}

fn barrier(start: u64, end: u64, [rank, size]: [u32; 2], number: u64) -> Call {
    let (kind, operation) = (kind::COLLECTIVE.into(), operation::BARRIER.into());
    let parts = vec![Part { kind, operation, rank, size, number, ..Part::default() }];
    Call { site: BARRIER, start, length: end - start, parts, ..Call::default() }
}

/// Each rank is on a node of its own, whose `clock` it gets with a true time.
fn leave(
    directory: &Path,
    [rank, size]: [u32; 2],
    calls: impl Iterator<Item = Call>,
    clock: impl Fn(u64) -> u64,
) -> RankFiles {
    let names =
        [("MPI_Send", "point2point"), ("MPI_Recv", "point2point"), ("MPI_Barrier", "barrier")];
    let mut sites =
        names.map(|(name, role)| Site { name: name.into(), role: role.into(), ..Site::default() });
    let stem = directory.join(rank.to_string());
    let mut writer = Writer::new(log_file(&stem, 0));
    for call in calls {
        let site = &mut sites[call.site as usize];
        (site.visits, site.seconds) = (site.visits + 1, site.seconds + 1e-9 * call.length as f64);
        writer.add(&Call { start: clock(call.start), ..call });
    }
    writer.flush();
    let threads = vec![Thread { log: Some(0), sites: sites.into(), ..Thread::default() }];
    let peers = [1, 77, 4099].map(|step| ((rank + step) % size, 2, 16 + u64::from(rank))).into();
    let processes = vec![Process { mpi: Some((rank, size)), threads, peers, ..Process::default() }];
    let places = vec![Default::default()];
    Record { logs_all: true, places, spots: vec![0], processes, ..Record::default() }
        .save(&stem)
        .unwrap();
    RankFiles { rank, node: format!("node{rank}"), stem }
}

fn summary(directory: &Path, files: Vec<RankFiles>) -> Mpi {
    analyse(&Run::open(files).unwrap().unwrap(), directory, |_, _| Ok(())).unwrap().mpi.unwrap()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64) {
    assert!((found - expected).abs() <= share * expected, "{found} is not {expected}");
}

/// In each step of 10 ms, rank 1 waits 4 ms for a message, and answers at once.
fn to_and_fro(rank: u32, steps: u64) -> impl Iterator<Item = Call> {
    (0..steps).flat_map(move |step| {
        let at =
            |microseconds: u64| 1000 * MILLISECOND + 10 * MILLISECOND * step + 1000 * microseconds;
        match rank {
            0 => [
                message(SEND, at(4000), at(4001), 1, step),
                message(RECEIVE, at(4006), at(4008), 1, step),
            ],
            _ => [
                message(RECEIVE, at(0), at(4003), 0, step),
                message(SEND, at(4005), at(4006), 0, step),
            ],
        }
    })
}

#[test]
fn clocks_that_are_apart_and_drift_are_corrected_by_messages() {
    let directory = tempfile::tempdir().unwrap();
    let wrong =
        |rank: u32| move |time: u64| time + u64::from(rank) * (300 * MILLISECOND + time / 100_000);
    let files =
        [0, 1].map(|rank| leave(directory.path(), [rank, 2], to_and_fro(rank, 2000), wrong(rank)));
    let mpi = summary(directory.path(), files.into());
    assert_near(mpi.wait_states["mpi_latesender"], 2000.0 * 0.004 / 2.0, 0.005);
    assert!(
        mpi.caveats.iter().any(|text| text.contains("corrected by up to 300 ms")),
        "{:?}",
        mpi.caveats
    );
    assert_near(mpi.critical_path.unwrap().ranks[0].1, 1.0, 0.01);
}

/// The last rank comes 5 ms after the others to each barrier.
fn barriers(directory: &Path, size: u32, steps: u64, clock: impl Fn(u32, u64) -> u64) -> Mpi {
    let rank = |rank: u32| {
        let calls = (0..steps).map(|step| {
            let start = 1000 * MILLISECOND + 10 * MILLISECOND * step;
            let late = u64::from(rank == size - 1) * 5 * MILLISECOND;
            barrier(start + late, start + 5 * MILLISECOND + 20_000, [rank, size], step)
        });
        leave(directory, [rank, size], calls, |time| clock(rank, time))
    };
    summary(directory, (0..size).map(rank).collect())
}

#[test]
fn clocks_are_corrected_by_barriers_at_which_one_rank_is_always_late() {
    let directory = tempfile::tempdir().unwrap();
    let mpi = barriers(directory.path(), 5, 100, |rank, time| {
        time - u64::from(rank * 7 % 5) * 20 * MILLISECOND
    });
    assert_near(mpi.wait_states["mpi_barrier_wait"], 100.0 * 0.005 * 0.8, 0.01);
    assert_eq!(mpi.calls[0].late_ranks[0].0, 4);
}

#[test]
fn the_summary_of_many_ranks_is_small_and_has_all_messages() {
    const RANKS: u32 = 6000;
    let directory = tempfile::tempdir().unwrap();
    let mpi = barriers(directory.path(), RANKS, 2, |_, time| time);
    assert!(mpi.peers.cells.len() <= 64 * 64 && mpi.peers.ranks_per_cell == 94);
    assert_eq!(mpi.peers.cells.iter().map(|cell| cell.messages).sum::<u64>(), 6 * u64::from(RANKS));
    assert_eq!(
        (mpi.peers.heaviest[0].from, mpi.calls[0].late_ranks[0]),
        (RANKS - 1, (RANKS - 1, 1.0))
    );
    assert!(serde_json::to_string(&mpi).unwrap().len() < 50_000);
}

#[test]
fn a_rank_that_is_missing_leaves_the_waiting_unknown() {
    let directory = tempfile::tempdir().unwrap();
    let mpi = summary(
        directory.path(),
        vec![leave(directory.path(), [1, 2], to_and_fro(1, 10), |time| time)],
    );
    assert!(!mpi.is_exact && mpi.critical_path.is_none() && mpi.time.waiting_seconds == 0.0);
    assert_near(mpi.time.other_seconds, 0.04, 0.01);
}
