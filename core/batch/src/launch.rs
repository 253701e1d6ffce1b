//! A command as the user gave it, and the launcher's command that puts a wrapper before each rank.

use std::ffi::{OsStr, OsString};
use std::sync::OnceLock;

use crate::choice::{Choice, choose};
use crate::environment::number;
use crate::flavour::{Flavour, launcher_words};
use crate::placement::{self, Machine};
use crate::syntax::{self, Part};

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error(
        "there is no mpirun to start {0} processes; load your MPI, or name its launcher with --launcher"
    )]
    NoLauncher(u32),
    #[error(
        "the command starts several programs, so it cannot be changed to {0} processes; leave out -n"
    )]
    SeveralPrograms(u32),
    #[error(
        "{0} processes do not fill jsrun's resource sets; give -n a multiple of --tasks_per_rs"
    )]
    PartOfSet(u32),
}

#[derive(Clone)]
struct Launcher {
    /// What comes before the options, such as `flux run`.
    words: Vec<OsString>,
    flavour: Flavour,
}

impl Launcher {
    /// Takes whatever `command` starts with for a launcher, and gives the rest too.
    fn split_off(command: &[OsString]) -> Option<(Self, &[OsString])> {
        let (flavour, length) = (Flavour::of_launcher(command.first()?), launcher_words(command));
        let (words, rest) = command.split_at(length.unwrap_or(1));
        let subcommand = (flavour == Flavour::Flux && length.is_none()).then(|| "run".into());
        Some((Self { words: words.iter().cloned().chain(subcommand).collect(), flavour }, rest))
    }
}

pub struct Launch {
    /// The one that the command starts with.
    own: Option<Launcher>,
    parts: Vec<Part>,
    /// Choosing takes a while, and all passes get the same.
    chosen: OnceLock<Choice>,
}

#[derive(Clone, Copy)]
pub struct Size {
    pub processes: u32,
    /// For each process.
    pub threads: Option<u32>,
}

pub struct Prepared {
    pub command: Vec<OsString>,
    pub warning: Option<String>,
}

fn is_node_count(option: &OsString) -> bool {
    option.as_encoded_bytes().starts_with(b"-N")
}

impl Launch {
    /// A launcher in whose line no program can be found counts as a program itself.
    pub fn parse(command: &[OsString]) -> Self {
        let launched = launcher_words(command).and_then(|_| {
            let (launcher, rest) = Launcher::split_off(command)?;
            let parts = syntax::split(rest, launcher.flavour)?;
            Some(Self { parts, own: Some(launcher), chosen: OnceLock::new() })
        });
        launched.unwrap_or_else(|| Self {
            own: None,
            parts: vec![Part { options: Vec::new(), command: command.into() }],
            chosen: OnceLock::new(),
        })
    }

    /// The program and its arguments; the first, if there are several.
    pub fn command(&self) -> &[OsString] {
        self.parts.first().map_or(&[], |part| &part.command)
    }

    pub fn program(&self) -> &OsStr {
        self.command().first().map_or(OsStr::new(""), OsString::as_os_str)
    }

    pub fn has_launcher(&self) -> bool {
        self.own.is_some()
    }

    /// What may help if the ranks have failed.
    pub fn advice(&self) -> Option<&'static str> {
        self.chosen.get()?.lacks_mpi.then_some(
            "perfrig chose srun, which starts no MPI here unless it is told to; if the program \
             uses MPI, give --launcher mpirun, or --launcher 'srun --mpi=pmix'",
        )
    }

    /// How many processes a launcher that was given no number is going to start, where that is plain.
    pub fn allocated_processes(&self) -> Option<u32> {
        const SIZING: &str = "N nodes ntasks-per-node ppn npernode w nodelist H host hosts";
        let is_sized = |part: &Part| part.has_any(SIZING) || part.options.iter().any(is_node_count);
        self.own.as_ref().filter(|_| !self.parts.iter().any(is_sized))?;
        self.processes().or_else(|| number("SLURM_NTASKS"))
    }

    /// How many processes the command's own launcher is told to start.
    pub fn processes(&self) -> Option<u32> {
        let flavour = self.own.as_ref()?.flavour;
        self.parts.iter().try_fold(0u32, |sum, part| sum.checked_add(part.count(flavour)?))
    }

    /// How many processes the options of `launcher` ask for, unless `command` has its own launcher.
    pub fn processes_by(launcher: &[OsString], command: &[OsString]) -> Option<u32> {
        let is_used = launcher.len() > 1 && !Self::parse(command).has_launcher();
        let count = is_used.then(|| Self::parse(&[launcher, command].concat()).processes());
        count.flatten().filter(|count| *count > 0)
    }

    /// `command`, with its launcher told to start one process.
    pub fn with_one_process(command: &[OsString]) -> Result<Vec<OsString>, LaunchError> {
        let one = Size { processes: 1, threads: None };
        let prepared = Self::parse(command).prepare(one, true, &[], &[])?;
        Ok(prepared.map_or_else(|| command.into(), |prepared| prepared.command))
    }

    /// `None` if one process can be started directly. `preferred` is a launcher with its options.
    ///
    /// With 1 process that is not `is_exact`, a launcher that was given no number chooses one.
    pub fn prepare(
        &self,
        Size { processes, threads }: Size,
        is_exact: bool,
        preferred: &[OsString],
        wrapper: &[OsString],
    ) -> Result<Option<Prepared>, LaunchError> {
        let mut parts = self.parts.clone();
        let Launcher { words: mut command, flavour } = match &self.own {
            Some(own) => own.clone(),
            None if processes == 1 => return Ok(None),
            // A file names its programs. Each rank would start them all.
            None if launcher_words(self.command()).is_some() => {
                return Err(LaunchError::SeveralPrograms(processes));
            }
            None => {
                let chosen = match preferred {
                    [] => &self.chosen.get_or_init(|| choose(self.command())).words,
                    words => words,
                };
                let (launcher, options) =
                    Launcher::split_off(chosen).ok_or(LaunchError::NoLauncher(processes))?;
                parts.iter_mut().for_each(|part| part.options = options.into());
                launcher
            }
        };
        let mut ranks = self.processes();
        if ranks.unwrap_or(1) != processes || is_exact && ranks.is_none() {
            let [part] = &mut parts[..] else {
                return Err(LaunchError::SeveralPrograms(processes));
            };
            part.set_count(flavour, processes).ok_or(LaunchError::PartOfSet(processes))?;
            ranks = Some(processes);
        }

        let machine = Machine::for_ranks(&parts).filter(|_| !flavour.needs_allocation());
        let added = placement::options(flavour, &parts, machine, ranks, threads);
        // Elsewhere the first program's options hold for all.
        let reach = if flavour == Flavour::Aprun { parts.len() } else { 1 };
        for part in parts.iter_mut().take(reach) {
            part.options.splice(0..0, added.iter().map(Into::into));
        }
        let parts: Vec<_> = parts
            .into_iter()
            .map(|part| [part.options, wrapper.into(), part.command].concat())
            .collect();
        command.extend(parts.join(&OsString::from(":")));
        let wanted = ranks.map(|ranks| u64::from(ranks) * u64::from(threads.unwrap_or(1)));
        let warning = machine.zip(wanted).and_then(|(Machine { cpus, .. }, wanted)| {
            let waiting = "so their times include waiting for one";
            (wanted > cpus).then(|| format!("{wanted} threads must share {cpus} CPUs, {waiting}"))
        });
        Ok(Some(Prepared { command, warning }))
    }
}
