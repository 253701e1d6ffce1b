//! The flags that `run` and `doctor` share, laid over the environment and the settings files.

use std::path::{Path, PathBuf};

use perfrig_experiment::Settings;
use perfrig_experiment::privacy::Limit;
use perfrig_host::{Assignment, Defaults, Error, Plugins, Warnings, resolve_options};
use perfrig_sdk::OptionKind;

#[derive(Clone, Default, clap::Args)]
pub struct Setup {
    /// Set an option of a plugin; may be repeated
    #[arg(long, value_name = "PLUGIN.OPTION=VALUE", value_parser = parse_assignment)]
    set: Vec<Assignment>,

    /// Leave out these plugins; '' leaves out none
    #[arg(long, value_name = "PLUGIN,...", value_delimiter = ',')]
    without: Option<Vec<String>>,

    /// The backend that counts the -g groups; '' takes the usual one for this processor
    #[arg(long, value_name = "NAME", env = "PERFRIG_BACKEND")]
    pub backend: Option<String>,

    /// Read the node's /sys and /proc under this directory
    #[arg(long, value_name = "DIR", env = "PERFRIG_SYSROOT", default_value = "/")]
    sysroot: PathBuf,

    /// Take no settings for the measurement from config.toml
    #[arg(long)]
    no_config: bool,

    /// How `reproduce.sh` says that a value which it gives came from a private settings file
    #[arg(long, hide = true)]
    private_value: Vec<String>,
}

pub fn parse_assignment(text: &str) -> Result<Assignment, &'static str> {
    let parts = text.split_once('=').and_then(|(key, value)| Some((key.split_once('.')?, value)));
    let ((plugin, option), value) = parts.ok_or("write it as plugin.option=value")?;
    Ok(Assignment {
        plugin: plugin.to_ascii_lowercase(),
        option: option.to_ascii_lowercase(),
        value: value.into(),
        origin: "--set".into(),
        plugin_may_be_absent: false,
    })
}

impl Setup {
    fn files(&self) -> Vec<PathBuf> {
        if self.no_config { Vec::new() } else { Defaults::files() }
    }

    /// The free text in those settings files that not all readers of `directory` may read.
    pub fn private_values(&self, plugins: &Plugins, directory: &Path) -> Vec<String> {
        let is_private = |file: &PathBuf| {
            file.exists() && Limit::of([file], directory).shuts_out_readers(directory)
        };
        let files: Vec<PathBuf> = self.files().into_iter().filter(is_private).collect();
        let Defaults { launcher, assignments, .. } = Defaults::load(&files).unwrap_or_default();
        let is_text = |given: &Assignment| {
            let mut options =
                plugins.get(&given.plugin).into_iter().flat_map(|it| &it.description.options);
            options.any(|it| it.name == given.option && it.kind == OptionKind::Text)
        };
        let options = launcher.iter().flat_map(|line| line.split_whitespace().skip(1));
        let values = assignments.into_iter().filter(is_text).map(|given| given.value);
        options.map(Into::into).chain(values).chain(self.private_value.clone()).collect()
    }

    /// Gives the settings, and the plugins that are left out. `flags` are the strategy's.
    pub fn resolve(
        self,
        flags: Vec<Assignment>,
        plugins: &Plugins,
        warnings: &Warnings,
    ) -> Result<(Settings, Vec<String>), Error> {
        let defaults = Defaults::load(&self.files())?;
        let from_flag = self.without.is_some();
        let mut without = Vec::new();
        for name in self.without.unwrap_or(defaults.without).iter().filter(|name| !name.is_empty())
        {
            match plugins.get(&name.trim().to_ascii_lowercase()) {
                Ok(plugin) => without.push(plugin.description.name.clone()),
                Err(unknown) if from_flag => {
                    return Err(Error::Usage(format!("--without: {unknown}")));
                }
                Err(unknown) => {
                    drop(warnings.warn(&format!("'without' in config.toml: {unknown}")))
                }
            }
        }
        let sysroot = self.sysroot.canonicalize().ok().filter(|path| path.is_dir());
        let sysroot = sysroot.ok_or_else(|| {
            let shown = self.sysroot.display();
            Error::Usage(format!(
                "--sysroot: {shown} is not a directory; name one with sys and proc"
            ))
        })?;

        let origin = if self.backend.is_some() { "--backend" } else { "'backend' in config.toml" };
        let backend = self.backend.or(defaults.backend).map(|it| it.trim().to_ascii_lowercase());
        let backend = backend.filter(|name| !name.is_empty());
        if let Some(Err(unknown)) = backend.as_ref().map(|name| plugins.processor_backend(name)) {
            return Err(Error::Usage(format!("{origin}: {unknown}")));
        }

        let mut base = plugins.default_pass(&without);
        base.interval = defaults.interval.unwrap_or(base.interval);
        let mut chosen = perfrig_sdk::Chosen::default();
        (chosen.interval, chosen.without) = (defaults.interval.is_some(), without.clone());
        let assignments = [defaults.assignments, self.set, flags].concat();
        let options = resolve_options(plugins, &assignments, warnings)?;
        let launcher =
            defaults.launcher.iter().flat_map(|it| it.split_whitespace()).map(Into::into).collect();
        Ok((
            Settings {
                base,
                chosen,
                sysroot: sysroot.into(),
                launcher,
                backend,
                options,
                ..Settings::default()
            },
            without,
        ))
    }
}
