//! Where the time went, and the programs that ran.

use perfrig_sdk::account::{
    Account, Activity, Entry, Kind, Place, ProgramUse, PythonPart, Standing,
};
use serde::Serialize;

use crate::format::{count, function_name, number, quantity, shortened};
use crate::section::{Cell, Section, Topic};

const PLACES_OF_KIND: usize = 3;
const LEAST_OF_KIND: f64 = 0.005;
const LEAST_OF_PLACE: f64 = 0.02;
/// For a wait that does not count.
const LEAST_OF_WAIT: f64 = 0.1;
const MOST_PROGRAMS: usize = 10;
const LONGEST_NAME: usize = 80;
const LONGEST_FUNCTION: usize = 50;

#[derive(Debug, Serialize)]
struct KindSeconds {
    kind: Kind,
    seconds: f64,
}

#[derive(Debug, Serialize)]
struct PartSeconds {
    part: PythonPart,
    seconds: f64,
}

#[derive(Debug, Serialize)]
struct KindEntry {
    kind: Kind,
    #[serde(flatten)]
    entry: Entry,
}

/// An account, in the form that the report's JSON has.
#[derive(Debug, Serialize)]
pub struct TimeSpent {
    time_spent: Vec<KindSeconds>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    python_time_spent: Vec<PartSeconds>,
    #[serde(rename = "time_spent_caveats")]
    caveats: Vec<String>,
    workers: f64,
    places: Vec<KindEntry>,
    programs: Vec<ProgramUse>,
    standings: Vec<Standing>,
}

fn name_and_meaning(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Compute => ("compute", "running the program's code"),
        Kind::Kernel => ("kernel", "running in system calls"),
        Kind::Memory => ("memory", "page faults, and mapping memory"),
        Kind::Mpi => ("mpi", "inside MPI"),
        Kind::Openmp => ("openmp", "inside OpenMP's library, mostly waiting"),
        Kind::Io => ("io", "waiting for files, pipes or sockets"),
        Kind::Locks => ("locks", "waiting for locks, conditions or barriers"),
        Kind::Sleep => ("sleep", "sleeping"),
        Kind::Gpu => ("gpu", "inside the GPU's driver"),
        Kind::NoCpu => ("no_cpu", "ready to run, but waiting for a free CPU"),
        _ => ("other", "not traced to any work or wait"),
    }
}

fn python_parts(account: &Account) -> Vec<PartSeconds> {
    let mut parts = account.python.clone();
    // The unknown part is listed only if there is one, and then the others may not be measured.
    if parts.keys().any(|part| *part != PythonPart::Unknown) {
        for part in [PythonPart::Interpreted, PythonPart::Native, PythonPart::Imports] {
            parts.entry(part).or_default();
        }
    }
    parts.into_iter().map(|(part, seconds)| PartSeconds { part, seconds }).collect()
}

impl TimeSpent {
    pub fn new(account: &Account) -> Self {
        let seconds = |kind| account.time_spent.get(&kind).copied().unwrap_or(0.0);
        let with_kind =
            |entry: &Entry| KindEntry { kind: entry.activity.kind(), entry: entry.clone() };
        Self {
            time_spent: Kind::ALL.map(|kind| KindSeconds { kind, seconds: seconds(kind) }).into(),
            python_time_spent: python_parts(account),
            caveats: account.caveats.iter().cloned().collect(),
            workers: account.workers,
            places: account.entries.iter().map(with_kind).collect(),
            programs: account.programs.clone(),
            standings: account.standings.clone(),
        }
    }

    pub fn sections(&self, ranks: usize) -> [Section; 3] {
        [
            self.kinds_section(ranks).about(Topic::TextOnly),
            self.waits_section().about(Topic::Programs),
            self.programs_section(ranks).about(Topic::Programs),
        ]
    }

    fn wall_seconds(&self) -> f64 {
        self.time_spent.iter().map(|part| part.seconds).sum()
    }

    /// Whether that is enough to show in times that were read off the clock.
    pub fn lacked_cpus(&self) -> bool {
        let mut parts = self.time_spent.iter();
        parts.any(|part| part.kind == Kind::NoCpu && part.seconds > 0.1 * self.wall_seconds())
    }

