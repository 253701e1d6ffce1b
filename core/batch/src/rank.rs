//! Which rank a launcher has made of this process.

/// For the rank and the number of ranks. A launcher's own come before Slurm's, which it inherits.
const VARIABLES: [(&str, &str); 5] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PALS_RANKID", ""),
    ("SLURM_PROCID", "SLURM_NTASKS"),
    ("PMIX_RANK", ""),
];

pub struct RankInJob {
    pub rank: u32,
    pub size: Option<u32>,
}

impl RankInJob {
    pub fn from_environment() -> Option<Self> {
        let number = |name: &str| std::env::var(name).ok()?.parse().ok();
        VARIABLES
            .iter()
            .find_map(|(rank, size)| Some(Self { rank: number(rank)?, size: number(size) }))
    }
}
