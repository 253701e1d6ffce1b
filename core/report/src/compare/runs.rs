//! Finds the runs of each input, and what each of them measured.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use perfrig_experiment::{EXPERIMENT_FILE, Experiment, PASSES_DIRECTORY, PassRecord, Status};
use perfrig_profile::{Aligned, PROFILE_FILE, Profile, SharedRegions, marks, region_summary};
use perfrig_sdk::{Kind, OsText, Pass, Scope};

use super::error::CompareError;
use super::group::{Group, RESOURCES};
use crate::caveat::Caveat;
use crate::commands::words;
use crate::evidence::{self, SHORTEST_SECONDS, gaps};
use crate::figure::Figure;
use crate::inputs::is_profile;
use crate::summary::{Summary, scoped};

/// What the functions' times are in an instrumented program.
pub const WALL_CLOCK: &str = "time";

/// One side of a comparison: an experiment, or several that repeat one measurement.
pub struct Input {
    pub name: String,
    pub experiments: Vec<(PathBuf, Experiment)>,
    /// Profiles that come without an experiment, as Score-P's do.
    pub profiles: Vec<Profile>,
}

impl Input {
    /// The experiment directories that `path` stands for: itself, or those in it.
    pub fn directories(path: &Path) -> Vec<PathBuf> {
        let is_experiment = |directory: &Path| directory.join(EXPERIMENT_FILE).exists();
        let entries = perfrig_machine::entries(path).into_iter().map(|entry| entry.1);
        let (experiments, mut others): (Vec<_>, Vec<_>) =
            entries.partition(|entry| is_experiment(entry));
        others.retain(|entry| entry.is_dir() && is_profile(entry) && !is_profile(path));
        let inner = [experiments, others].into_iter().find(|found| !found.is_empty());
        inner.filter(|_| !is_experiment(path)).unwrap_or(vec![path.into()])
    }
}

/// What all the profiles have, if some are perfrig's and some another tool's.
pub fn regions_of_both_tools(inputs: &[Input]) -> Option<SharedRegions> {
    let experiments = || inputs.iter().flat_map(|input| &input.experiments);
    let profiles = || inputs.iter().flat_map(|input| &input.profiles);
    let overviews =
        experiments().filter_map(|(_, experiment)| experiment.main()?.call_paths.as_ref());
    let are_foreign = overviews.map(|overview| !overview.calibrated && overview.samples.is_none());
    let are_foreign = BTreeSet::from_iter(
        are_foreign.chain(profiles().map(|profile| profile.definitions().is_foreign())),
    );
    (are_foreign.len() > 1).then(|| {
        let mut shared = SharedRegions::default();
        experiments()
            .filter_map(|(directory, _)| Profile::open(directory).ok())
            .for_each(|profile| shared.add(&profile));
        profiles().for_each(|profile| shared.add(profile));
        shared
    })
}

/// What a sweep varies.
#[derive(Clone, PartialEq)]
pub struct Shape {
    pub processes: u32,
    pub threads: Option<u32>,
    pub environment: BTreeMap<String, OsText>,
}

impl Shape {
    fn of(plan: &Pass) -> Self {
        let mut environment = plan.environment.clone();
        // perfrig sets these anew for each pass of a program built with Score-P.
        environment.retain(|name, _| !name.starts_with("SCOREP_"));
        Self { processes: plan.processes, threads: plan.threads, environment }
    }
}

/// The runs of one shape.
pub struct Variant {
    pub shape: Shape,
    pub command: String,
    pub runs: usize,
    /// Each quantity's figure in every run that measured it.
    pub values: BTreeMap<(Group, String), Vec<Figure>>,
    /// For a script's functions: their names with their lines.
    pub labels: BTreeMap<String, String>,
    /// What the functions' times are, if every run has a whole profile.
    pub clock: Option<&'static str>,
    /// Whether other work took the CPUs in some run.
    pub is_stretched: bool,
    /// Whether samples give code without hooks its own time in some run.
    pub has_added_samples: bool,
    /// Names the regions that the other tool lacks, and that count as their callers.
    pub folded: Option<String>,
    /// That of its first run. One that is measured in another way has other times.
    plan: Pass,
}

fn is_measured_alike(a: &Pass, b: &Pass) -> bool {
    (&a.groups, &a.filter, a.throttle, a.trace_bytes, a.counts_call_paths)
        == (&b.groups, &b.filter, b.throttle, b.trace_bytes, b.counts_call_paths)
}

impl Variant {
    fn new(shape: Shape, command: String, plan: Pass) -> Self {
        Self {
            shape,
            command,
            runs: 0,
            values: BTreeMap::new(),
            labels: BTreeMap::new(),
            clock: None,
            is_stretched: false,
            has_added_samples: false,
            folded: None,
            plan,
        }
    }

    pub fn leaves_out_the_same(&self, other: &Self) -> bool {
        let (a, b) = (&self.plan, &other.plan);
        (&a.filter, &a.exclude) == (&b.filter, &b.exclude)
    }

