//! The flags that all commands which measure share.

use std::path::PathBuf;

use perfrig_experiment::Settings;
use perfrig_host::{Error, Given, Plugins, Warnings};
use perfrig_settings::{Assignment, Defaults};

#[derive(clap::Args)]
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
    pub private_value: Vec<String>,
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
    /// The settings files that are there.
    pub fn files(&self) -> Vec<PathBuf> {
        Defaults::files().into_iter().filter(|file| !self.no_config && file.exists()).collect()
    }

    /// `flags` give further options of plugins.
    pub fn given(&self, flags: &[Assignment]) -> Given {
        let (without, backend) = (self.without.clone(), self.backend.clone());
        Given {
            assignments: [&self.set, flags].concat(),
            without,
            backend,
            sysroot: self.sysroot.clone(),
        }
    }

    pub fn resolve(
        &self,
        flags: &[Assignment],
        plugins: &Plugins,
        warnings: &Warnings,
    ) -> Result<Settings, Error> {
        plugins.settings(self.given(flags), &self.files(), warnings)
    }
}
