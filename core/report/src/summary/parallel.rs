//! The sections on MPI and OpenMP. The page has tables where the text has a few lines.

use perfrig_parallel::STATES;
use perfrig_sdk::account::{Cause, Place};
use perfrig_sdk::parallel::{Mpi, MpiCall, OpenMp, SizeClass};

use crate::format::{count, counted, function_name, percent, quantity, shortened};
use crate::section::{Cell, Section, Topic};

/// These sections tell why the account has its time in MPI, OpenMP or a GPU's driver.
const WEIGHT: f64 = 1.5;
const LINES: usize = 3;
const ROWS: usize = 20;
/// What has a smaller share of the time gets no line.
const LEAST_SHARE: f64 = 0.005;
const LONGEST_NAME: usize = 80;
const LONGEST_FUNCTION: usize = 45;
const STARVED: &str = "these times include waits for a free CPU";

pub fn named(place: &Place) -> String {
    let mut short = place.clone();
    for name in [&mut short.function, &mut short.inlined_in, &mut short.program] {
        *name = function_name(name, LONGEST_FUNCTION);
    }
    short.to_string()
}

pub fn call_at(place: &Place) -> String {
    match place.call.as_str() {
        "" => named(place),
        call => format!("{} in {}", shortened(call, LONGEST_NAME), named(place)),
    }
}

/// A part of `whole` seconds, as a line of the text and a row of the page.
pub fn add_part(section: &mut Section, name: &str, [seconds, whole]: [f64; 2], text: String) {
    let (share, time) = (format!("{:.1}%", 100.0 * seconds / whole), format!("{seconds:.3} s"));
    let indent = if name.is_empty() { "  " } else { "" };
    section.line(&format!("{name:9} {share:>6} {time:>9}"), format!("{indent}{text}"));
    section.weight = WEIGHT;
    section.weigh_share(seconds / whole, name.is_empty());
    let first = match name {
        "" => Cell::from(format!("\u{2003}\u{2003}{text}")),
        _ => Cell::new(name, text),
    };
    section.columns = ["What", "Share", "Time"].map(Into::into).into();
    section.rows.push(vec![first, share.into(), time.into()]);
}

fn add_remark(section: &mut Section, label: &str, text: String) {
    section.rows.push(vec![Cell::new(label, &text)]);
    section.line(label, text);
    section.weigh(0.17);
}

pub fn add_caveat(section: &mut Section, text: &str) {
    section.rows.push(vec![Cell::new("Caveat", text)]);
    section.limit("Caveat", text);
}

/// The heaviest of `items`, below the part that they belong to.
pub fn add_heaviest<T>(
    section: &mut Section,
    items: &[T],
    whole: f64,
    describe: impl Fn(&T) -> (f64, String),
) {
    let mut all =
        Vec::from_iter(items.iter().map(describe).filter(|it| it.0 > LEAST_SHARE * whole));
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all.into_iter()
        .take(LINES)
        .for_each(|(seconds, text)| add_part(section, "", [seconds, whole], text));
}

fn wait_in_words(call: &MpiCall) -> String {
    let state = STATES.iter().find(|(name, _)| *name == call.wait_state);
    let mut text = format!("{}: {}", call_at(&call.place), state.map_or("Waiting", |it| it.1));
    if let Some((rank, _)) = call.late_ranks.first().filter(|(_, share)| *share > 0.67) {
        text += &format!(", for rank {rank}");
    }
    call.causes.first().inspect(|cause| text += &format!(", due to {}", named(&cause.place)));
    text
}

fn totals(classes: &[SizeClass]) -> [f64; 2] {
    classes
        .iter()
        .fold([0.0; 2], |[count, bytes], it| [count + it.count as f64, bytes + it.bytes as f64])
}

fn sizes_in_words(class: &SizeClass) -> String {
    match class.least {
        0 | 1 => quantity(class.least as f64, "B"),
        least => format!(
            "{} to under {}",
            quantity(least as f64, "B"),
            quantity(2.0 * least as f64, "B")
        ),
    }
}

fn overview(mpi: &Mpi, is_starved: bool) -> Section {
    let heading = format!("MPI, as the mean of {} after MPI_Init", counted(mpi.ranks, "rank"));
    let heading = if mpi.threads > 1 {
        format!("{heading}, with {} threads added up", mpi.threads)
    } else {
        heading
    };
    let seconds = mpi.seconds * f64::from(mpi.threads.max(1));
    let caveat = if mpi.is_exact { "" } else { "waiting and transfer are told apart by estimate" };
    let (mut section, whole) = (Section::new(Cell::new(heading, caveat)), seconds.max(1e-9));
    let meaning = "for another rank to reach its call";
    add_part(&mut section, "Waiting", [mpi.time.waiting_seconds, whole], meaning.into());
    add_heaviest(&mut section, &mpi.calls, whole, |it| {
        (it.time.waiting_seconds, wait_in_words(it))
    });
    let with_count =
        |it: &MpiCall| format!("{}, {}", call_at(&it.place), counted(it.count as f64, "call"));
    add_part(
        &mut section,
        "Transfer",
        [mpi.time.transfer_seconds, whole],
        "moving data, and MPI's own work".into(),
    );
    add_heaviest(&mut section, &mpi.calls, whole, |it| (it.time.transfer_seconds, with_count(it)));
    if mpi.time.other_seconds > LEAST_SHARE * whole {
        let meaning = "in calls whose waiting is not known";
        add_part(&mut section, "Other", [mpi.time.other_seconds, whole], meaning.into());
        add_heaviest(&mut section, &mpi.calls, whole, |it| (it.time.other_seconds, with_count(it)));
    }
    for (label, classes) in
        [("Messages", &mpi.message_sizes), ("Collectives", &mpi.collective_sizes)]
    {
        let [number, bytes] = totals(classes);
        if let Some(usual) = classes.iter().max_by_key(|class| class.count) {
            let (share, sizes) = (percent(usual.count as f64 / number), sizes_in_words(usual));
            let text = format!(
                "{} in all, with {}; {share} of them have {sizes}",
                count(number),
                quantity(bytes, "B")
            );
            add_remark(&mut section, label, text);
        }
    }
    for caveat in mpi.caveats.iter().map(String::as_str).chain(is_starved.then_some(STARVED)) {
        add_caveat(&mut section, caveat);
    }
    section
}