    fn add(&mut self, group: Group, name: &str, figure: Option<Figure>) {
        if let Some(figure) = figure.filter(|figure| !figure.is_partial()) {
            self.values.entry((group, name.into())).or_default().push(figure);
        }
    }

    fn add_counters(&mut self, summary: &Summary) {
        for counters in &summary.counters {
            for named in counters.events.iter().chain(&counters.metrics) {
                let name = format!(
                    "{}: {}",
                    counters.group,
                    scoped(&named.name, named.scope, named.instance)
                );
                self.add(Group::Counters, &name, Some(named.figure.clone()));
            }
        }
    }

    fn add_resources(&mut self, summary: &Summary, pass: &PassRecord) {
        let (program, node) = (&summary.program, &summary.whole_node);
        self.is_stretched |= pass.wall_seconds() >= SHORTEST_SECONDS
            && evidence::of_pass(pass, &[]).starvation.is_some();
        let shared = (node.shared == Some(true)).then_some(Caveat::OtherWork);
        let energy =
            node.energy.clone().map(|energy| energy.with([Caveat::WholeNodes]).with(shared));
        let figures = [
            &program.wall_time,
            &program.cpu_time,
            &energy,
            &program.peak_memory,
            &program.read,
            &program.written,
        ];
        for (name, figure) in RESOURCES.into_iter().zip(figures) {
            self.add(Group::Resources, name, figure.clone());
        }
        let mut others: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for extra in &summary.other {
            others.entry(scoped(&extra.name, extra.scope, None)).or_default().push(extra);
        }
        for (name, parts) in others {
            let figures = parts.iter().map(|extra| &extra.figure);
            let sum: f64 = figures.clone().map(|part| part.value).sum();
            let adds_up = parts[0].kind != Kind::Gauge;
            let whose = if parts[0].scope == Scope::Task { "ranks" } else { "nodes or devices" };
            let mean = (!adds_up && parts.len() > 1).then_some(Caveat::MeanOf(whose));
            let value = if adds_up { sum } else { sum / parts.len() as f64 };
            let figure = Figure::new(value, &parts[0].figure.unit).with(mean);
            self.add(
                Group::Other,
                &name,
                Some(figure.with(figures.flat_map(|part| &part.caveats))),
            );
        }
    }

    /// Gives what its times are.
    fn add_functions(
        &mut self,
        summary: &Summary,
        place: &Path,
        shared: Option<&SharedRegions>,
    ) -> Option<&'static str> {
        let overview = summary.call_paths.as_ref().filter(|paths| paths.incomplete.is_none())?;
        // Where samples were lost, functions look faster. The kernel's time is no function's own.
        let user_seconds = summary.program.user_time.as_ref().map_or(0.0, |time| time.value);
        if overview.samples.is_some() && overview.seconds < 0.9 * user_seconds - 0.05 {
            return None;
        }
        self.add_profile(&Profile::open(place.join(PROFILE_FILE)).ok()?, shared).ok()
    }

    /// Pairs functions by their symbols. Sampled callees count as their callers, as with Score-P.
    fn add_aligned(&mut self, aligned: &Aligned) -> Result<(), perfrig_profile::Error> {
        self.folded = self.folded.take().or(aligned.folded()?);
        for (region, seconds) in aligned.regions().iter().zip(aligned.own_seconds()?) {
            let figure = Figure::new(seconds.max(0.0), "s");
            self.labels.insert(region.identity(), region.name.clone());
            self.add(
                Group::Functions,
                &region.identity(),
                Some(figure.with(region.is_throttled().then_some(Caveat::Throttled))),
            );
        }
        Ok(())
    }

    /// Gives what its times are.
    fn add_profile(
        &mut self,
        profile: &Profile,
        shared: Option<&SharedRegions>,
    ) -> Result<&'static str, perfrig_profile::Error> {
        let (regions, definitions) = (region_summary(profile)?, profile.definitions());
        if let Some(shared) = shared.filter(|_| definitions.samples().is_none()) {
            return self.add_aligned(&Aligned::new(profile, shared)).map(|()| WALL_CLOCK);
        }
        self.has_added_samples |= definitions.added_samples().is_some();
        let mut functions: BTreeMap<String, Figure> = BTreeMap::new();
        for region in regions {
            let throttled = region.throttled.then_some(match definitions.added_samples() {
                Some(_) => Caveat::ThrottledAndSampled,
                None => Caveat::Throttled,
            });
            // An edit moves a function, so its line is no part of its key.
            let file = region.script_place.as_ref().and_then(|place| place.rsplit_once(':'));
            let key =
                file.map_or(region.name.clone(), |(file, _)| format!("{} ({file})", region.name));
            if let Some(place) = &region.script_place {
                self.labels.entry(key.clone()).or_insert(format!("{} ({place})", region.name));
            }
            let sum = functions.entry(key).or_insert(Figure::new(0.0, "s"));
            *sum = Figure { value: sum.value + region.own_seconds, ..sum.clone() }.with(throttled);
        }
        for (name, figure) in functions {
            self.add(Group::Functions, &name, Some(figure));
        }
        Ok(if definitions.samples().is_some() { "sampled CPU time" } else { WALL_CLOCK })
    }
}

