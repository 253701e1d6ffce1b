//! The report of an experiment directory.

use std::path::Path;

use perfrig_experiment::{Experiment, PassRecord, SERIES_FILE, Status};
use perfrig_profile::{PROFILE_FILE, Profile};
use perfrig_sdk::OsText;
use perfrig_sdk::check::Commands;
use perfrig_sdk::wire::judging::Checker;
use perfrig_series::{Job, Reader, Selection};

use super::{Assessment, Case, Report, Shown, State, Subject};
use crate::calls::Calls;
use crate::caveat::Caveat;
use crate::commands::{self, Shortcuts};
use crate::evidence::{self, SHORTEST_SECONDS};
use crate::figure::Figure;
use crate::format::{counted, shortened};
use crate::roster;
use crate::section::Section;
use crate::series::{Losses, Scopes, Timeline};
use crate::source::Withheld;
use crate::summary::{self, SHORTEST_FOR_RATES, Summary, ending};

const LONGEST_COMMAND: usize = 200;

fn timeline(
    pass: &PassRecord,
    directory: &Path,
    readers: impl FnOnce() -> Vec<Reader>,
    warnings: &mut Vec<String>,
) -> Timeline {
    let (tables, file) =
        (|| pass.outcomes().flat_map(|outcome| &outcome.series), directory.join(SERIES_FILE));
    // A row from before the start and one from after the end make no chart.
    if tables().all(|table| table.rows <= 2) || !file.exists() {
        return Timeline::default();
    }
    let columns =
        tables().flat_map(|table| table.columns.iter().map(move |column| (table, column)));
    let mut scopes = Scopes::new();
    // Collecting would first hold those of every rank.
    scopes.extend(
        columns.map(|(table, column)| ((table.name.as_str(), column.name.as_str()), column.scope)),
    );
    let (readers, losses, all) = (readers(), Losses::default(), Selection::default());
    let read = Job::open(&readers, &[file], &all, &losses).and_then(|mut job| {
        let choice = job.choose(&all)?;
        Ok(Timeline::read(&mut job, &choice, &scopes, "rank"))
    });
    warnings.extend(losses.0.take());
    read.inspect_err(|why| warnings.push(format!("the report lacks the time series: {why}")))
        .unwrap_or_default()
}

/// What comes of the pass's profile.
#[derive(Default)]
struct Profiled {
    /// `None` if it has no times.
    calls: Option<Calls>,
    costs: Vec<Section>,
    places: Option<(OsText, u64)>,
    profile: Option<Profile>,
}

fn profiled(pass: &PassRecord, directory: &Path) -> Result<Profiled, perfrig_profile::Error> {
    let file = directory.join(PROFILE_FILE);
    if !file.exists() {
        return Ok(Profiled::default());
    }
    let (profile, run) = (Profile::open(&file)?, (pass.wall_seconds(), pass.plan.processes));
    Ok(Profiled {
        calls: pass.call_paths.as_ref().map(|_| Calls::read(&profile, Some(run))).transpose()?,
        costs: summary::costs::sections(&profile)?,
        places: profile.places_offset().map(|offset| (file.into(), offset)),
        profile: Some(profile),
    })
}

/// In Unix time. With `--pid`, that is before the measurement.
fn program_start(experiment: &Experiment, pass: &PassRecord) -> Option<Result<f64, Withheld>> {
    let starts =
        pass.ranks.iter().map(|rank| rank.start - rank.window.map_or(0.0, |it| it.from_seconds));
    match experiment.settings.no_source {
        true => Some(Err(Withheld::Unwanted)),
        false => starts.reduce(f64::min).map(Ok),
    }
}

/// What to do after a run without findings.
fn next_step(
    experiment: &Experiment,
    pass: &PassRecord,
    commands: &Commands,
    has_profile: bool,
) -> String {
    let is_like =
        |other: &PassRecord| other.number != pass.number && other.plan.groups == pass.plan.groups;
    match &pass.call_paths {
        _ if experiment.status == Status::Running => commands.on_input("report"),
        _ if experiment.passes.iter().any(is_like) => commands.on_input("compare"),
        Some(paths) if paths.throttled > 0 && pass.wall_seconds() >= SHORTEST_SECONDS => {
            commands.filter.clone()
        }
        None if pass.wall_seconds() < SHORTEST_SECONDS && !has_profile => commands.again.clone(),
        _ => commands.profile.clone(),
    }
}

fn about(experiment: &Experiment, pass: &PassRecord) -> Vec<String> {
    let state = match experiment.status {
        Status::Complete => None,
        Status::Running => Some("Still running: these are the figures so far"),
        Status::Recovered => Some("Incomplete: recovered after perfrig was killed"),
    };
    let end = super::window::ending(pass).map_or_else(|| ending(pass.exit()), Into::into);
    let first =
        format!("Strategy {}, {end}; {}", experiment.strategy, circumstances(experiment, pass));
    let lines = [Some(first), super::window::describe(experiment, pass), options(experiment)];
    lines.into_iter().flatten().chain(state.map(Into::into)).collect()
}

/// Those of the plugins that are not built in, whose effect the report cannot tell.
fn options(experiment: &Experiment) -> Option<String> {
    let plugins = experiment.plugins.iter().filter(|plugin| plugin.file.is_some());
    let options =
        plugins.filter_map(|plugin| experiment.settings.options.get_key_value(&plugin.name));
    let options = options.flat_map(|(plugin, options)| {
        options.iter().map(move |(name, value)| format!("{plugin}.{name}={value}"))
    });
    let list = options.collect::<Vec<_>>().join(", ");
    (!list.is_empty()).then(|| format!("Options {}", shortened(&list, 2 * LONGEST_COMMAND)))
}

