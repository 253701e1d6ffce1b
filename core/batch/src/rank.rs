//! Which rank a launcher has made of this process.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::environment::{JOB_IDS, is_batch_script, is_interactive_shell, number, variable};
use crate::hydra::Proxy;
use crate::slurm;

/// Whose variables tell the rank.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// Also jsrun's, beside its own.
    OpenMpi,
    Jsrun,
    /// MPICH's and Intel's mpirun, and at times srun, Flux and PALS.
    Pmi,
    /// MVAPICH's mpirun_rsh, which ibrun may call.
    Mvapich,
    Flux,
    Pals,
    Alps,
    Slurm,
    Pmix,
}

struct Variables {
    source: Source,
    rank: &'static str,
    sizes: &'static [&'static str],
}

/// A launcher's own come before Slurm's, which it inherits.
const VARIABLES: [Variables; 9] = {
    const fn of(source: Source, rank: &'static str, sizes: &'static [&'static str]) -> Variables {
        Variables { source, rank, sizes }
    }
    [
        of(Source::OpenMpi, "OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"]),
        of(Source::Pmi, "PMI_RANK", &["PMI_SIZE"]),
        of(Source::Mvapich, "MV2_COMM_WORLD_RANK", &["MV2_COMM_WORLD_SIZE"]),
        of(Source::Flux, "FLUX_TASK_RANK", &["FLUX_JOB_SIZE"]),
        of(Source::Jsrun, "JSM_NAMESPACE_RANK", &["JSM_NAMESPACE_SIZE"]),
        of(Source::Pals, "PALS_RANKID", &[]),
        of(Source::Alps, "ALPS_APP_PE", &[]),
        of(Source::Slurm, "SLURM_PROCID", &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"]),
        of(Source::Pmix, "PMIX_RANK", &[]),
    ]
};

pub struct RankInJob {
    pub rank: u32,
    /// PALS, ALPS and PMIx keep it to themselves.
    pub size: Option<u32>,
    source: Source,
}

impl RankInJob {
    pub fn from_environment() -> Option<Self> {
        let mut found = VARIABLES.iter().filter_map(|variables| {
            let rank: u32 = number(variables.rank)?;
            let mut sizes = variables.sizes.iter().copied().filter_map(number);
            Some(Self { rank, size: sizes.find(|size| *size > rank), source: variables.source })
        });
        let first = found.next()?;
        // On a Cray, Slurm and Flux also set the variables of PALS or ALPS.
        let is_fuller = |other: &Self| {
            let is_own = other.source != Source::Slurm || slurm::step_number().is_some();
            first.size.is_none() && other.size.is_some() && other.rank == first.rank && is_own
        };
        Some(found.find(is_fuller).unwrap_or(first))
    }

    /// How many ranks there are at least.
    pub fn fewest(&self) -> u32 {
        let on_node = number("PALS_LOCAL_SIZE").unwrap_or(0);
        self.size.unwrap_or(self.rank.saturating_add(1).max(on_node))
    }

    /// False in a batch script and in an interactive shell, which only inherit a rank's variables.
    pub fn was_launched(&self) -> bool {
        match self.source {
            Source::Slurm => slurm::step_number().is_some() && !is_interactive_shell(),
            Source::Pmi => {
                !(is_interactive_shell() || is_batch_script()) || Proxy::above().is_some()
            }
            _ => true,
        }
    }

    /// The same for all ranks of one launch, on any node, and different for other launches.
    pub fn launch_id(&self) -> Option<u64> {
        let step = || Some(format!("step {}", slurm::step_number()?));
        // An id is unique within one instance of Flux, and the path names the instance.
        let flux = || variable("FLUX_JOB_ID_PATH").or_else(|| variable("FLUX_JOB_ID"));
        let cray = || variable("PALS_APID").or_else(|| variable("ALPS_APP_ID"));
        let (intel, mvapich) = (|| variable("I_MPI_HYDRA_UUID"), || variable("MPIRUN_ID"));
        let pmix = || variable("PMIX_NAMESPACE");
        let launch = match self.source {
            // The first is random. The second has only 16 bits in Open MPI 4.
            Source::OpenMpi => variable("OMPI_MCA_orte_precondition_transports").or_else(pmix),
            Source::Pmi => match Proxy::above() {
                Some(proxy) => {
                    proxy.control_port().or_else(intel).or_else(|| proxy.variable("SLURM_STEP_ID"))
                }
                None => intel().or_else(flux).or_else(cray).or_else(mvapich).or_else(step),
            },
            Source::Mvapich => mvapich(),
            Source::Flux => flux(),
            Source::Pals | Source::Alps => cray().or_else(pmix),
            Source::Slurm => step(),
            Source::Jsrun | Source::Pmix => pmix(),
        }?;
        // A requeued job has the same id, and numbers its steps anew.
        let job = ["SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_RESTART_COUNT"].map(variable);
        // jsrun numbers its launches within each job. Others may not pass this to every node.
        let lsf_job =
            variable("JSM_NAMESPACE_RANK").map(|_| ["LSB_JOBID", "LSB_JOBINDEX"].map(variable));
        let mut hasher = DefaultHasher::new();
        (job, lsf_job, launch, self.size).hash(&mut hasher);
        Some(hasher.finish())
    }
}

/// Fills in the host for `%h`, the process for `%p`, the job for `%j` and the rank for `%r`. Outside
/// a job the last two are `X`, as in LIKWID.
pub fn fill_in_name(pattern: &str) -> Result<String, &'static str> {
    let (mut name, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        let value = match (character == '%').then(|| characters.next()) {
            None => Some(character.into()),
            Some(Some('%')) => Some("%".into()),
            Some(Some('h')) => perfrig_machine::read_line("/proc/sys/kernel/hostname"),
            Some(Some('p')) => Some(std::process::id().to_string()),
            Some(Some('j')) => JOB_IDS.into_iter().find_map(variable),
            Some(Some('r')) => RankInJob::from_environment().map(|own| own.rank.to_string()),
            Some(_) => return Err("after % write h, p, j, r or %"),
        };
        name += value.as_deref().unwrap_or("X");
    }
    Ok(name)
}
