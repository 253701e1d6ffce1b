//! Finds out what works by measuring a short sleep, so that it cannot disagree with `run`.

use perfrig_host::{Plugins, Processor, Request, Warnings, measure};
use perfrig_report::doctor::Diagnoses;

use crate::builtins::{DEFAULT_STRATEGY, REGISTER_BACKEND};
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

pub fn run(args: Args, plugins: &Plugins, warnings: &Warnings) -> Result<(), Failure> {
    let mut settings = args.setup.resolve(&[], plugins, warnings)?;
    settings.base.interval = 0.1;
    let remedy = "set TMPDIR to a writable one";
    let scratch = tempfile::tempdir().map_err(|why| {
        Failure::new(1, format!("cannot make a temporary directory: {why}; {remedy}"))
    })?;
    let request = Request {
        command: TRIAL.map(Into::into).into(),
        strategy: DEFAULT_STRATEGY.into(),
        settings,
        output: Some(scratch.path().into()),
        reproduce: Default::default(),
        inform: |_| {},
        helper: Vec::new(),
    };
    let (trial, settings) = (measure(plugins, &request, warnings)?.experiment, &request.settings);
    let counts_devices =
        |name: &str| plugins.get(name).is_ok_and(|found| found.description.counts_devices);
    let mut found = Diagnoses::of_trial(&trial, counts_devices);
    // The trial's group needs no CPU file, so it would not notice a wrong one.
    if settings.backend.is_none()
        && let Err(why) = Processor::open(plugins, settings, &[], None)
    {
        found.add_broken("counter groups", why.to_string());
    }
    found.add_registers(REGISTER_BACKEND, settings);
    for mut devices in plugins.devices(settings, None, &[]) {
        let catalog = devices.hardware.is_ok().then(|| devices.catalog().ok()).flatten();
        let group = catalog.and_then(|catalog| devices.resolve(&catalog.groups.first()?.name).ok());
        found.add_devices(&devices.plugin, devices.hardware, group);
    }
    warnings.all().into_iter().for_each(|warning| found.add_broken("warning", warning));
    output::result(args.format, &found, &found.text())
}
