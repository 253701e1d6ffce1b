//! Puts plugins' options into `perfrig run`: in its help, and the strategy's as flags.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind::UnknownArgument};
use clap::{Arg, ArgAction, ArgMatches, Command};
use perfrig_host::Plugins;
use perfrig_sdk::{Description, OptionKind, OptionSpec};
use perfrig_settings::Assignment;

use crate::builtins::DEFAULT_STRATEGY;
use crate::output;

/// Parses a `run` command line, or exits as clap does.
pub fn parse(
    cli: &Command,
    plugins: &Plugins,
    arguments: &[OsString],
) -> (ArgMatches, Vec<Assignment>) {
    let parse_for = |strategy: &str| {
        let strategy = plugins.strategy(strategy).ok().map(|plugin| &plugin.description);
        let cli = cli.clone().mut_subcommand("run", |run| extend(run, plugins, strategy));
        let matches = cli.try_get_matches_from(arguments);
        let mut matches = matches.unwrap_or_else(|error| with_hint(error, plugins).exit());
        matches.remove_subcommand().unwrap_or_default().1
    };
    let guess = guess_strategy(arguments);
    let mut matches = parse_for(&guess);
    let chosen = matches.get_one::<String>("strategy").cloned().unwrap_or_default();
    // Without `--`, the guess may have come from the program's own arguments.
    if chosen != guess {
        matches = parse_for(&chosen);
    }
    let options =
        plugins.strategy(&chosen).into_iter().flat_map(|plugin| &plugin.description.options);
    let given = |option: &OptionSpec| {
        Some(Assignment {
            value: matches.try_get_one::<String>(&id(option)).ok()??.clone(),
            plugin: chosen.clone(),
            option: option.name.clone(),
            origin: format!("--{}", option.name),
            plugin_may_be_absent: false,
        })
    };
    let assignments = options.filter_map(given).collect();
    (matches, assignments)
}

fn guess_strategy(arguments: &[OsString]) -> String {
    let words: Vec<_> = arguments
        .iter()
        .map(|word| word.to_string_lossy())
        .take_while(|word| word != "--")
        .collect();
    let named = words.windows(2).rev().find_map(|pair| match pair[1].strip_prefix("--strategy=") {
        None => (pair[0] == "--strategy").then_some(&*pair[1]),
        name => name,
    });
    named.unwrap_or(DEFAULT_STRATEGY).into()
}

fn id(option: &OptionSpec) -> String {
    format!("strategy.{}", option.name)
}

pub fn extend(mut run: Command, plugins: &Plugins, strategy: Option<&Description>) -> Command {
    for (name, option) in strategy.iter().flat_map(|own| own.options.iter().map(|o| (&own.name, o)))
    {
        // An option that has the name of one of run's own flags is left to --set.
        let taken = run.get_arguments().any(|flag| flag.get_long() == Some(&option.name));
        if !taken && option.name != "help" {
            let flag = Arg::new(id(option)).long(option.name.clone()).help(explain(option));
            let flag =
                flag.help_heading(format!("Options of strategy '{name}'")).action(ArgAction::Set);
            run = run.arg(match option.kind {
                OptionKind::Flag => flag.num_args(0).default_missing_value("true"),
                _ => flag.value_name(placeholder(option)).allow_negative_numbers(true),
            });
        }
    }
    let strategies =
        plugins.strategies().map(|plugin| vec![plugin.name.clone(), plugin.help.clone()]);
    let strategies = output::table("  ", &Vec::from_iter(strategies));
    let on_two_lines = |row: Vec<String>| [vec![row[0].clone()], vec![format!("    {}", row[1])]];
    let described = plugins.iter().map(|plugin| &plugin.description);
    let options = Vec::from_iter(described.flat_map(option_rows).flat_map(on_two_lines));
    run.after_help(format!(
        "Strategies (the options of the chosen one are also flags):\n{strategies}\nPlugins' options:\n{}",
        output::table("  ", &options),
    ))
}

/// For each option, how to set it and what it does.
pub fn option_rows(plugin: &Description) -> Vec<Vec<String>> {
    let usage =
        |spec: &OptionSpec| format!("--set {}.{}={}", plugin.name, spec.name, placeholder(spec));
    plugin.options.iter().map(|option| vec![usage(option), explain(option)]).collect()
}

fn placeholder(option: &OptionSpec) -> String {
    match &option.kind {
        OptionKind::Flag => "true|false".into(),
        OptionKind::Integer => "INTEGER".into(),
        OptionKind::Number => "NUMBER".into(),
        OptionKind::Path => "PATH".into(),
        OptionKind::Choice(choices) => choices.join("|"),
        _ => "TEXT".into(),
    }
}

fn explain(option: &OptionSpec) -> String {
    match &option.default {
        Some(default) => format!("{} [default: {default}]", option.help),
        None => option.help.clone(),
    }
}

/// Says so when an unknown flag belongs to a strategy that was not chosen.
fn with_hint(mut error: clap::Error, plugins: &Plugins) -> clap::Error {
    let flag = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == UnknownArgument);
    let Some(flag) = flag.map(ToString::to_string) else { return error };
    let has_flag = |own: &&Description| own.options.iter().any(|o| format!("--{}", o.name) == flag);
    let owners = plugins.strategies().filter(has_flag);
    let owners: Vec<_> = owners.map(|owner| format!("'--strategy {}'", owner.name)).collect();
    if !owners.is_empty() {
        let tip = format!("'{flag}' needs {}", owners.join(" or "));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}
