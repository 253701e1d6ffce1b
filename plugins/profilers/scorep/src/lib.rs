//! The profiler for a program that was built with Score-P. It drives that through its variables,
//! and takes over its profile.

use std::path::Path;

use perfrig_experiment::privacy::Limit;
use perfrig_experiment::{Durability, write_file};
use perfrig_profile::{Filter, PROFILE_FILE};
use perfrig_sdk::profile::Profile;
use perfrig_sdk::{
    Context, Error, Exit, Instrumentation, OsText, PassContext, Plugin, Profiler, Result,
};

const FILTER_VARIABLE: &str = "SCOREP_FILTERING_FILE";
const DIRECTORY: &str = "scorep";

struct ScoreP;

impl Profiler for ScoreP {
    /// The pass's values allow for the user's.
    fn open(context: &mut Context) -> Result<Option<Self>> {
        let names = context.pass().environment.keys().filter(|name| name.starts_with("SCOREP_"));
        let names: Vec<String> = names.cloned().collect();
        names.iter().for_each(|name| context.insist_on_env(name));
        Ok((!names.is_empty()).then_some(Self))
    }

    /// Score-P writes one for all ranks.
    fn profile(&mut self) -> Result<Profile> {
        Ok(Profile::default())
    }

    fn before_pass(context: &mut PassContext) -> Result<()> {
        if context.instrumentation != Instrumentation::ScoreP {
            return Ok(());
        }
        let is_users_alone = context.pass.filter.is_none() && context.pass.exclude.is_empty();
        adopt_users_filter(context)?;
        // Score-P copies its filter and its variables there, and the arguments into its trace.
        // It must not exist yet, or Score-P would rename it and all that it holds.
        let directory = context.tool_directory(DIRECTORY)?;
        let pass = &mut context.pass;
        let text = Filter::text_with(pass.filter.as_deref(), &pass.exclude);
        let mut set =
            |name: &str, value: OsText| pass.environment.insert(format!("SCOREP_{name}"), value);
        set("EXPERIMENT_DIRECTORY", directory.into());
        set("ENABLE_PROFILING", "true".into());
        set("PROFILING_BASE_NAME", "profile".into());
        if let Some(text) = text.filter(|_| !is_users_alone) {
            let path = context.scratch.as_path().join(format!("filter-{}", context.number));
            // Under `srun perfrig run`, another rank may be writing it too.
            if !path.exists() {
                let written = write_file(&path, text.as_bytes(), 0o600, Durability::Cached);
                written.or_else(|error| if path.exists() { Ok(()) } else { Err(error) })?;
            }
            set("FILTERING_FILE", path.into());
        }
        Ok(())
    }

    fn after_pass(context: &mut PassContext) -> Result<()> {
        if context.instrumentation == Instrumentation::ScoreP {
            let directory = context.tool_directory(DIRECTORY)?;
            let profile = Some(directory.join(PROFILE_FILE)).filter(|file| file.exists());
            context.cubex =
                Some(profile.ok_or_else(|| likely_cause(&directory, context.exit))?.into());
        }
        Ok(())
    }
}

/// The experiment keeps the filter that the user has given to Score-P, since its profile cannot show
/// what that took out.
fn adopt_users_filter(context: &mut PassContext) -> Result<()> {
    let planned = context.pass.environment.get(FILTER_VARIABLE).map(OsText::as_os_str);
    let in_command =
        perfrig_batch::assigned(context.command.iter().map(OsText::as_os_str), FILTER_VARIABLE);
    let file = planned.or(in_command).map(Into::into).or_else(|| std::env::var_os(FILTER_VARIABLE));
    let Some(file) = file.filter(|file| !file.is_empty()) else { return Ok(()) };
    let place = context.directory.as_path();
    context.has_private_filter = Limit::of([Path::new(&file)], place).shuts_out_readers(place);
    context.is_private |= context.has_private_filter;
    if context.pass.filter.is_none() {
        context.pass.filter = match Filter::read(file) {
            Ok(filter) => Some(filter.portable_text().into()),
            // The program may find it in a directory of its own.
            Err(_) if context.pass.exclude.is_empty() => None,
            Err(why) => return Err(Error::invalid(format!("{FILTER_VARIABLE}: {why}"))),
        };
    }
    Ok(())
}

fn likely_cause(own: &Path, exit: Option<Exit>) -> Error {
    let keeps_crashes =
        "'perfrig instrument' in place of Score-P keeps a profile however the program ends";
    let (cause, remedy) = match exit {
        Some(Exit::Signal(6) | Exit::Code(134)) => (
            "the program aborted, as Score-P makes it do when its memory is used up or an exception leaves a function".into(),
            "see its messages above; raise SCOREP_TOTAL_MEMORY, or use a filter",
        ),
        Some(signal @ Exit::Signal(_)) => (format!("the program was {signal}"), keeps_crashes),
        _ if !own.exists() => ("its measurement never started".into(), "see its messages above, and check that the program got as far as MPI_Init"),
        Some(Exit::Code(0)) => ("the program most likely ended by _exit".into(), keeps_crashes),
        _ => ("the program most likely crashed, or called MPI_Abort or _exit".into(), keeps_crashes),
    };
    Error::unavailable(format!("Score-P left no profile: {cause}"), remedy)
}

fn plugin() -> Plugin {
    let help = "Call paths of a program that was built with Score-P";
    Plugin::new("scorep", env!("CARGO_PKG_VERSION"), help).profiler::<ScoreP>()
}

perfrig_sdk::export_plugin!(plugin);
