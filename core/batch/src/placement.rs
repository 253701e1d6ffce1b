//! The options that give each rank its cores.

use std::collections::BTreeSet;

use perfrig_machine::topology::online;
use perfrig_machine::{cpus, read_line};

use crate::flavour::Flavour;
use crate::syntax::Part;

const ALLOCATIONS: [&str; 4] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE"];
const HOST_OPTIONS: &str = "H host hosts hostlist hostfile machinefile machine f default-hostfile";
const BINDING_OPTIONS: &str = "bind-to bind-to-core bind-to-socket binding map-by rf rankfile ppr N \
    npernode npersocket pernode bynode bycore cpu-set cpu-list cpus-per-proc cpus-per-rank use-hwthread-cpus";
const BINDING_VARIABLES: [&str; 5] = [
    "OMPI_MCA_hwloc_base_binding_policy",
    "OMPI_MCA_rmaps_base_mapping_policy",
    "PRTE_MCA_hwloc_default_binding_policy",
    "PRTE_MCA_rmaps_default_mapping_policy",
    "HYDRA_BINDING",
];

/// The CPUs that perfrig may use here.
#[derive(Clone, Copy)]
pub struct Machine {
    pub cpus: u64,
    pub cores: u64,
    /// Launchers bind to any of the node's cores, whatever affinity they inherit.
    pub is_whole: bool,
}

impl Machine {
    /// `None` if the ranks may run elsewhere.
    pub fn for_ranks(parts: &[Part]) -> Option<Self> {
        let is_allocation = ALLOCATIONS.iter().any(|name| std::env::var_os(name).is_some());
        if is_allocation || parts.iter().any(|part| part.has_any(HOST_OPTIONS)) {
            return None;
        }
        let allowed = cpus::allowed(0)?;
        let core_of = |cpu: &u32| {
            let siblings =
                format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            read_line(siblings).unwrap_or_else(|| cpu.to_string())
        };
        Some(Self {
            cpus: allowed.len() as u64,
            cores: allowed.iter().map(core_of).collect::<BTreeSet<_>>().len() as u64,
            is_whole: online("/".as_ref()).is_ok_and(|all| all == allowed),
        })
    }
}

/// Whatever the user has said about binding stands.
pub fn options(
    flavour: Flavour,
    parts: &[Part],
    machine: Option<Machine>,
    ranks: Option<u32>,
    threads: Option<u32>,
) -> Vec<String> {
    let has = |names| {
        parts
            .iter()
            .any(|part| part.has_any(names) || flavour.needs_allocation() && part.has_joined(names))
    };
    let is_chosen = has(BINDING_OPTIONS)
        || BINDING_VARIABLES.iter().any(|name| std::env::var_os(name).is_some());
    let fits = |threads: u32| {
        let known = machine.zip(ranks).filter(|(machine, _)| machine.is_whole);
        known.is_some_and(|(machine, ranks)| u64::from(ranks) * u64::from(threads) <= machine.cores)
    };
    let mut options = match (flavour, threads) {
        (Flavour::Slurm, Some(threads)) if !has("c cpus-per-task") => {
            format!("--cpus-per-task={threads}")
        }
        // Flux refuses options for each task beside those for each resource.
        (Flavour::Flux, Some(threads))
            if !has("c cores-per-task cores tasks-per-node tasks-per-core gpus-per-node") =>
        {
            format!("-c {threads}")
        }
        (Flavour::Aprun, Some(threads)) if !has("d cpus-per-pe B batch-args") => {
            format!("-d {threads}")
        }
        (Flavour::Pals, Some(threads)) if !has("d depth cpu-bind") => {
            format!("--depth {threads} --cpu-bind depth")
        }
        (Flavour::Jsrun, Some(threads)) if !has("c cpu_per_rs b bind erf_input") => {
            let cores = parts.first().and_then(Part::tasks_in_set).map(u64::from);
            let cores = cores.map(|tasks| tasks * u64::from(threads));
            cores.map(|cores| format!("-c {cores} -b packed:{threads}")).unwrap_or_default()
        }
        _ if is_chosen => String::new(),
        (Flavour::OpenMpi, Some(threads)) if fits(threads) => {
            format!("--map-by slot:PE={threads} --bind-to core")
        }
        (Flavour::OpenMpi, Some(2..)) => "--bind-to none".into(),
        (Flavour::Hydra, Some(threads)) if fits(threads) => format!("-bind-to core:{threads}"),
        _ => String::new(),
    };
    let too_many =
        machine.zip(ranks).is_some_and(|(machine, ranks)| u64::from(ranks) > machine.cores);
    if flavour == Flavour::OpenMpi && too_many && !has("oversubscribe nooversubscribe") {
        options += " --oversubscribe";
    }
    options.split_whitespace().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_get_their_cores_where_there_are_enough() {
        use Flavour::*;
        let whole = Some(Machine { cpus: 16, cores: 8, is_whole: true });
        let confined = Some(Machine { cpus: 16, cores: 8, is_whole: false });
        for (flavour, own, machine, ranks, threads, expected) in [
            (OpenMpi, "", whole, 4, Some(2), "--map-by slot:PE=2 --bind-to core"),
            (OpenMpi, "", whole, 4, Some(4), "--bind-to none"),
            (OpenMpi, "", whole, 9, None, "--oversubscribe"),
            (OpenMpi, "", whole, 2, None, ""),
            (OpenMpi, "", confined, 2, Some(2), "--bind-to none"),
            (OpenMpi, "", None, 99, Some(2), "--bind-to none"),
            (OpenMpi, "--bind-to", whole, 2, Some(2), ""),
            (Hydra, "", whole, 4, Some(2), "-bind-to core:2"),
            (Hydra, "", whole, 9, Some(2), ""),
            (Slurm, "", None, 4, Some(2), "--cpus-per-task=2"),
            (Slurm, "--cpus-per-task=3", None, 4, Some(2), ""),
            (Slurm, "-c3", None, 4, Some(2), ""),
            (Intel, "", whole, 4, Some(2), ""),
            (Flux, "--tasks-per-node=2", None, 4, Some(2), ""),
            (Jsrun, "-a3", None, 6, Some(2), "-c 6 -b packed:2"),
            (Jsrun, "-bpacked:7", None, 6, Some(2), ""),
            (Aprun, "-d4", None, 6, Some(2), ""),
        ] {
            let parts = [Part { options: vec![own.into()], command: Vec::new() }];
            assert_eq!(options(flavour, &parts, machine, Some(ranks), threads).join(" "), expected);
        }
    }
}
