//! Which code is MPI's, OpenMP's or CUDA's, and what an instrumented program's profile calls it.

use std::path::Path;

use perfrig_profile::marks::{CUDA_PARADIGM, MPI_LIBRARY};
use perfrig_sdk::profile::Frame;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Library {
    Mpi,
    /// What MPI is built on. Programs may also use it without MPI.
    Transport,
    OpenMp,
    /// The C library, and what else a runtime calls that is surely not the user's.
    System,
    Loader,
    /// What perfrig has loaded into the program.
    Perfrig,
    /// A GPU's driver, or the runtime that calls it.
    Gpu,
    #[default]
    Other,
}

impl Library {
    pub fn of(path: &Path) -> Self {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        // Python's wheels put a hash after the name, and `/proc` may add "(deleted)".
        match file.split(['.', '-', ' ']).next().unwrap_or_default() {
            "libmpi"
            | "libmpich"
            | "libmpifort"
            | "libmpichfort"
            | "libmpicxx"
            | "libmpiprofilesupport" => Self::Mpi,
            name if name.starts_with("libmpi_") || name.starts_with("libmpifort_") => Self::Mpi,
            "libopen" | "libpmix" | "libucp" | "libuct" | "libuct_ib" | "libucs" | "libucc"
            | "libhcoll" | "libfabric" | "libpsm2" => Self::Transport,
            name if name.starts_with("mca_") || name.starts_with("libmca_") => Self::Transport,
            "libgomp" | "libomp" | "libomp5" | "libiomp5" | "libnvomp" => Self::OpenMp,
            "libc" | "libpthread" | "librt" | "libdl" | "libgcc_s" | "libhwloc" | "libnuma"
            | "[vdso]" => Self::System,
            "memfd:perfrig" => Self::Perfrig,
            "libcuda" | "libcudart" | "libcupti" | "libamdhip64" | "libhsa" => Self::Gpu,
            "ld" | "ld64" => Self::Loader,
            _ => Self::Other,
        }
    }
}

/// Whether a file came with the system. Nobody edits its sources.
pub fn is_installed(path: &Path) -> bool {
    let folders = ["bin", "sbin", "lib", "lib64", "libexec"];
    let inside = path.strip_prefix("/usr").or(path.strip_prefix("/")).unwrap_or(path);
    path.is_absolute() && folders.iter().any(|folder| inside.starts_with(folder))
}

/// Some of glibc's functions end in a tail call, and so are missing from a stack.
pub fn public_name(name: &str) -> &str {
    match name {
        "__pthread_clockjoin_ex" => "pthread_join",
        "__new_sem_wait_slow64" => "sem_wait",
        "__fopen_internal" => "fopen",
        "cfree" => "free",
        "_IO_new_proc_close" => "pclose",
        _ => name,
    }
}

/// glibc has a copy of a function for each kind of processor, such as `__sin_fma`.
pub fn without_variant(name: &str) -> &str {
    let name = name.strip_prefix("__GI_").unwrap_or(name);
    let public =
        ["_IO_new_", "_IO_", "__libc_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    let Some(inner) = name.strip_prefix("__").filter(|_| public.is_none()) else {
        return public.unwrap_or(name);
    };
    let inner = inner.strip_prefix("ieee754_").unwrap_or(inner);
    let variants = ["_fma", "_sse", "_ssse", "_avx", "_evex", "_erms", "_power", "_usercnt"];
    variants
        .iter()
        .filter_map(|variant| inner.find(variant))
        .min()
        .map_or(name, |end| &inner[..end])
}

/// Whether a function of the C library is a system call that gets or returns memory.
pub fn maps_memory(symbol: &str) -> bool {
    let name = symbol.rsplit('_').next().unwrap_or_default().trim_end_matches("64");
    ["mmap", "munmap", "mremap", "mprotect", "madvise", "brk", "mlock"].contains(&name)
}

/// Whether a function is one by which programs call an allocator.
pub fn allocates(name: &str) -> bool {
    let name = without_variant(name);
    let prefixes = ["je_", "_rjem_", "mi_", "tc_", "scalable_", "_int_"];
    let bare = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let plain = "malloc calloc realloc free cfree posix_memalign aligned_alloc memalign valloc mallocx \
        sdallocx malloc_default free_default malloc_generic malloc_consolidate";
    plain.split(' ').any(|known| known == bare)
        || ["tc_new", "tc_delete", "tcmalloc::"].iter().any(|start| name.starts_with(start))
        // The placement forms construct an object, and a class's own may do anything.
        || name.starts_with("operator new") && !name.ends_with("void*)")
        || name.starts_with("operator delete")
}