    fn share_and_time(&self, seconds: f64) -> [String; 2] {
        let time = if seconds < 100.0 { format!("{seconds:.3}") } else { number(seconds) };
        [format!("{:.1}%", 100.0 * seconds / self.wall_seconds()), time + " s"]
    }

    /// One line of the text, and a row of the page's table for each part.
    fn add_python(&self, section: &mut Section) {
        let mut line = Vec::new();
        for PartSeconds { part, seconds } in &self.python_time_spent {
            let (name, meaning) = match part {
                PythonPart::Interpreted => ("interpreted", "computing in bytecode"),
                PythonPart::Native => ("native code", "computing in libraries and built-ins"),
                PythonPart::Imports => ("imports", "computing or waiting in an import"),
                _ => ("not known", "computing where the frames could not be read"),
            };
            let [share, time] = self.share_and_time(*seconds);
            line.push(format!("{name} {share}"));
            let what = Cell::new(format!("Python: {name}"), format!("of the above, {meaning}"));
            section.rows.push(vec![what, share.into(), time.into()]);
        }
        if !line.is_empty() {
            section.line("In Python", line.join(", "));
            section.weigh(0.3);
        }
    }

    /// Adds a kind to the text and to the page's table, or a place if `kind` is empty.
    fn add(&self, section: &mut Section, kind: &str, seconds: f64, text: &str) {
        let [share, time] = self.share_and_time(seconds);
        let (indent, first) = match kind {
            "" => ("  ", Cell::from(format!("\u{2003}\u{2003}{text}"))),
            _ => ("", Cell::new(kind, text)),
        };
        section.line(&format!("{kind:7} {share:>6} {time:>9}"), format!("{indent}{text}"));
        section.weigh_share(seconds / self.wall_seconds(), kind.is_empty());
        // Without its large kinds, the account would not seem to add up.
        if !kind.is_empty() && seconds >= 0.1 * self.wall_seconds() {
            section.weigh(1.5);
        }
        section.columns = ["What", "Share", "Time"].map(Into::into).into();
        section.rows.push(vec![first, share.into(), time.into()]);
    }

    fn place_in_words(&self, place: &Place) -> String {
        let mut short = place.clone();
        for name in [&mut short.function, &mut short.inlined_in, &mut short.program] {
            *name = function_name(name, LONGEST_FUNCTION);
        }
        match self.programs.len() > 1 && !short.function.is_empty() {
            true => format!("{}: {short}", short.program),
            false => short.to_string(),
        }
    }

