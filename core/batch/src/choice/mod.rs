//! Which launcher starts a command that has none of its own.

mod command;
mod imports;
mod mpi;
mod python;

use std::ffi::{OsStr, OsString};

use perfrig_machine::find_program;

use self::command::Needs;
use self::mpi::Mpi;
use crate::flavour::Flavour;
use crate::slurm::{default_mpi_type, mpi_types, this_job};

#[derive(Clone)]
pub struct Choice {
    /// The launcher and its options. Empty if there is none.
    pub words: Vec<OsString>,
    /// Whether it is an `srun` that could not start MPI ranks, should the program have any.
    pub lacks_mpi: bool,
}

fn installed(names: &'static [&str]) -> impl Iterator<Item = &'static OsStr> {
    names.iter().map(OsStr::new).filter(|name| find_program(name).is_some())
}

fn mpiruns() -> impl Iterator<Item = &'static OsStr> {
    installed(&["mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich"])
}

/// An MPI outside `PATH`, as in an environment that is not activated, may differ in its version
/// from one inside.
fn mpirun_of(mpi: &Mpi) -> Option<OsString> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let listed = Vec::from_iter(std::env::split_paths(&path).flat_map(|bin| bin.canonicalize()));
    let own = mpi.programs().filter(|bin| !listed.contains(bin));
    let own = own.iter().flat_map(|bin| ["mpirun", "mpiexec"].map(|name| bin.join(name).into()));
    own.chain(mpiruns().map(OsString::from))
        .find(|launcher| Flavour::of_launcher(launcher).suits(mpi.flavour))
}

/// `srun`, with the option that lets this MPI's ranks find each other. A site's default stands.
fn srun_for(mpi: &Mpi) -> Option<Vec<OsString>> {
    if default_mpi_type().is_some() {
        return Some(vec!["srun".into()]);
    }
    let wanted = if mpi.flavour == Flavour::OpenMpi { "pmix" } else { "pmi2" };
    let is_offered = mpi_types().iter().any(|name| name == wanted);
    is_offered.then(|| vec!["srun".into(), format!("--mpi={wanted}").into()])
}

/// The `mpirun` of the command's own MPI, which works whatever Slurm's `MpiDefault` is. Failing
/// that, Flux's or Slurm's launcher in an allocation, and else any that is installed.
pub fn choose(command: &[OsString]) -> Choice {
    let Needs { mpi, reads_slurm_ranks } = Needs::of(command);
    let alone = |launcher: &OsStr| vec![launcher.into()];
    let has_flux = std::env::var_os("FLUX_URI").is_some() && installed(&["flux"]).count() > 0;
    let has_srun = !has_flux && this_job().is_some() && installed(&["srun"]).count() > 0;
    let fitting = mpi.as_ref().and_then(|mpi| {
        let mpirun = || mpirun_of(mpi).as_deref().map(alone);
        let srun = || has_srun.then(|| srun_for(mpi)).flatten();
        if reads_slurm_ranks { srun().or_else(mpirun) } else { mpirun().or_else(srun) }
    });
    let lacks_mpi = fitting.is_none() && has_srun && default_mpi_type().is_none();
    let any = || match (has_flux, has_srun) {
        (true, _) => Some("flux".as_ref()),
        (_, true) => Some("srun".as_ref()),
        _ => mpiruns().chain(installed(&["aprun", "jsrun", "ibrun"])).next(),
    };
    Choice { words: fitting.or_else(|| any().map(alone)).unwrap_or_default(), lacks_mpi }
}