/// What a function that threads wait in is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Primitive {
    /// The C library's, which notes its holder.
    Mutex,
    OtherLock,
    SpinLock,
    Condition,
    Barrier,
    Join,
    /// Python's global lock. No symbol tells it, but its address does.
    Gil,
}

impl Primitive {
    pub fn of(symbol: &str) -> Option<Self> {
        let name = symbol.trim_start_matches('_');
        let is_of_rust = |part| symbol.starts_with('_') && symbol.contains(part);
        Some(match name.strip_prefix("pthread_") {
            Some(rest) if rest.starts_with("mutex_") => Self::Mutex,
            Some(rest) if rest.starts_with("rwlock_") => Self::OtherLock,
            Some(rest) if rest.starts_with("spin_lock") => Self::SpinLock,
            Some(rest) if rest.starts_with("cond_") => Self::Condition,
            Some(rest) if rest.starts_with("barrier_") => Self::Barrier,
            Some(rest) if rest.contains("join") => Self::Join,
            _ if ["_contended", "9lock_slow"].into_iter().any(is_of_rust) => Self::OtherLock,
            _ => return None,
        })
    }
}

/// What the C library has on the stack below `main` or a thread's function.
pub fn is_start_up(symbol: &str) -> bool {
    let name = symbol.trim_start_matches('_');
    name.starts_with("libc_start_")
        || name.starts_with("generic_start_main")
        || ["_start", "start_thread", "thread_start", "clone", "clone3", "__clone", "__clone3"]
            .contains(&symbol)
}

/// What `perfrig instrument` links into a program.
pub fn is_hook(symbol: &str) -> bool {
    ["__fentry__", "__return__", "__cyg_profile_func_enter", "__cyg_profile_func_exit"]
        .contains(&symbol)
}

/// Whether a function of a library that perfrig preloads takes the place of the C library's.
pub fn is_wrapper(symbol: &str) -> bool {
    let families = ["system", "popen", "pclose", "exec", "posix_spawn", "sig", "pthread_", "thrd_"];
    families.iter().any(|start| symbol.starts_with(start))
        || ["ppoll", "pselect", "epoll_pwait", "epoll_pwait2"].contains(&symbol)
}

/// Whether such a function only counts, and always calls the next of its name. A stack has that one.
pub fn passes_on(symbol: &str) -> bool {
    let own = ["perfrig", "likwid", "__gmon"];
    !is_wrapper(symbol) && !own.iter().any(|start| symbol.starts_with(start))
}

/// The name in C, from that of any binding. Outside MPI's files only `PMPI_` counts, as programs
/// have functions such as `mpi_setup`.
pub fn mpi_call(symbol: &str, library: Library) -> Option<String> {
    if library != Library::Mpi && !symbol.starts_with("PMPI_") {
        return None;
    }
    let lower = symbol.to_ascii_lowercase();
    let bare = lower.trim_end_matches('_');
    let rest = ["pmpi_", "mpi_"].iter().find_map(|prefix| bare.strip_prefix(prefix));
    let rest = rest.or_else(|| bare.strip_prefix("ompi_").filter(|name| name.ends_with("_f")))?;
    let mut name = ["_f08ts", "_f08", "_f", "_c"]
        .iter()
        .fold(rest, |name, end| name.strip_suffix(end).unwrap_or(name))
        .to_owned();
    name.get_mut(..1)?.make_ascii_uppercase();
    Some(format!("MPI_{name}"))
}

pub fn mpi_region(call: Option<&str>) -> Frame {
    let name = call.unwrap_or(MPI_LIBRARY);
    let words = name.to_ascii_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
    let role = match () {
        _ if has(&["_file_"]) && has(&["read", "write"]) => "file_io",
        _ if has(&["_file_"]) => "file_io metadata",
        _ if has(&["_win_", "accumulate", "fetch_and_op", "compare_and_swap"]) => "rma",
        _ if ["mpi_put", "mpi_rput", "mpi_get", "mpi_rget"].contains(&words.as_str()) => "rma",
        _ if has(&["barrier"]) => "barrier",
        _ if has(&["allreduce", "allgather", "alltoall", "reduce_scatter"]) => "all2all",
        _ if has(&["bcast", "scatter"]) => "one2all",
        _ if has(&["reduce", "gather"]) => "all2one",
        _ if has(&["scan"]) => "other collective",
        _ if has(&["send", "recv", "probe", "_wait", "_test", "_start", "request_free"]) => {
            "point2point"
        }
        _ => "function",
    };
    let mut frame = Frame::named(name, "mpi", role);
    frame.file = "MPI".into();
    frame
}

