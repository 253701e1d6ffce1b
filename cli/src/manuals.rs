//! Man pages and shell completions, which `package` has perfrig write from its own flags.

use std::io;
use std::path::Path;

use clap::{Command, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use perfrig_host::Plugins;

use crate::output::Failure;
use crate::plugin_flags::extend;

/// Followed by the `share` directory. It is not for users.
pub const COMMAND: &str = "internal-manuals";

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/perfrig"),
    (Shell::Zsh, "zsh/site-functions/_perfrig"),
    (Shell::Fish, "fish/vendor_completions.d/perfrig.fish"),
];

pub fn write(cli: Command, plugins: &Plugins, share: &Path) -> Result<(), Failure> {
    let cli = cli.disable_help_subcommand(true);
    let mut described = cli.clone().mut_subcommand("run", |run| extend(run, plugins, None));
    described.build();
    let mut completed = cli.mut_subcommand("run", |run| with_every_strategy(run, plugins));
    let scripts = COMPLETIONS.into_iter().try_for_each(|(shell, name)| {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut completed, "perfrig", &mut script);
        put(&share.join(name), &script)
    });
    let written = scripts.and_then(|()| write_pages(&described, &share.join("man/man1")));
    written.map_err(|why| Failure::new(1, format!("cannot write to {}: {why}", share.display())))
}

fn put(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::write(path, bytes)
}

/// A static script cannot tell which strategy is chosen, so it offers the flags of all.
fn with_every_strategy(run: Command, plugins: &Plugins) -> Command {
    let strategies = plugins.strategies();
    let names: Vec<_> = strategies.clone().map(|plugin| plugin.name.clone()).collect();
    let run = run.mut_args(|flag| match flag.get_id().as_str() {
        "strategy" => flag.value_parser(names.clone()),
        _ if flag.is_trailing_var_arg_set() => flag.value_hint(ValueHint::CommandWithArguments),
        _ => flag,
    });
    strategies.fold(run, |run, strategy| extend(run, plugins, Some(strategy)))
}

fn write_pages(command: &Command, directory: &Path) -> io::Result<()> {
    let man = Man::new(command.clone()).source(concat!("perfrig ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    // Flags are not to be hyphenated or spread out.
    Roff::new().control("nh", []).control("ad", ["l"]).to_writer(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    closing_sections(command).to_writer(&mut page)?;
    put(&directory.join(man.get_filename()), &page)?;
    let mut shown = command.get_subcommands().filter(|child| !child.is_hide_set());
    shown.try_for_each(|child| write_pages(child, directory))
}

fn closing_sections(command: &Command) -> Roff {
    let mut roff = Roff::new();
    // clap_mangen would run the lines of its tables together.
    if let Some(notes) = command.get_after_long_help().or(command.get_after_help()) {
        roff.control("SH", ["NOTES"]).control("nf", []);
        for line in notes.to_string().lines() {
            roff.text([roman(line)]);
        }
        roff.control("fi", []);
    }
    roff.control("SH", ["SEE ALSO"]);
    roff.text([roman("The manual is in share/doc/perfrig of the installation.")]);
    roff
}
