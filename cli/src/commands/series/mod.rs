mod args;
mod list;
mod summary;

use std::path::Path;

use perfrig_host::{Plugins, Warnings};
use perfrig_series::{Choice, EmptyTable, Error, Inputs, Job, Level, Lines, Merge, Observer, Plot};
use perfrig_series::{Selection, Summary, extract, item, merge, merged_name};
use perfrig_settings::format::{counted, printable};

use crate::output::{Failure, Format};
use crate::series_output::{Console, configured_profile_directory, user_directory};
pub use args::Args;
use args::{Command, Files, Picture, Read};

pub fn run(args: &Args, plugins: impl Fn() -> Plugins, warnings: &Warnings) -> Result<u8, Failure> {
    let console = &Console::new("perfrig");
    let result = match &args.command {
        Command::Merge { files, output, delete, format } => {
            merge_files(files, output.as_deref(), *delete, *format, console)
        }
        Command::Read(command) => {
            let (readers, rows) = (plugins().readers(warnings)?, command.rows());
            let selection = rows.selection();
            find(&rows.files, console).and_then(|inputs| {
                let mut job = Job::open(&readers, &inputs.files, &selection, console)?;
                let choice = job.choose(&selection)?;
                read(command, &mut job, &choice, &inputs, console)
            })
        }
    };
    console.status(result)
}

fn find(files: &Files, console: &Console) -> Result<Inputs, Error> {
    let (job, mut paths) = (files.job.map(|id| id.job), files.inputs.clone());
    if paths.is_empty() {
        paths.extend(
            job.map(|job| merged_name(job).into()).filter(|it: &std::path::PathBuf| it.exists()),
        );
        paths.extend(configured_profile_directory()?.filter(|it| it.is_dir()));
    }
    if paths.is_empty() {
        return Err(Error::Usage(
            "the job has no merged file here, and Slurm's ProfileHDF5Dir was not found; name its files or their directory".into(),
        ));
    }
    Inputs::find(&paths, job, &user_directory(files.user.as_deref())?, console)
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}

fn merge_files(
    files: &Files,
    output: Option<&Path>,
    delete: bool,
    format: Format,
    console: &Console,
) -> Result<(), Error> {
    let inputs = find(files, console)?;
    let output = output.map(Path::to_owned).or(inputs.job.map(|job| merged_name(job).into()));
    let output = output.filter(|it| it != Path::new("-"));
    let output = &output.ok_or(Error::Usage("name the merged file with -o".into()))?;
    let selection: Selection = files.selection();
    let (any_wanted, wanted) =
        (std::cell::Cell::new(false), |step, node: &str| selection.takes(step, node));
    let wanted = &|step, node: &str| {
        any_wanted.set(any_wanted.get() || wanted(step, node));
        wanted(step, node)
    };
    let merged = merge(&Merge { inputs: &inputs, output, delete, wanted }, console)?;
    if !any_wanted.get() && (!selection.steps.is_empty() || selection.nodes.is_some()) {
        return Err(Error::Usage(
            "no input has these steps and nodes; 'perfrig series list' shows what there is".into(),
        ));
    }
    let shown = printable(&output.to_string_lossy());
    let text = match format {
        Format::Json => json(&merged),
        Format::Text if merged.merged == 0 => format!("Nothing was added to {shown}\n"),
        Format::Text => format!(
            "{shown} holds {} in {}; {} merged, {} deleted\n",
            counted(merged.node_steps, "node-step"),
            counted(merged.steps, "step"),
            counted(merged.merged, "file"),
            merged.deleted
        ),
    };
    console.print(&text, None, &[])
}

fn read(
    command: &Read,
    job: &mut Job,
    choice: &Choice,
    inputs: &Inputs,
    console: &Console,
) -> Result<(), Error> {
    let path = command.rows().output.as_deref();
    let is_named = |extension| {
        path.and_then(Path::extension).is_some_and(|it| it.eq_ignore_ascii_case(extension))
    };
    let lines = |format: &Option<args::Table>| {
        let format =
            format.unwrap_or(if is_named("json") { args::Table::Json } else { args::Table::Csv });
        Ok::<_, Error>(Lines::new(console.output(path, &inputs.files)?, format.into()))
    };
    let print = |text: String| console.print(&text, path, &inputs.files);
    let is_json =
        |format: &Option<Format>| format.map_or(is_named("json"), |it| matches!(it, Format::Json));
    match command {
        Read::Extract { totals, format, .. } => {
            let level = if *totals { Level::Totals(EmptyTable::Blank) } else { Level::TimeSeries };
            extract(job, choice, level, lines(format)?)
        }
        Read::Item { data, format, .. } => item(job, choice, data, lines(format)?).map(drop),
        Read::List { format, .. } => {
            let listing = list::Listing::new(job, choice);
            print(if is_json(format) { json(&listing) } else { listing.text() })
        }
        Read::Summary { format, .. } => {
            let summary = Summary::new(job, choice);
            print(if is_json(format) { json(&summary) } else { summary::text(&summary) })
        }
        Read::Plot { data, format, .. } => {
            let plot = Plot::new(job, choice, data.as_deref())?;
            match format.unwrap_or(if is_named("svg") { Picture::Svg } else { Picture::Text }) {
                _ if plot.is_empty() => {
                    console.note("there is nothing to draw: no value was measured here");
                    Ok(())
                }
                Picture::Svg => print(plot.svg()),
                Picture::Text => {
                    let terminal = terminal_size::terminal_size_of(std::io::stdout())
                        .filter(|_| path.is_none());
                    print(plot.text(terminal.map_or(80, |size| size.0.0.into())))
                }
            }
        }
    }
}