/// The function of CUDA's or HIP's interface that a symbol stands for, as programs write it.
pub fn gpu_call(symbol: &str) -> Option<&str> {
    let name = symbol.trim_start_matches('_');
    let is_after = |prefix: &&str| {
        name.strip_prefix(prefix).is_some_and(|it| it.starts_with(char::is_uppercase))
    };
    let mut parts = name.split('_');
    let call = parts.next().filter(|_| ["cuda", "cu", "hip"].iter().any(is_after))?;
    parts.all(|ending| ["v2", "v3", "v4", "ptsz", "ptds"].contains(&ending)).then_some(call)
}

/// CUDA's runtime is mostly linked statically. It has no lines, and its inner functions no true names.
pub fn is_cuda_runtime(symbol: &str, file: &str) -> bool {
    symbol.starts_with("libcudart_static_")
        || symbol.starts_with("__cudart")
        || file.is_empty() && gpu_call(symbol).is_some_and(|call| call.starts_with("cuda"))
}

pub fn gpu_region(call: Option<&str>) -> Frame {
    Frame::named(call.unwrap_or("GPU driver"), CUDA_PARADIGM, "wrapper")
}

/// For a runtime that is linked statically.
pub fn is_openmp(symbol: &str) -> bool {
    ["GOMP_", "gomp_", "__kmp"].iter().any(|prefix| symbol.starts_with(prefix))
}

pub fn starts_team(symbol: &str) -> bool {
    symbol.starts_with("GOMP_parallel") || symbol.starts_with("__kmpc_fork_call")
}

/// For time in the runtime, which was entered through `symbol`.
pub fn openmp_region(symbol: &str) -> Frame {
    let (name, role) = match symbol {
        "GOMP_barrier" | "__kmpc_barrier" => ("!$omp barrier", "barrier"),
        "GOMP_loop_end" | "GOMP_sections_end" => ("!$omp implicit barrier", "implicit barrier"),
        "GOMP_taskwait" | "__kmpc_omp_taskwait" => ("!$omp taskwait", "barrier"),
        _ => ("!$omp runtime", "barrier"),
    };
    let mut frame = Frame::named(name, "openmp", role);
    frame.file = "OMP".into();
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_binding_gives_the_name_in_c() {
        for symbol in [
            "PMPI_Allreduce",
            "MPI_ALLREDUCE",
            "pmpi_allreduce__",
            "ompi_allreduce_f",
            "mpi_allreduce_f08ts_",
            "PMPI_Allreduce_c",
        ] {
            assert_eq!(
                mpi_call(symbol, Library::Mpi).as_deref(),
                Some("MPI_Allreduce"),
                "{symbol}"
            );
        }
        assert_eq!(mpi_call("ompi_request_default_wait", Library::Mpi), None);
        assert_eq!(mpi_call("mpi_setup", Library::Other), None);
    }

    #[test]
    fn roles_are_those_of_an_instrumented_program() {
        let wrapped = include_str!("../../../../core/runtime/injected/src/mpi/calls.rs").lines();
        let wrapped = wrapped
            .filter(|line| line.starts_with("    \""))
            .map(|line| line.replace(" + \"_c\"", ""));
        let mut count = 0;
        for line in wrapped {
            let words: Vec<_> = line.split('"').collect();
            assert_eq!(mpi_region(Some(&format!("MPI_{}", words[1]))).role, words[3], "{line}");
            count += 1;
        }
        assert!(count > 100);
    }

    #[test]
    fn calls_have_the_names_that_programs_use() {
        assert_eq!(
            [
                "__sin_fma",
                "__memmove_avx_unaligned_erms",
                "_IO_fgets",
                "__GI___libc_read",
                "__mine"
            ]
            .map(without_variant),
            ["sin", "memmove", "fgets", "read", "__mine"]
        );
    }

    #[test]
    fn cudas_calls_lose_their_endings_and_other_names_are_not_its() {
        let names = [
            "cuMemcpyHtoD_v2_ptds",
            "__cudaLaunchKernel",
            "cudaFallback_solve",
            "cube",
            "curl_easy",
        ];
        assert_eq!(
            names.map(gpu_call),
            [Some("cuMemcpyHtoD"), Some("cudaLaunchKernel"), None, None, None]
        );
    }

    #[test]
    fn libraries_with_similar_names_are_told_apart() {
        let of = |name: &str| Library::of(name.as_ref());
        assert_eq!(
            ["/a/libmpi.so.40", "libmpi_mpifh.so", "libmpir.so.23", "libopenblas.so"].map(of),
            [Library::Mpi, Library::Mpi, Library::Other, Library::Other]
        );
        assert_eq!(
            ["libgomp-a34b3233.so.1", "libc-2.28.so"].map(of),
            [Library::OpenMp, Library::System]
        );
    }
}
