//! The account of the wall time, as the first screen shows it.

use perfrig_sdk::account::{Account, Activity, Entry, Kind, Place, PythonPart};

use crate::format::{counted, quantity, shortened};

const LEAST_OF_KIND: f64 = 0.005;
const LEAST_OF_PLACE: f64 = 0.02;
const PLACES_OF_KIND: usize = 3;
const LONGEST_NAME: usize = 400;

/// Its class in the style sheet, its name and its meaning.
pub fn describe(kind: Kind) -> [&'static str; 3] {
    match kind {
        Kind::Compute => ["compute", "Compute", "running the program's code"],
        Kind::Kernel => ["kernel", "Kernel", "running in system calls"],
        Kind::Memory => ["memory", "Memory", "page faults, and mapping memory"],
        Kind::Mpi => ["mpi", "MPI", "inside MPI, running or waiting"],
        Kind::Openmp => ["openmp", "OpenMP", "inside its library, mostly waiting"],
        Kind::Io => ["io", "I/O", "waiting for files, pipes or sockets"],
        Kind::Locks => ["locks", "Locks", "waiting for locks, conditions or barriers"],
        Kind::Sleep => ["sleep", "Sleep", "waiting for a time or a signal"],
        Kind::Gpu => ["gpu", "GPU", "inside the GPU's driver"],
        Kind::NoCpu => ["no_cpu", "No CPU", "ready to run, without a CPU"],
        _ => ["other", "Other", "not attributed"],
    }
}

/// A place in the code, which a script makes a link.
pub struct Spot {
    pub class: &'static str,
    pub percent: f64,
    pub time: String,
    /// Empty if there is one program, or no function.
    pub program: String,
    pub name: String,
    pub file: String,
    pub line: String,
    /// As in `(app.c:20)`.
    pub location: String,
    pub doing: String,
    /// The library's function that it had called.
    pub call: String,
}

pub struct Share {
    pub class: &'static str,
    pub name: &'static str,
    pub meaning: &'static str,
    pub percent: f64,
    pub time: String,
    pub heaviest: Option<Spot>,
    pub spots: Vec<Spot>,
}

pub struct Card {
    pub scope: String,
    pub shares: Vec<Share>,
    pub remarks: Vec<String>,
    pub all_spots: Vec<Spot>,
}

fn doing(Entry { activity, place, object, .. }: &Entry) -> String {
    use Activity::*;
    let is_obvious =
        matches!(activity, Computing | SystemCall | Paging | Mpi | OpenMp | Gpu | Sleep);
    let parts = [
        (!place.call.is_empty()).then(|| format!("in {}", shortened(&place.call, 80))),
        (place.python == Some(PythonPart::Interpreted)).then(|| "interpreted".into()),
        (!is_obvious).then(|| activity.in_words().into()),
        (!object.is_empty()).then(|| shortened(object, 200)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

impl Spot {
    pub fn new(account: &Account, entry: &Entry) -> Self {
        let Place { program, function, file, line, call, .. } = &entry.place;
        let is_told_apart = account.programs.len() > 1 && !function.is_empty();
        let base = shortened(file.rsplit('/').next().unwrap_or_default(), 80);
        Self {
            class: describe(entry.activity.kind())[0],
            percent: 100.0 * entry.seconds / account.seconds(),
            time: quantity(entry.seconds, "s"),
            program: if is_told_apart { shortened(program, 40) } else { String::new() },
            name: shortened(if function.is_empty() { program } else { function }, LONGEST_NAME),
            file: shortened(file, 1000),
            line: line.map(|line| line.to_string()).unwrap_or_default(),
            location: line.map(|line| format!("({base}:{line})")).unwrap_or_default(),
            doing: doing(entry),
            call: shortened(call, LONGEST_NAME),
        }
    }
}

/// The places that findings and tables take from it.
pub fn places(account: &Account) -> Vec<&Place> {
    let causes = account.entries.iter().take(10).flat_map(|it| &it.causes).map(|it| &it.place);
    let stands = account.standings.iter().take(20).map(|it| &it.place);
    let files =
        account.files.iter().flat_map(|it| it.by_call_path.iter().take(20)).map(|it| &it.place);
    let mut places = Vec::from_iter(account.entries.iter().map(|it| &it.place));
    places.extend(causes.chain(stands).chain(files));
    for heap in account.heaps.iter().take(3) {
        let grown = heap.growth.as_ref().map_or(&[][..], |growth| &growth.owners);
        let lists = [&heap.owners[..], grown, &heap.turnover];
        places.extend(lists.into_iter().flat_map(|list| list.iter().take(12)).map(|it| &it.place));
    }
    places.extend(account.code.iter().flat_map(|it| it.loops.iter().take(20)).map(|it| &it.place));
    places
}

fn in_python(account: &Account) -> Option<String> {
    let part = |(part, seconds): (&PythonPart, &f64)| {
        let name = match part {
            PythonPart::Interpreted => "interpreted",
            PythonPart::Native => "native code",
            PythonPart::Imports => "imports",
            _ => "not known",
        };
        format!("{name} {:.1}%", 100.0 * seconds / account.seconds())
    };
    let parts = Vec::from_iter(account.python.iter().map(part));
    (!parts.is_empty()).then(|| format!("In Python: {}", parts.join(", ")))
}

impl Card {
    pub fn new(account: &Account, ranks: usize) -> Option<Self> {
        let wall = Some(account.seconds()).filter(|seconds| *seconds > 0.0)?;
        // Where a thread lost its CPU says nothing of why.
        let is_place = |it: &&Entry| {
            it.seconds > 0.001 * wall
                && it.activity != Activity::WaitingForCpu
                && !it.place.program.is_empty()
        };
        let (places, spot) =
            (|| account.entries.iter().filter(is_place), |it| Spot::new(account, it));
        let share = |(kind, seconds): (&Kind, &f64)| {
            let ([class, name, meaning], kind) = (describe(*kind), *kind);
            let own = || places().filter(move |entry| entry.activity.kind() == kind);
            let notable = own().filter(|entry| entry.seconds > LEAST_OF_PLACE * wall);
            Share {
                class,
                name,
                meaning,
                percent: 100.0 * seconds / wall,
                time: quantity(*seconds, "s"),
                heaviest: own().next().filter(|_| kind != Kind::Other).map(spot),
                spots: notable.take(PLACES_OF_KIND).map(spot).collect(),
            }
        };
        let kinds =
            account.time_spent.iter().filter(|(_, seconds)| **seconds > LEAST_OF_KIND * wall);
        let mut shares = Vec::from_iter(kinds.map(share));
        shares.sort_by(|a, b| b.percent.total_cmp(&a.percent));
        let threads = format!("{:.1} busy or waiting threads", account.workers);
        let mean = match (ranks > 1, account.workers >= 1.05) {
            (true, true) => {
                format!(", as the mean of {} with {threads} each", counted(ranks, "rank"))
            }
            (true, false) => format!(", as the mean of {}", counted(ranks, "rank")),
            (false, true) => format!(", as the mean of {threads}"),
            (false, false) => String::new(),
        };
        Some(Self {
            scope: format!("{} of wall time{mean}", quantity(wall, "s")),
            shares,
            remarks: in_python(account)
                .into_iter()
                .chain(account.caveats.iter().cloned())
                .collect(),
            all_spots: places().map(spot).collect(),
        })
    }
}