/// A profile by itself tells only of its functions.
fn of_profiles(input: &Input, shared: Option<&SharedRegions>) -> Result<Variant, CompareError> {
    let mut variant: Option<Variant> = None;
    for profile in &input.profiles {
        profile.require_run()?;
        let definitions = profile.definitions();
        if let Some(why) = definitions.attributes.get(marks::INCOMPLETE) {
            return Err(CompareError::NoRun(
                input.name.clone(),
                format!("Its profile is incomplete: {why}."),
            ));
        }
        // Score-P keeps the command line there.
        let command = definitions
            .call_paths
            .first()
            .map(|root| definitions.regions[root.region].mangled_name.clone());
        let shape = Shape {
            processes: definitions.processes.len() as u32,
            threads: None,
            environment: BTreeMap::new(),
        };
        let (command, plan) = (command.unwrap_or_default(), Pass::default());
        let variant =
            variant.get_or_insert_with(|| Variant::new(shape.clone(), command.clone(), plan));
        if (&variant.shape, &variant.command) != (&shape, &command) {
            return Err(CompareError::Unlike(input.name.clone(), profile.path().into()));
        }
        (variant.clock, variant.runs) =
            (Some(variant.add_profile(profile, shared)?), variant.runs + 1);
    }
    variant.ok_or_else(|| CompareError::NoRun(input.name.clone(), String::new()))
}

/// A run that failed or is partial is left out, with a note.
pub fn variants(
    input: &Input,
    shared: Option<&SharedRegions>,
    notes: &mut Vec<String>,
) -> Result<Vec<Variant>, CompareError> {
    if input.experiments.is_empty() {
        return Ok(vec![of_profiles(input, shared)?]);
    }
    let (mut variants, mut last_fault) = (Vec::<Variant>::new(), String::new());
    for (directory, experiment) in &input.experiments {
        if experiment.status == Status::Running {
            last_fault = format!(
                "{} is left out: it is still running, or 'perfrig report' has yet to complete it.",
                directory.display()
            );
            notes.push(last_fault.clone());
            continue;
        }
        let command = words(experiment.command.iter().map(|word| word.as_os_str()));
        let others = experiment.passes.iter().filter(|pass| pass.number != experiment.main_pass);
        let mut first_plans: Vec<(Shape, &Pass)> = Vec::new();
        for pass in experiment.main().into_iter().chain(others) {
            let shape = Shape::of(&pass.plan);
            // Further passes of this shape may count other groups, at another cost.
            let first = first_plans.iter().find(|first| first.0 == shape).map(|first| first.1);
            let is_repeat = first.is_none_or(|first| is_measured_alike(first, &pass.plan));
            first_plans.extend(first.is_none().then(|| (shape.clone(), &pass.plan)));

            let failed = pass
                .exit()
                .filter(|exit| exit.status() != 0)
                .map(|exit| format!("The program failed: {exit}."));
            let part = pass.window().map(|_| "Only a part of the run was measured.".into());
            if let Some(fault) = failed.or(gaps(pass).pop()).or(part) {
                last_fault =
                    format!("Pass {} of {} is left out. {fault}", pass.number, directory.display());
                notes.push(last_fault.clone());
                continue;
            }
            let at =
                variants.iter().position(|variant| variant.shape == shape).unwrap_or_else(|| {
                    variants.push(Variant::new(shape, command.clone(), pass.plan.clone()));
                    variants.len() - 1
                });
            let variant = &mut variants[at];
            if variant.command != command
                || (is_repeat && variant.runs > 0 && !is_measured_alike(&variant.plan, &pass.plan))
            {
                return Err(CompareError::Unlike(input.name.clone(), directory.clone()));
            }
            let own;
            let (place, alone) = match experiment.passes.len() {
                1 => (directory.clone(), experiment),
                _ => {
                    let place = directory.join(PASSES_DIRECTORY).join(pass.number.to_string());
                    own = Experiment::read(&place).unwrap_or_else(|_| experiment.only_pass(pass));
                    (place, &own)
                }
            };
            let summary = Summary::new(alone, &place);
            variant.add_counters(&summary);
            if is_repeat {
                variant.add_resources(&summary, pass);
                let clock = variant.add_functions(&summary, &place, shared);
                variant.clock = clock.filter(|_| variant.runs == 0 || variant.clock == clock);
                (variant.runs, variant.plan) = (variant.runs + 1, pass.plan.clone());
            }
        }
    }
    variants.retain(|variant| variant.runs > 0);
    match variants.is_empty() {
        true => Err(CompareError::NoRun(input.name.clone(), last_fault)),
        false => Ok(variants),
    }
}