fn critical_path(mpi: &Mpi) -> Option<Section> {
    let path = mpi.critical_path.as_ref().filter(|path| path.seconds > 0.0)?;
    let mut section = Section::new("The critical path, which sets the length of the run");
    let ranks =
        path.ranks.iter().map(|(rank, share)| format!("{} on rank {rank}", percent(*share)));
    add_part(&mut section, "Length", [path.seconds; 2], Vec::from_iter(ranks).join(", "));
    add_heaviest(&mut section, &path.places, path.seconds, |it| {
        (it.thread_seconds, call_at(&it.place))
    });
    Some(section)
}

fn table<const N: usize>(
    heading: &str,
    columns: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Section {
    let mut section = Section::new(heading);
    section.rows = rows.take(ROWS).map(|row| row.map(Cell::from).into()).collect();
    section
        .columns
        .extend(columns.map(String::from).into_iter().filter(|_| !section.rows.is_empty()));
    section
}

pub fn of_mpi(mpi: &Mpi, is_starved: bool) -> impl Iterator<Item = Section> {
    let bytes = |bytes: Option<u64>| bytes.map_or("-".into(), |bytes| quantity(bytes as f64, "B"));
    let calls = mpi.calls.iter().map(|call| {
        let times = [call.time.seconds(), call.time.waiting_seconds].map(|it| quantity(it, "s"));
        let [time, waiting] = times;
        [
            call_at(&call.place),
            count(call.count as f64),
            bytes(call.bytes_sent),
            bytes(call.bytes_received),
            time,
            waiting,
        ]
    });
    let sizes = mpi
        .message_sizes
        .iter()
        .map(|it| [sizes_in_words(it), count(it.count as f64), bytes(Some(it.bytes))]);
    let pairs = mpi.peers.heaviest.iter().map(|it| {
        [format!("{} to {}", it.from, it.to), count(it.messages as f64), bytes(Some(it.bytes))]
    });
    let tables = [
        table("MPI's calls", ["Call", "Count", "Sent", "Received", "Time", "Waiting"], calls),
        table("Messages by size", ["Size", "Messages", "Bytes"], sizes),
        table("The ranks that exchange most", ["Ranks", "Messages", "Bytes"], pairs),
    ];
    let all = [overview(mpi, is_starved)].into_iter().chain(critical_path(mpi)).chain(tables);
    all.map(|section| section.about(Topic::Parallel))
}

pub fn of_openmp(team: &OpenMp, is_starved: bool) -> Section {
    let mut section =
        Section::new(format!("OpenMP, as the mean of {}", counted(team.threads, "thread")));
    let (time, whole) = (team.time, team.time.seconds().max(1e-9));
    let part = |section: &mut Section, name: &str, seconds: f64, meaning: &str| {
        if seconds > LEAST_SHARE * whole {
            add_part(section, name, [seconds, whole], meaning.into());
        }
    };
    part(&mut section, "Work", time.work_seconds, "in the program's own code");
    // The account says the same, and it is the rest that needs explaining.
    section.weigh(0.25);
    part(&mut section, "Serial", time.serial_seconds, "idle while one thread works alone");
    // The samples have only the time on a CPU, and may have that before MPI_Init too.
    let sampled: f64 = team.serial_places.iter().map(|cause| cause.thread_seconds).sum();
    let idle = (1.0 - 1.0 / f64::from(team.threads)).min(time.serial_seconds / sampled);
    let serial = |cause: &Cause| (idle * cause.thread_seconds, named(&cause.place));
    add_heaviest(&mut section, &team.serial_places, whole, serial);
    part(
        &mut section,
        "Imbalance",
        time.imbalance_seconds,
        "waiting for the thread with most work",
    );
    add_heaviest(&mut section, &team.barriers, whole, |it| (it.waiting_seconds, named(&it.place)));
    part(&mut section, "Locks", time.lock_seconds, "waiting for a critical section or a lock");
    add_heaviest(&mut section, &team.locks, whole, |it| (it.seconds, call_at(&it.place)));
    part(
        &mut section,
        "Overhead",
        time.overhead_seconds,
        "starting, meeting and scheduling threads",
    );
    add_heaviest(&mut section, &team.regions, whole, |it| {
        (
            it.time.overhead_seconds,
            format!("{}, {}", named(&it.place), counted(it.count as f64, "start")),
        )
    });
    add_heaviest(&mut section, &team.schedules, whole, |it| (it.seconds, call_at(&it.place)));
    part(&mut section, "Tasks", time.task_seconds, "in regions with tasks, at work or waiting");
    part(&mut section, "MPI", time.mpi_seconds, "while the first thread is in MPI");
    if is_starved {
        add_caveat(&mut section, STARVED);
    }
    section.about(Topic::Parallel)
}
