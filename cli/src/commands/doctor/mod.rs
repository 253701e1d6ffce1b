//! Finds out what works by measuring a short sleep, so that it cannot disagree with `run`.

mod devices;
mod machine;
mod registers;

use perfrig_experiment::{Experiment, Outcome};
use perfrig_host::counting::Processor;
use perfrig_host::{Plugins, Request, Warnings, measure};
use serde::Serialize;

use crate::builtins::DEFAULT_STRATEGY;
use crate::output::{self, Failure, Format};
use crate::setup::Setup;

/// Long enough for slow energy sensors to advance.
const TRIAL: [&str; 2] = ["sleep", "0.3"];

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    setup: Setup,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Works,
    Partly,
    Unavailable,
    Broken,
}

#[derive(Serialize)]
struct Check {
    what: String,
    state: State,
    /// What works, or the cause.
    detail: String,
    remedy: Option<String>,
}

impl Check {
    fn new(what: &str, state: State, detail: String) -> Self {
        Self { what: what.into(), state, detail, remedy: None }
    }
}

pub fn run(args: Args, plugins: &Plugins, warnings: &Warnings) -> Result<(), Failure> {
    let (mut settings, without) = args.setup.resolve(Vec::new(), plugins, warnings)?;
    settings.base.interval = 0.1;
    let sysroot = settings.sysroot.as_path().to_owned();
    let scratch = tempfile::tempdir().map_err(|error| Failure {
        message: format!(
            "cannot make a temporary directory: {error}; set TMPDIR to a writable one"
        ),
        status: 1,
    })?;
    let registers = registers::checks(&settings);
    let devices = devices::checks(plugins, (&settings, &without));
    // The trial's group needs no CPU file, so it would not notice a wrong one.
    let cpu_file =
        settings.backend.is_none().then(|| Processor::open(plugins, &settings, &[], None).err());
    let cpu_file =
        cpu_file.flatten().map(|why| Check::new("counter groups", State::Broken, why.to_string()));
    let request = Request {
        command: TRIAL.map(Into::into).into(),
        strategy: DEFAULT_STRATEGY.into(),
        settings,
        output: Some(scratch.path().into()),
        reproduce: Box::new(|_, _| Vec::new()),
        inform: |_| {},
        helper: Vec::new(),
    };
    let trial = measure(plugins, &request, warnings)?.experiment;

    let outcomes = trial.passes.iter().flat_map(|pass| pass.outcomes());
    let mut checks: Vec<Check> =
        outcomes.flat_map(|it| check_plugin(it, &trial, plugins)).collect();
    checks.extend(machine::perf_rights(&sysroot));
    checks.extend(cpu_file);
    checks.extend(registers);
    checks.extend(devices);
    checks.extend(warnings.all().into_iter().map(|it| Check::new("warning", State::Broken, it)));
    output::result(args.format, &checks, &text(&checks))
}

fn check_plugin(outcome: &Outcome, trial: &Experiment, plugins: &Plugins) -> Vec<Check> {
    let name = &outcome.plugin;
    let series = outcome.series.iter().map(|series| match series.covers.as_str() {
        "" => format!("table {}", series.name),
        covers => format!("table {}, for {covers}", series.name),
    });
    let counts = trial.counters.iter().filter(|it| it.backend == *name).flat_map(|it| &it.counts);
    let events = counts.filter(|count| count.raw.is_some()).map(|count| count.event.clone());
    let working: Vec<String> = series.chain(events).collect();

    let mut checks = Vec::new();
    if !working.is_empty() {
        checks.push(Check::new(name, State::Works, working.join(", ")));
    }
    // A backend for devices tells more exactly what is missing.
    let is_told = plugins.get(name).is_ok_and(|it| it.description.counts_devices);
    for missing in outcome.remarks.unavailable.iter().filter(|it| !(it.no_hardware && is_told)) {
        let what =
            if missing.what == *name { name.clone() } else { format!("{name}: {}", missing.what) };
        let remedy = Some(missing.remedy.clone()).filter(|remedy| !remedy.is_empty());
        checks.push(Check {
            remedy,
            ..Check::new(&what, State::Unavailable, missing.reason.clone())
        });
    }
    checks
}

fn text(checks: &[Check]) -> String {
    let mut rows = Vec::new();
    for Check { what, state, detail, remedy } in checks {
        let state = match state {
            State::Works => "works",
            State::Partly => "partly",
            State::Unavailable => "no",
            State::Broken => "broken",
        };
        rows.push(vec![state.into(), format!("{what}: {detail}")]);
        rows.extend(remedy.iter().map(|remedy| vec![String::new(), format!("  remedy: {remedy}")]));
    }
    output::table("", &rows)
}
