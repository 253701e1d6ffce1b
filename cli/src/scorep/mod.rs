//! The links that stand for the commands of Score-P and Scalasca.

mod compiler;
mod scan;
mod square;
pub mod start;

use std::ffi::{OsStr, OsString};

use clap::Parser;
use perfrig_host::{Plugins, Warnings};

use crate::commands::score;
use crate::output::{Failure, usage};

/// Score-P's other commands, whose names would pass for those of compilers' links.
const WITHOUT_COUNTERPART: [&str; 6] =
    ["config", "info", "backend-info", "wrapper", "preload-init", "libwrap-init"];

/// `None` unless `link` is one of their names. `arguments` follow it.
pub fn run(link: &OsStr, arguments: &[OsString]) -> Option<Result<u8, Failure>> {
    let link = link.to_str()?;
    let line = || [OsString::from(link)].into_iter().chain(arguments.iter().cloned());
    Some(match (link, link.strip_prefix("scorep-")) {
        (score::LINK_NAME, _) => score::run(&score::Args::parse_from(line())).map(|()| 0),
        ("scorep" | "skin", _) => compiler::prefix(arguments),
        ("scan", _) => scan::run(&scan::Args::parse_from(line()), report),
        ("square", _) => square::run(&square::Args::parse_from(line()), report),
        ("scalasca", _) => return scalasca(&Scalasca::parse_from(line())),
        (_, Some(tool)) if WITHOUT_COUNTERPART.contains(&tool) => {
            Err(usage(format!("there is no counterpart of {link}; remove this link to perfrig")))
        }
        (_, Some(name)) => compiler::wrapper(name, arguments),
        _ => return None,
    })
}

fn report(path: &std::path::Path) -> Result<u8, Failure> {
    let warnings = Warnings::new(crate::output::warning);
    let plugins = Plugins::discover(&Plugins::search_path(), &warnings);
    crate::commands::report::run(&crate::commands::report::Args::of(path), &plugins, &warnings)
        .map(|()| 0)
}

/// Build, measure or examine, with Scalasca's command lines
#[derive(Parser)]
#[command(name = "scalasca", version)]
struct Scalasca {
    /// Accepted for Scalasca's sake
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,

    /// -instrument, -analyze or -examine, and the arguments of scorep, scan or square
    #[arg(
        value_name = "ACTION",
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    words: Vec<OsString>,
}

fn scalasca(Scalasca { words, .. }: &Scalasca) -> Option<Result<u8, Failure>> {
    let (action, arguments) = words.split_first()?;
    let link = match action.to_string_lossy().trim_start_matches('-') {
        "instrument" | "inst" => "scorep",
        "analyze" | "analyse" => "scan",
        "examine" | "exam" => "square",
        _ => {
            let action = action.display();
            return Some(Err(usage(format!(
                "there is no action '{action}'; give -instrument, -analyze or -examine"
            ))));
        }
    };
    run(link.as_ref(), arguments)
}