    fn in_words(&self, entry: &Entry) -> String {
        use Activity::*;
        let is_obvious = matches!(
            entry.activity,
            Computing | SystemCall | Paging | Mpi | OpenMp | Gpu | Sleep | Unknown
        );
        let mut doing = if is_obvious { String::new() } else { entry.activity.in_words().into() };
        if entry.place.python == Some(PythonPart::Interpreted) {
            doing += "interpreted";
        }
        if entry.activity == Computing && !entry.place.library.is_empty() {
            let stem = entry.place.library.split(['.', '-']).next().unwrap_or_default();
            doing += &format!("running {}", shortened(stem, LONGEST_NAME));
        }
        if !entry.object.is_empty() {
            doing += &format!(" ({})", shortened(&entry.object, LONGEST_NAME));
        }
        let call = shortened(&entry.place.call, LONGEST_NAME);
        let call = if call.is_empty() { call } else { format!("in {call}") };
        let parts = [&self.place_in_words(&entry.place), &call, doing.trim_start()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
    }

    fn kinds_section(&self, ranks: usize) -> Section {
        let wall = self.wall_seconds();
        let threads = format!("{:.1} threads", self.workers);
        let mean = match (ranks > 1, self.workers >= 1.05) {
            (true, true) => format!(", as the mean of {ranks} ranks with {threads} each"),
            (true, false) => format!(", as the mean of {ranks} ranks"),
            (false, true) => format!(", as the mean of {threads}"),
            (false, false) => String::new(),
        };
        let mut section = Section::new(format!("Where the time went{mean}")).weighing(2.5);
        let mut kinds: Vec<_> =
            self.time_spent.iter().filter(|part| part.seconds > LEAST_OF_KIND * wall).collect();
        kinds.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        for KindSeconds { kind, seconds } in kinds {
            let (name, meaning) = name_and_meaning(*kind);
            self.add(&mut section, name, *seconds, meaning);
            // Where a thread lost its CPU says nothing of why.
            let places = self.places.iter().filter(|place| place.kind == *kind);
            let places = places
                .filter(|place| *kind != Kind::NoCpu && place.entry.seconds > LEAST_OF_PLACE * wall)
                .map(|place| (place.entry.seconds, self.in_words(&place.entry)));
            for (seconds, text) in places.filter(|(_, text)| !text.is_empty()).take(PLACES_OF_KIND)
            {
                self.add(&mut section, "", seconds, &text);
            }
        }
        self.add_python(&mut section);
        for caveat in &self.caveats {
            section.limit("Caveat", caveat);
            section.rows.push(vec![Cell::new("Caveat", caveat)]);
        }
        section
    }

    /// An idle helper's wait does not matter, but that for another program tells who started it.
    fn waits_section(&self) -> Section {
        let mut section =
            Section::new("Waits for other programs; that time counts as what they did");
        let matters = |entry: &&Entry| {
            let is_for_program = match entry.activity {
                Activity::Child => !entry.place.is_installed && !entry.place.function.is_empty(),
                Activity::PipeRead | Activity::PipeWrite => !entry.object.is_empty(),
                _ => false,
            };
            is_for_program
                && entry.seconds <= LEAST_OF_PLACE * self.wall_seconds()
                && entry.elapsed_seconds > LEAST_OF_WAIT * self.wall_seconds()
        };
        let mut waits: Vec<_> =
            self.places.iter().map(|place| &place.entry).filter(matters).collect();
        waits.sort_by(|a, b| b.elapsed_seconds.total_cmp(&a.elapsed_seconds));
        for entry in waits.into_iter().take(PLACES_OF_KIND) {
            let seconds = entry.elapsed_seconds.min(self.wall_seconds());
            self.add(&mut section, "", seconds, &self.in_words(entry));
        }
        section
    }

    fn programs_section(&self, ranks: usize) -> Section {
        let mut section = Section::new("Programs").weighing(1.5);
        let processes: u64 =
            self.programs.iter().map(|program| program.started + program.forks).sum();
        if processes <= ranks as u64 && self.programs.len() <= 1 {
            return section;
        }
        let columns = ["Command", "Started", "CPU time", "Wall time", "Peak memory"];
        let line = |[_, started, cpu, wall, memory]: [&str; 5]| {
            format!("{started:>9}  {cpu:>10}  {wall:>10}  {memory:>11}")
        };
        section.columns = columns.map(Into::into).into();
        section.limit(columns[0], line(columns));
        for (at, program) in self.programs.iter().enumerate() {
            let known = |value: Option<f64>, unit| match (value, unit) {
                (Some(seconds), "s") if seconds >= 100.0 => format!("{} s", count(seconds)),
                _ => value.map_or("-".into(), |value| quantity(value, unit)),
            };
            let cells = [
                shortened(&program.command, 37),
                count(program.started as f64),
                known(program.cpu_seconds, "s"),
                known(Some(program.wall_seconds), "s"),
                known(program.peak_memory, "B"),
            ];
            let remarks = [
                (program.forks > 0).then(|| format!("forked {}", count(program.forks as f64))),
                program.is_lower_bound.then(|| "at least this CPU time and memory".into()),
            ];
            let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join("; ");
            if at < MOST_PROGRAMS {
                let text = line(cells.each_ref().map(String::as_str));
                section.line(&cells[0], Cell::new(text, &remarks));
            }
            let mut row = Vec::from(cells.map(Cell::from));
            row[0].caveat = remarks;
            section.rows.push(row);
        }
        if self.programs.len() > MOST_PROGRAMS {
            let more = self.programs.len() - MOST_PROGRAMS;
            section.line(&format!("and {more} more"), "which the page and --format json list");
        }
        section
    }
}
