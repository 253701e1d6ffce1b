use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::setup::{Opened, Setup};
use crate::{Group, Guard, Instrumentation, Pass};
use crate::{Options, Remarks, Result, Table, Timeline};

/// What a source, backend or profiler is told when it opens, and its way to answer.
/// The program does not exist yet, unless [`Self::starts_program`] is false.
#[derive(Debug)]
pub struct Context {
    pub(crate) setup: Setup,
    pub(crate) opened: Opened,
    /// Add what the user should know here.
    pub remarks: Remarks,
}

impl Context {
    /// The plugin's options.
    pub fn options(&self) -> &Options {
        &self.setup.options
    }

    /// Where to find a file of `/sys` or `/proc`. With `--sysroot` and in tests, it is elsewhere.
    pub fn path(&self, absolute: impl AsRef<Path>) -> PathBuf {
        let absolute = absolute.as_ref();
        self.setup.sysroot.as_path().join(absolute.strip_prefix("/").unwrap_or(absolute))
    }

    /// The model that a backend is to describe in place of this machine's. Nothing will be counted.
    pub fn model(&self) -> Option<&str> {
        self.setup.model.as_deref()
    }

    /// The devices that the user has named for a [`crate::Plugin::counts_devices`] backend.
    /// Empty for all of the program's.
    pub fn devices(&self) -> &[u32] {
        &self.setup.devices
    }

    /// False with `--pid`. The program then runs already, and gets none of the variables that a
    /// plugin sets.
    pub fn starts_program(&self) -> bool {
        !self.setup.is_attached
    }

    /// False with `--pid`, `--delay` or `--for`. All results must then be of the time between
    /// `attach` and the last sample or `stop`, since the program may run before and after.
    pub fn measures_whole_run(&self) -> bool {
        !self.setup.has_window
    }

    /// A text that is the same in all ranks of this pass, and in no other pass.
    pub fn pass_id(&self) -> &OsStr {
        self.setup.pass.as_os_str()
    }

    /// True for the first rank on this node that asks. That rank records the named table, which
    /// is how a device that only some ranks can see gets recorded once.
    pub fn claim_table(&mut self, name: &str) -> bool {
        let mut file = self.setup.claims.as_os_str().to_owned();
        let is_alone = file.is_empty();
        file.push(name);
        let is_taken = |error: std::io::Error| error.kind() == std::io::ErrorKind::AlreadyExists;
        let is_first = is_alone || !std::fs::File::create_new(file).is_err_and(is_taken);
        self.opened.claimed.extend(is_first.then(|| name.into()));
        is_first
    }

    /// The plugin's part of the timeline, if the pass has one. Ask once.
    pub fn timeline(&self) -> Result<Option<Timeline>> {
        let create = |(path, room): &(crate::OsText, u64)| Timeline::create(path.as_path(), *room);
        self.setup.timeline.as_ref().map(create).transpose()
    }

    /// Has [`crate::Source::poll`] called whenever `longest` has passed without a sample, and
    /// more often while the program is younger than that. The same for [`crate::Profiler::poll`].
    pub fn poll_every(&mut self, longest: Duration) {
        self.opened.poll_every = Some(longest);
    }

    /// Replaces the tables of the plugin's description by those that fit this machine.
    pub fn set_tables(&mut self, tables: impl IntoIterator<Item = Table>) {
        self.opened.tables = tables.into_iter().collect();
    }

    /// Sets a variable in the program's environment. Of two plugins that give it different
    /// values, the second is left out.
    pub fn set_env(&mut self, name: &str, value: impl Into<crate::OsText>) {
        self.opened.environment.insert(name.into(), value.into());
    }

    /// Adds an entry to a list with colons in the program's environment, such as `LD_PRELOAD`.
    /// Several plugins may add to one list. The user's own value stays last.
    pub fn prepend_env(&mut self, name: &str, entry: impl Into<crate::OsText>) {
        self.opened.list_entries.push((name.into(), entry.into()));
    }

    /// Makes a directory of the plugin's own. What it leaves there is kept in the experiment.
    pub fn files_directory(&self) -> Result<&Path> {
        let directory = self.setup.files.as_path();
        std::fs::create_dir_all(directory)?;
        Ok(directory)
    }
}

/// For profilers.
impl Context {
    /// The pass that is about to run.
    pub fn pass(&self) -> &Pass {
        &self.setup.profiling.pass
    }

    /// This rank's number.
    pub fn rank(&self) -> u32 {
        self.setup.profiling.rank
    }

    /// The words that this rank starts.
    pub fn command(&self) -> &[crate::OsText] {
        &self.setup.profiling.command
    }

    /// The file that the command is about. If the ranks run several programs, the first.
    pub fn program(&self) -> &Path {
        self.setup.profiling.program.as_path()
    }

    /// What that file was built with.
    pub fn instrumentation(&self) -> Instrumentation {
        self.setup.profiling.instrumentation
    }

    /// How many call paths the rank may have, counted over its threads, if the user has said.
    pub fn path_limit(&self) -> Option<u64> {
        self.setup.profiling.path_limit
    }

    /// Which of the pass's settings are the user's own choice.
    pub fn chosen(&self) -> &crate::Chosen {
        &self.setup.profiling.chosen
    }

    /// The pass's groups, in its order and with all their events. Backends count them for the whole
    /// program.
    pub fn groups(&self) -> &[Group] {
        &self.setup.profiling.groups
    }

    /// After [`crate::Plugin::counts_call_paths`], the group whose [`Group::thread_events`] are to
    /// be counted for each call path. Hand their totals back in [`crate::Results::counts`].
    pub fn path_group(&self) -> Option<&Group> {
        self.setup.profiling.path_group.as_ref()
    }

    /// A guard for the profile, which does nothing until it is given a file to watch.
    pub fn guard(&self) -> Guard {
        let setup = &self.setup.profiling;
        Guard {
            command: setup.guard.clone(),
            promise: setup.promise.as_path().into(),
            process: None,
        }
    }

    /// The rank's journal, beside which built-in profilers keep files until the ranks are merged.
    #[doc(hidden)]
    pub fn journal(&self) -> &Path {
        self.setup.profiling.journal.as_path()
    }

    /// Gives a variable of the pass its way even where the command sets it, as in `env NAME=1 ./app`.
    pub fn insist_on_env(&mut self, name: &str) {
        self.opened.overridden.push(name.into());
    }

    /// Names a file in memory that the profiler maps into the program, so that its blocks are not
    /// taken for the program's. It becomes [`crate::Program::measurement_memory`].
    pub fn set_measurement_memory(&mut self, path: impl Into<crate::OsText>) {
        self.opened.measurement_memory = Some(path.into());
    }
}
