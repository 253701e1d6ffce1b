//! The `perfrig run` of a job script: the user's flags, less those for the queue.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use perfrig_host::Plugins;
use perfrig_sdk::OptionKind;

use crate::plugin_flags;

pub const QUEUE_HEADING: &str = "Slurm's queue";

/// A script may change its directory.
fn anchored(value: &OsStr) -> OsString {
    let is_here = !value.is_empty() && Path::new(value).exists();
    std::path::absolute(value).ok().filter(|_| is_here).map_or(value.into(), Into::into)
}

/// `inputs` are the strategy's options that have been settled: with a file, or to be left out.
pub fn of(
    given: &ArgMatches,
    run: Command,
    plugins: &Plugins,
    strategy: &str,
    inputs: &BTreeMap<String, Option<PathBuf>>,
) -> Vec<OsString> {
    let is_path =
        |plugin: &str, option: &str| plugins.option_kind(plugin, option) == Some(&OptionKind::Path);
    // `None` leaves it out.
    let value_for = |plugin: &str, option: &str, value: &OsStr| match is_path(plugin, option) {
        _ if plugin == strategy && inputs.contains_key(option) => None,
        true => Some(anchored(value)),
        false => Some(value.into()),
    };
    let assignment = |text: &OsStr| {
        let (key, value) = text.to_str()?.split_once('=')?;
        let lower = key.to_ascii_lowercase();
        let (plugin, option) = lower.split_once('.')?;
        let value = value_for(plugin, option, value.as_ref())?;
        Some([key.as_ref(), &*value].join(OsStr::new("=")))
    };

    let described = plugins.strategy(strategy).ok().map(|plugin| &plugin.description);
    let all = plugin_flags::extend(run, plugins, described);
    let is_kept = |flag: &&Arg| {
        let source = given.value_source(flag.get_id().as_str());
        source.is_some_and(|source| source != ValueSource::DefaultValue)
            && flag.get_id() != "output"
            && flag.get_help_heading() != Some(QUEUE_HEADING)
    };
    let mut words = Vec::new();
    let mut add = |name: &str, value: Option<OsString>| {
        let flag = OsString::from(format!("--{name}"));
        words.push(value.map_or(flag.clone(), |text| [flag, text].join(OsStr::new("="))));
    };
    for flag in all.get_arguments().filter(is_kept) {
        let (id, Some(name)) = (flag.get_id().as_str(), flag.get_long()) else { continue };
        let takes_value = flag.get_action().takes_values()
            && flag.get_num_args().is_none_or(|count| count.takes_values());
        for value in given.get_raw(id).into_iter().flatten() {
            let value = match name {
                _ if id.starts_with("strategy.") => value_for(strategy, name, value),
                "set" => assignment(value),
                "sysroot" => Some(anchored(value)),
                "group" if Path::new(value).is_file() => Some(anchored(value)),
                _ => Some(value.into()),
            };
            value.into_iter().for_each(|value| add(name, takes_value.then_some(value)));
        }
    }
    for (option, file) in inputs.iter().filter_map(|(name, file)| Some((name, file.as_ref()?))) {
        let key = OsString::from(format!("{strategy}.{option}"));
        match all.get_arguments().any(|flag| flag.get_id() == &format!("strategy.{option}")) {
            true => add(option, Some(file.into())),
            false => add("set", Some([key, file.into()].join(OsStr::new("=")))),
        }
    }
    words
}
