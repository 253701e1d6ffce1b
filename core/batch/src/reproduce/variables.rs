//! The lines of `reproduce.sh` that give the repetition the environment of the run.

use std::collections::BTreeMap;
use std::ffi::OsString;

use perfrig_settings::format::shell_word;

use crate::RankInJob;

/// Those that change which program runs, how fast, or what is counted. Their values are kept. The
/// values of all would give away secrets.
const KEPT: &str = "PATH LD_* GLIBC_TUNABLES PERFRIG_PLUGIN_PATH PERFRIG_GROUP_PATH PERFRIG_CPU_PATH \
    LIKWID_* SCOREP_* PAPI_* LANG LC_* OMP_* GOMP_* KMP_* LIBOMP* ACC_* XLSMPOPTS TBB_* MKL_* OPENBLAS_* \
    GOTO_* BLIS_* ARMPL_* DNNL_* ONEDNN_* MALLOC_* MIMALLOC_* TCMALLOC_* HUGETLB_* HWLOC_* GFORTRAN_* \
    FOR_* FORT_* HDF5_* ROMIO_* KOKKOS_* CUDA_* CUBLAS_* CUDNN_* NVIDIA_TF32_OVERRIDE HIP_* HSA_* \
    PYTHON* PYTORCH_* XLA_* NUMBA_* NUMEXPR_* JULIA_* R_LIBS* PERL5LIB CLASSPATH JAVA_TOOL_OPTIONS \
    GOMAXPROCS GOGC GOMEMLIMIT RAYON_NUM_THREADS";
/// Kept too, unless a launcher has started perfrig and put its own among them.
const OF_MPI: &str = "OMPI_MCA_* PRTE_MCA_* I_MPI_* MPICH_* MPIR_CVAR_* HYDRA_* MV2_* MVP_* UCX_* UCC_* \
    FI_* PSM2_* PSM3_* HCOLL_* NCCL_* RCCL_* NVSHMEM_* SHMEM_* GASNET_*";
/// The user's choice outside a job, and the batch system's inside one.
const DEVICES: &str = "CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL \
    ZE_AFFINITY_MASK";
const JOB_IDS: [&str; 5] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "PE_HOSTFILE"];
/// Those of the login and the allocation. The repetition needs its own.
const OF_SESSION: &str = "_ PWD OLDPWD SHLVL SHELL* BASH* HOME USER LOGNAME HOST* TERM* COLORTERM COLUMNS \
    LINES DISPLAY WAYLAND_* XAUTHORITY DBUS_* XDG_* SSH_* TMUX* STY WINDOW WINDOWID KRB5* X509_* TMP* EDITOR VISUAL \
    MODULE* LMOD_* PERFRIG ENVIRONMENT SLURM* SBATCH_* SRUN_* SALLOC_* PBS_* LSB_* LSF_* SGE_* PE_HOSTFILE \
    NSLOTS JOB_* FLUX_* PALS_* ALPS_* SLINGSHOT_* COBALT_* PJM_* OAR_* PMI* MPI_LOCAL* OMPI_COMM_* \
    OMPI_ALLOW_* OMPI_MCA_orte_* OMPI_MCA_ess* OMPI_MCA_plm* PRTE_MCA_plm* HYDRA_BOOTSTRAP* \
    HYDRA_LAUNCHER* I_MPI_HYDRA_BOOTSTRAP* CUDA_MPS_*";
/// What launchers add for a rank besides, which it needs if one starts the script.
const OF_RANK: &str =
    "OMPI_* PRTE_* I_MPI_* MPIR_CVAR_* MPICH_* HYDRA_* MV2_* MPIRUN_* JSM_* CSM_* FI_* PSM*";
const RANKS: [&str; 5] =
    ["PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID"];
