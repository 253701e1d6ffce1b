use std::path::{Path, PathBuf};

use perfrig_host::{Installed, Plugins, Warnings};
use perfrig_scaffold::{self as scaffold, Role};
use perfrig_sdk::{Description, OsText};
use perfrig_settings::Assignment;
use perfrig_settings::format::printable;
use serde::Serialize;

use crate::output::{self, Failure, Format, table};
use crate::plugin_flags::option_rows;
use crate::setup::parse_assignment;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// The form of the output
    #[arg(long, global = true, value_enum, ignore_case = true, default_value_t)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the plugins (the default)
    List,
    /// Show one plugin's options, columns and events
    Info {
        /// The plugin's name
        name: String,
    },
    /// Make the crate of a new plugin, in ./NAME
    New {
        #[arg(value_enum, ignore_case = true)]
        role: Role,
        /// Lower-case letters, digits and -
        name: String,
    },
    /// Check that a plugin behaves as perfrig expects; exits with 1 if not
    Check {
        /// Its library, such as target/release/libNAME.so
        file: PathBuf,
        /// Set one of its options; may be repeated
        #[arg(long, value_name = "PLUGIN.OPTION=VALUE", value_parser = parse_assignment)]
        set: Vec<Assignment>,
    },
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    description: &'a Description,
    roles: Vec<&'static str>,
    /// `None` if it is built in.
    file: Option<OsText>,
}

impl<'a> Listed<'a> {
    fn new(Installed { description, file, .. }: &'a Installed) -> Self {
        Self { description, roles: roles(description), file: file.as_ref().map(OsText::from) }
    }

    fn origin(&self) -> String {
        self.file.as_ref().map_or("built in".into(), |file| file.as_path().display().to_string())
    }
}

fn roles(plugin: &Description) -> Vec<&'static str> {
    let source = (plugin.tables.is_some() || plugin.store).then_some("source");
    let backend = plugin.groups.as_ref().map(|_| "backend");
    let check = plugin.check.as_ref().map(|_| "check");
    let (profiler, strategy) =
        (plugin.profiler.then_some("profiler"), plugin.strategy.then_some("strategy"));
    [source, backend, profiler, strategy, check].into_iter().flatten().collect()
}

/// `check` loads nothing here, since the library may be installed already, and crash.
pub fn run(args: &Args, discover: impl FnOnce() -> Plugins) -> Result<(), Failure> {
    match &args.command {
        None | Some(Command::List) => list(&discover(), args.format),
        Some(Command::Info { name }) => {
            let plugins = discover();
            let plugin = Listed::new(plugins.get(&name.to_ascii_lowercase())?);
            output::result(args.format, &plugin, &info(&plugin))
        }
        Some(Command::New { role, name }) => create(*role, name),
        Some(Command::Check { file, set }) => check(file, set, args.format),
    }
}

fn create(role: Role, name: &str) -> Result<(), Failure> {
    if Plugins::discover(&[], &Warnings::new(|_| {})).get(name).is_ok() {
        let message = format!("a built-in plugin is named '{name}'; choose another name");
        return Err(Failure { message, status: 2 });
    }
    scaffold::create(Path::new(""), role, name).map_err(|error| {
        let status = if matches!(error, scaffold::Error::Name(_)) { 2 } else { 1 };
        Failure { message: error.to_string(), status }
    })?;
    let steps = scaffold::first_steps(role, name);
    output::to_stderr(&format!(
        "The code is in {name}/src/lib.rs. Next:\n\n    cd {name}\n{steps}"
    ));
    Ok(())
}

fn check(file: &Path, options: &[Assignment], format: Format) -> Result<(), Failure> {
    let findings = perfrig_host::check_library(file, options, &super::run::helper())?;
    let lines: String =
        findings.iter().map(|finding| printable(&finding.to_string()) + "\n").collect();
    output::result(format, &findings, &lines)?;
    match findings.iter().filter(|finding| finding.is_failure()).count() {
        0 => Ok(()),
        count => {
            let message = format!("{} failed {count} of {} checks", file.display(), findings.len());
            Err(Failure { message, status: 1 })
        }
    }
}

fn list(plugins: &Plugins, format: Format) -> Result<(), Failure> {
    let listed: Vec<_> = plugins.iter().map(Listed::new).collect();
    let mut rows = vec![["NAME", "ROLE", "VERSION", "FROM", "PURPOSE"].map(String::from).to_vec()];
    rows.extend(listed.iter().map(|plugin| {
        let Description { name, version, help, .. } = plugin.description.clone();
        vec![name, plugin.roles.join(", "), version, plugin.origin(), help]
    }));
    output::result(format, &listed, &table("", &rows))
}

/// A kind or a scope, as JSON spells it.
fn word(value: impl Serialize) -> String {
    serde_json::to_string(&value).unwrap_or_default().replace('"', "")
}

fn info(plugin: &Listed) -> String {
    let Description { name, version, help, .. } = plugin.description;
    let title = format!("{name} {version} ({}; {})", plugin.roles.join(", "), plugin.origin());
    let mut text = format!("{}\n{}\n", printable(&title), printable(help));
    let mut section = |heading: String, rows: Vec<Vec<String>>| {
        if !rows.is_empty() {
            text += &format!("\n{}\n{}", printable(&heading), table("  ", &rows));
        }
    };
    section("Options".into(), option_rows(plugin.description));
    for series in plugin.description.tables.iter().flatten() {
        let rows = series.columns.iter().cloned().map(|column| {
            let scope = column.scope.unwrap_or(series.scope);
            vec![column.name, word(column.kind), word(scope), column.unit, column.help]
        });
        section(format!("Table {}", series.name), rows.collect());
    }
    for group in plugin.description.groups.iter().flatten() {
        let rows =
            group.events.iter().cloned().map(|event| vec![event.name, event.unit, event.help]);
        let default = if group.default { " (counted by default)" } else { "" };
        section(format!("Group {}: {}{default}", group.name, group.help), rows.collect());
    }
    text
}
