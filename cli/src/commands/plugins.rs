use perfrig_host::{Installed, Plugins};
use perfrig_report::format::printable;
use perfrig_sdk::{Description, OsText};
use serde::Serialize;

use crate::output::{self, Failure, Format, table};
use crate::plugin_flags::option_rows;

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
    [source, backend, plugin.strategy.then_some("strategy")].into_iter().flatten().collect()
}

pub fn run(args: &Args, plugins: &Plugins) -> Result<(), Failure> {
    if let Some(Command::Info { name }) = &args.command {
        let plugin = Listed::new(plugins.get(&name.to_ascii_lowercase())?);
        return output::result(args.format, &plugin, &info(&plugin));
    }
    let listed: Vec<_> = plugins.iter().map(Listed::new).collect();
    let mut rows = vec![["NAME", "ROLE", "VERSION", "FROM", "PURPOSE"].map(String::from).to_vec()];
    rows.extend(listed.iter().map(|plugin| {
        let Description { name, version, help, .. } = plugin.description.clone();
        vec![name, plugin.roles.join(", "), version, plugin.origin(), help]
    }));
    output::result(args.format, &listed, &table("", &rows))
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
