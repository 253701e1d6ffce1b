//! How many bytes one visit adds to an OTF2 trace, as Score-P 9 estimates it.

use crate::region_type::{RegionType, paradigm};
use crate::{Definitions, Region, marks};

const COLLECTIVES: &str = "barrier bcast reduce allreduce reduce_scatter reduce_scatter_block scan \
    exscan gather gatherv scatter scatterv allgather allgatherv alltoall alltoallv alltoallw";
const COMMUNICATOR_CALLS: &str = "Init Init_thread Finalize Comm_create Comm_create_group \
    Comm_create_from_group Comm_dup Comm_dup_with_info Comm_split Comm_split_type Comm_free \
    Comm_disconnect Comm_accept Comm_connect Comm_join Comm_spawn Comm_spawn_multiple \
    Intercomm_create Intercomm_create_from_groups Intercomm_merge Cart_create Cart_sub \
    Graph_create Dist_graph_create Dist_graph_create_adjacent";

/// For each call path, with `counters` hardware counters in the trace.
pub(super) fn per_visit(definitions: &Definitions, counters: u32) -> Vec<u64> {
    let Definitions { regions, call_paths, .. } = definitions;
    let enter_and_leave = match regions.len() {
        0..=256 => 24,
        257..=65_536 => 26,
        _ => 28,
    };
    let counters = if counters == 0 { 0 } else { 19 + 20 * u64::from(counters) };
    let of_region = |region: &Region| {
        let is_entered = paradigm(region) != "measurement" && region.name != "MEASUREMENT OFF";
        u64::from(is_entered) * enter_and_leave + other_events(&region.name) + counters
    };
    let of_region: Vec<u64> = regions.iter().map(of_region).collect();
    let arguments =
        |region: &Region| region.attributes.get(marks::ARGUMENT_COUNT)?.parse::<u32>().ok();
    let program =
        regions.iter().filter_map(arguments).max().map_or(0, |count| 41 + 5 * u64::from(count));
    let paths = call_paths.iter().map(|path| {
        let parameters =
            path.parameters.iter().map(|parameter| if parameter.numeric { 22 } else { 18 });
        of_region[path.region]
            + u64::from(path.parent.is_none()) * program
            + parameters.sum::<u64>()
    });
    paths.collect()
}

fn other_events(name: &str) -> u64 {
    if let Some(call) = name.strip_prefix("MPI_") {
        return mpi_events(call);
    }
    match name {
        "omp_set_lock" | "omp_unset_lock" | "omp_set_nest_lock" | "omp_unset_nest_lock" => 22,
        "pthread_create" => 75,
        "pthread_join" => 25,
        "pthread_mutex_unlock" | "pthread_cond_wait" | "pthread_cond_timedwait" => 44,
        "TRACE BUFFER FLUSH" => 19,
        "MEASUREMENT OFF" => 24,
        _ if name.starts_with("!$omp parallel") => 61,
        _ if name.starts_with("!$omp task ") => 69,
        _ if name.starts_with("!$omp task") => 26,
        _ => 0,
    }
}

fn mpi_events(call: &str) -> u64 {
    let is_collective =
        |call: &str| COLLECTIVES.split(' ').any(|name| name.eq_ignore_ascii_case(call));
    match call {
        "Send" | "Bsend" | "Rsend" | "Ssend" | "Recv" => 35,
        "Sendrecv" | "Sendrecv_replace" => 70,
        "Isend" | "Ibsend" | "Irsend" | "Issend" | "Irecv" => 63,
        "Send_init" | "Bsend_init" | "Rsend_init" | "Ssend_init" => 63,
        "Comm_idup" | "Comm_idup_with_info" => 76,
        _ if is_collective(call) => 42,
        _ if call.strip_prefix('I').is_some_and(is_collective) => 60,
        _ if COMMUNICATOR_CALLS.split(' ').any(|name| name == call) => 58,
        _ => 0,
    }
}

/// Whether Score-P counts events for it that [`per_visit`] does not: those of I/O, of one-sided
/// communication and of samples.
pub(super) fn has_uncounted_events(region: &Region) -> bool {
    const MPI_PREFIXES: [&str; 9] = [
        "File_",
        "Win_",
        "Put",
        "Get_accumulate",
        "Accumulate",
        "Rput",
        "Rget",
        "Raccumulate",
        "Fetch_and_op",
    ];
    let one_sided_or_io = |call: &str| {
        matches!(call, "Get" | "Compare_and_swap")
            || MPI_PREFIXES.iter().any(|prefix| call.starts_with(prefix))
    };
    matches!(RegionType::of(region), RegionType::Io | RegionType::Shmem)
        || paradigm(region) == "sampling"
        || region.name.strip_prefix("MPI_").is_some_and(one_sided_or_io)
}

/// Rounded up, even when it is exact, as scorep-score does.
pub(crate) fn size_text(bytes: u64) -> String {
    let (mut size, mut unit) = (bytes, " bytes");
    for larger in ["kB", "MB", "GB", "TB"] {
        if size > 4096 {
            (size, unit) = (size / 1024, larger);
        }
    }
    format!("{}{unit}", size + 1)
}
