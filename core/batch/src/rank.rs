//! Which rank a launcher has made of this process.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::hydra::Proxy;
use crate::{slurm, task};

/// For the rank and the number of ranks. A launcher's own come before Slurm's, which it inherits.
const VARIABLES: [(&str, &[&str]); 5] = [
    ("OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"]),
    ("PMI_RANK", &["PMI_SIZE"]),
    ("PALS_RANKID", &[]),
    ("SLURM_PROCID", &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"]),
    ("PMIX_RANK", &[]),
];

pub struct RankInJob {
    pub rank: u32,
    pub size: Option<u32>,
    variable: &'static str,
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

impl RankInJob {
    pub fn from_environment() -> Option<Self> {
        let number = |name: &&str| variable(name)?.parse().ok();
        VARIABLES.iter().find_map(|(variable, sizes)| {
            let rank = number(variable)?;
            let size = sizes.iter().filter_map(number).find(|size| *size > rank);
            Some(Self { rank, size, variable })
        })
    }

    /// False in a batch script and in an interactive shell, which only inherit a rank's variables.
    pub fn was_launched(&self) -> bool {
        match self.variable {
            "SLURM_PROCID" => slurm::step_number().is_some() && !task::is_interactive_shell(),
            "PMI_RANK" => {
                !(task::is_interactive_shell() || task::is_batch_script())
                    || Proxy::above().is_some()
            }
            _ => true,
        }
    }

    /// The same for all ranks of one launch, on any node, and different for other launches.
    pub fn launch_id(&self) -> Option<u64> {
        let step = || Some(format!("step {}", slurm::step_number()?));
        let launch = match self.variable {
            // The first is random. The second has only 16 bits in Open MPI 4.
            "OMPI_COMM_WORLD_RANK" => variable("OMPI_MCA_orte_precondition_transports")
                .or_else(|| variable("PMIX_NAMESPACE")),
            "PMI_RANK" => match Proxy::above() {
                Some(proxy) => proxy.control_port().or_else(|| proxy.variable("SLURM_STEP_ID")),
                None => variable("PALS_APID").or_else(step),
            },
            _ => step(),
        }?;
        // A requeued job has the same id, and numbers its steps anew.
        let job = ["SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_RESTART_COUNT"].map(variable);
        let mut hasher = DefaultHasher::new();
        (job, launch, self.size).hash(&mut hasher);
        Some(hasher.finish())
    }
}