/// perfrig's own settings, which the script gives as flags.
const OF_PERFRIG: &str = "PERFRIG_*";
const NAMES_IN_A_LINE: usize = 6;
const UNKEPT_VALUES: &str = r#"# The values of these were not kept, since they may be confidential.
perfrig_names=
# shellcheck disable=SC2043
for perfrig_name in NAMES; do
    eval "[ \"\${$perfrig_name+set}\" ]" || perfrig_names="$perfrig_names $perfrig_name"
done
[ -z "$perfrig_names" ] || perfrig_say "the run also had these variables; set those that matter:$perfrig_names"
"#;

fn is_among(patterns: &str, name: &str) -> bool {
    let fits = |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    };
    patterns.split(' ').any(fits)
}

/// Whether a shell can set and unset it.
fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn wrapped(words: &[&str], separator: &str) -> String {
    let lines: Vec<String> =
        words.chunks(NAMES_IN_A_LINE).map(|line| line.join(separator)).collect();
    lines.join(&format!("{separator}\\\n    "))
}

/// For a shell: a word that is empty unless one of these is set.
fn values_of(names: &[&str]) -> String {
    names.iter().map(|name| format!("${{{name}-}}")).collect::<Vec<_>>().concat()
}

pub fn lines() -> Vec<u8> {
    let named = |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value));
    let mut had: BTreeMap<String, OsString> = std::env::vars_os().filter_map(named).collect();
    let is_in_job = JOB_IDS.iter().any(|name| had.contains_key(*name));
    let is_launched = RankInJob::from_environment().is_some_and(|place| place.was_launched());
    had.retain(|name, _| is_plain(name) && !is_among(OF_SESSION, name));
    // The repetition would take the place of this experiment.
    had.remove(crate::scorep::DIRECTORY);
    let (devices, had): (Vec<_>, Vec<_>) =
        had.iter().partition(|(name, _)| is_among(DEVICES, name));
    let (kept, mut others): (Vec<_>, Vec<_>) = had
        .into_iter()
        .partition(|(name, _)| is_among(KEPT, name) || is_among(OF_MPI, name) && !is_launched);
    others.retain(|(name, _)| !is_among(OF_PERFRIG, name));

    let export = |(name, value): &(&String, &OsString)| {
        [format!("export {name}=").as_bytes(), &shell_word(value), b"\n"].concat()
    };
    let others: Vec<&str> = others.iter().map(|(name, _)| name.as_str()).collect();
    let mut allowed: Vec<&str> = OF_SESSION.split(' ').chain(DEVICES.split(' ')).collect();
    allowed.extend(kept.iter().map(|(name, _)| name.as_str()).chain(others.iter().copied()));
    let mut script = format!(
        r#"
# The run had no variables but these. To let another through, add its name.
perfrig_names=
for perfrig_name in $(command -p env | command -p sed -n 's/^\([A-Za-z_][A-Za-z0-9_]*\)=.*/\1/p'); do
    # A line inside a value may look like a variable.
    eval "[ \"\${{$perfrig_name+set}}\" ]" || continue
    case $perfrig_name in
    {}) continue ;;
    esac
    case $perfrig_name in
    {}) [ -z "{}" ] || continue ;;
    esac
    command unset "$perfrig_name" && perfrig_names="$perfrig_names $perfrig_name"
done
[ -z "$perfrig_names" ] || perfrig_say "leaving out variables that the run did not have:$perfrig_names"
"#,
        wrapped(&allowed, " | "),
        wrapped(&Vec::from_iter(OF_RANK.split(' ')), " | "),
        values_of(&RANKS),
    );
    if !others.is_empty() {
        script += &UNKEPT_VALUES.replace("NAMES", &wrapped(&others, " "));
    }
    let mut script = script.into_bytes();
    script.extend(kept.iter().flat_map(export));
    if !is_in_job {
        let ids = values_of(&JOB_IDS);
        script.extend(format!("if [ -z \"{ids}\" ]; then\n    unset {DEVICES}\n").as_bytes());
        devices.iter().for_each(|device| script.extend([b"    ", &*export(device)].concat()));
        script.extend(b"fi\n");
    }
    script
}
