//! LIKWID's flags for the way to the counters, which `counters` and `power` share.

use perfrig_host::Assignment;

use crate::builtins::REGISTER_BACKEND;
use crate::setup::Setup;

#[derive(clap::Args)]
pub struct AccessFlags {
    /// Count through registers: 0 directly, as root, and 1 through perfrig-accessd
    #[arg(short = 'M', value_name = "MODE", value_parser = ["0", "1"])]
    mode: Option<String>,

    /// With registers, take counters that the kernel or another tool uses
    #[arg(short, long)]
    force: bool,

    /// Accepted for LIKWID's sake
    #[arg(short = 'V', long, hide = true)]
    verbose: Option<u8>,
}

impl AccessFlags {
    /// Chooses the backend, and gives the values of its options.
    pub fn apply(&self, setup: &mut Setup) -> Vec<Assignment> {
        let assign = |flag: &str, option: &str, value: &str| Assignment {
            plugin: REGISTER_BACKEND.into(),
            option: option.into(),
            value: value.into(),
            origin: flag.into(),
            plugin_may_be_absent: false,
        };
        // Other processors have no such registers, and LIKWID ignores the flag there too.
        let mode = self.mode.as_deref().filter(|_| cfg!(target_arch = "x86_64"));
        if mode.is_some() {
            setup.backend = Some(REGISTER_BACKEND.into());
        }
        let access =
            mode.map(|it| assign("-M", "access", if it == "0" { "direct" } else { "daemon" }));
        access.into_iter().chain(self.force.then(|| assign("-f", "force", "true"))).collect()
    }
}