fn circumstances(experiment: &Experiment, pass: &PassRecord) -> String {
    let (ranks, threads) = (pass.plan.processes, pass.plan.threads);
    let parts = [
        (ranks > 1).then(|| counted(ranks, "rank")),
        threads.map(|count| format!("OMP_NUM_THREADS={count}")),
        Some(match &experiment.nodes[..] {
            [node] => format!("on {}", node.name),
            nodes => format!("on {} nodes", nodes.len()),
        }),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    format!("{}; {}", parts.join(", "), experiment.started.replacen('T', " ", 1))
}

/// Which figures of a short run hold.
fn what_holds(seconds: f64) -> Option<String> {
    let cores = if seconds < SHORTEST_FOR_RATES { ", and the cores used are left out" } else { "" };
    (seconds > 0.0 && seconds < SHORTEST_SECONDS).then(|| {
        format!(
            "Counts and bytes hold, and wall and CPU time to about a millisecond. Shares of the time \
             and the node's figures are rough{cores}. Repeat it to see the spread; findings need an \
             input that runs for a second or more."
        )
    })
}

fn usual_gaps(Experiment { settings, .. }: &Experiment) -> Vec<&'static str> {
    let wants_counters = settings.chosen.groups || settings.backend.is_some();
    let counters = (!wants_counters).then_some("hardware counters");
    ["energy", "CPU frequency", "filesystem", "network"].into_iter().chain(counters).collect()
}

fn key_figures(summary: &Summary) -> Vec<(&'static str, Figure)> {
    let (program, node) = (&summary.program, &summary.whole_node);
    let allowed = program.cpus_allocated.as_ref().or(program.cpus_allowed.as_ref());
    let figures = [
        ("Wall time", &program.wall_time, None),
        (
            "Cores used",
            &program.cores_used,
            allowed.map(|cpus| format!("on average; it was free to run on {}", cpus.value)),
        ),
        (
            "Peak memory",
            &program.peak_memory,
            (summary.processes > 1).then(|| "in one rank".into()),
        ),
        ("Energy", &node.energy, Some("of the whole nodes".into())),
    ];
    let known = figures.into_iter().filter_map(|(label, figure, remark)| {
        Some((label, figure.clone()?.with(remark.map(Caveat::Remark))))
    });
    known.collect()
}

impl Report {
    /// `readers` is called only if there are time series to read.
    pub fn of_experiment(
        experiment: &Experiment,
        directory: &Path,
        readers: impl FnOnce() -> Vec<Reader>,
        checkers: &[Checker],
    ) -> Self {
        let no_pass = PassRecord::default();
        let pass = experiment.main().unwrap_or(&no_pass);
        let (summary, mut warnings) =
            (Summary::new(experiment, directory), experiment.all_warnings());
        let mut timeline = timeline(pass, directory, readers, &mut warnings);
        summary.program.peak_memory.as_ref().inspect(|peak| timeline.mark_peak_memory(peak));
        let lacking = |why: &_| warnings.push(format!("the report lacks the call tree: {why}"));
        let Profiled { calls, costs, places, profile } =
            profiled(pass, directory).inspect_err(lacking).unwrap_or_default();

        let gaps = evidence::gaps(pass);
        let mut evidence = evidence::of_pass(pass, &timeline.traces);
        let has_profile = calls.is_some() || places.is_some();
        evidence.places = places;
        evidence.is_partial = experiment.status != Status::Complete || !gaps.is_empty();
        evidence.commands = commands::of_experiment(experiment, directory, has_profile);
        evidence::add_experiment(&mut evidence, experiment, pass, &summary);
        let efficiency = (pass.call_paths.as_ref())
            .and_then(|overview| evidence::add_profile(&mut evidence, overview, calls.as_ref()));
        let otherwise = next_step(experiment, pass, &evidence.commands, has_profile);
        let rosters = roster::all(&evidence, calls.as_ref(), &timeline.node_means(None), "rank");
        let case = Case { evidence, seconds: pass.wall_seconds(), efficiency, gaps, otherwise };
        let mut assessment = Assessment::new(case, checkers, &mut warnings);
        let is_unjudged = assessment.verdict.state == State::Unjudged;
        assessment.verdict.details.extend(what_holds(pass.wall_seconds()).filter(|_| is_unjudged));

        let command = commands::words(experiment.command.iter().map(|word| word.as_os_str()));
        let shown = Shown {
            title: shortened(&command, LONGEST_COMMAND),
            about: about(experiment, pass),
            key_figures: key_figures(&summary),
            sections: summary
                .sections(&pass.plan, calls.as_ref())
                .into_iter()
                .chain(costs)
                .collect(),
            timeline,
            calls,
            directory: Some(directory.into()),
            usual_gaps: usual_gaps(experiment),
            input: commands::paths([directory]),
            shortcuts: Shortcuts::of_experiment(experiment, directory),
            profile,
            account: pass.account.clone(),
            rosters,
            nodes_of_ranks: pass.ranks.iter().map(|rank| (rank.rank, rank.node.clone())).collect(),
            peers: (pass.mpi.as_ref().filter(|mpi| !mpi.peers.cells.is_empty()))
                .map(|mpi| (mpi.ranks, mpi.peers.clone())),
            program_start: program_start(experiment, pass),
        };
        Self {
            unavailable: experiment.unavailable.clone(),
            notes: summary::notes(experiment, pass),
            warnings,
            ..Self::new(Subject::Experiment(summary.into()), assessment, shown)
        }
    }
}
