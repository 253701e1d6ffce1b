//! Which frame of a stack is the user's own: the place that they can change.

use std::collections::HashSet;

use perfrig_sdk::profile::{Frame, FrameKind, Profile};

/// By the file's name up to its first `.` or `-`.
const RUNTIMES: &str = "libc libm libmvec libpthread librt libdl ld ld64 [vdso] linux libgcc_s \
    libstdc++ libc++ libc++abi libunwind libatomic libquadmath libgfortran libflang libifcore \
    libifcoremt libimf libsvml libintlc libirc libstd libgomp libomp libomp5 libiomp5 libnvomp \
    libmpi libmpich libjemalloc libtcmalloc libtcmalloc_minimal libmimalloc memfd:perfrig";
const SYSTEM_SOURCES: [&str; 5] =
    ["/usr/include/", "/usr/lib/gcc/", "/usr/lib/llvm", "/usr/lib/clang/", "/rustc/"];
/// Those of a compiler that is installed elsewhere.
const COMPILER_FOLDERS: [&str; 4] = ["/include/c++/", "/lib/gcc/", "/lib/clang/", "/lib/rustlib/"];
const CUDA_HEADERS: [&str; 6] = [
    "-linux/include/",
    "/include/cuda_runtime",
    "/include/crt/",
    "/include/cccl/",
    "/include/thrust/",
    "/include/cub/",
];
/// In the names of the functions through which nvcc launches a kernel.
const LAUNCH_STUB: &str = "__device_stub_";
/// A template's name may begin with the type that it returns, but its symbol does not.
const STANDARD_SYMBOLS: [&str; 5] = ["_ZSt", "_ZNSt", "_ZNKSt", "_ZN9__gnu_cxx", "_ZNK9__gnu_cxx"];
/// In a static program without lines, only the name tells. Most such names begin with `_`.
const C_FUNCTIONS: &str = "malloc calloc realloc free cfree memcpy memmove memset read write \
    pread pread64 pwrite pwrite64 open open64 close fsync fdatasync fread fwrite fflush printf \
    fprintf sleep usleep nanosleep clock_nanosleep poll select wait waitpid wait4 system syscall \
    sin cos tan exp log pow sqrt";
const INSTALLED: [&str; 7] =
    ["/usr/lib", "/usr/local/lib", "/lib", "/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/"];
const PACKAGE_FOLDERS: [&str; 5] =
    ["/lib/python3.", "/lib64/python3.", "/dist-packages/", "/site-packages/", "/.cargo/registry/"];

/// How well a frame serves as the user's place. The greater one is the better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    is_not_installed: bool,
    has_name: bool,
}

/// For each path that a profile has now, the path on its stack whose frame is the user's own.
///
/// That is the innermost frame of real code that belongs to no runtime and no standard library.
/// Code that is not installed goes before installed code, and then a name before an address.
pub struct OwnFrames {
    own: Vec<Option<(u32, Claim)>>,
    stubs: HashSet<u32>,
}

/// The paths that only launch a kernel: nvcc's stubs, and the host's function of the kernel's name.
fn launch_stubs(profile: &Profile) -> HashSet<u32> {
    let is_stub =
        Vec::from_iter(profile.frames.list().iter().map(|it| it.name.contains(LAUNCH_STUB)));
    let mut stubs = HashSet::new();
    for (number, path) in profile.paths.iter().filter(|(_, path)| is_stub[path.frame as usize]) {
        // A tail call leaves that function out.
        let has_its_name = |caller: &u32| {
            let (stub, caller) =
                (&profile.frames[path.frame].name, &profile.frame_of(*caller).name);
            let plain = caller.replace("(anonymous namespace)::", "");
            let name = plain.split(['<', '(']).next().and_then(|it| it.rsplit([':', ' ']).next());
            let name = name.filter(|name| !name.is_empty());
            let marks =
                |name: &str| [format!("{}{name}", name.len()), format!("{LAUNCH_STUB}{name}<")];
            name.into_iter().flat_map(marks).any(|mark| stub.contains(&mark))
        };
        stubs.extend([number].into_iter().chain(path.caller.filter(has_its_name)));
    }
    stubs
}

impl OwnFrames {
    pub fn new(profile: &Profile) -> Self {
        let claims: Vec<_> = profile.frames.list().iter().map(claim).collect();
        let (mut own, stubs) =
            (Vec::with_capacity(profile.paths.list().len()), launch_stubs(profile));
        for (number, path) in profile.paths.iter() {
            let outer = path.caller.and_then(|caller| own[caller as usize]);
            let claim = claims[path.frame as usize].filter(|_| !stubs.contains(&number));
            own.push(better(profile, outer, number, claim));
        }
        Self { own, stubs }
    }

    pub fn of(&self, path: u32) -> Option<u32> {
        self.own[path as usize].map(|(own, _)| own)
    }

    pub fn is_launch_stub(&self, path: u32) -> bool {
        self.stubs.contains(&path)
    }

    /// Whether the stack has no code but that of the system and of installed packages.
    pub fn is_installed(&self, path: u32) -> bool {
        self.own[path as usize].is_none_or(|(_, claim)| !claim.is_not_installed)
    }
}

/// Chooses between `path` and the best of its callers.
fn better(
    profile: &Profile,
    outer: Option<(u32, Claim)>,
    path: u32,
    claim: Option<Claim>,
) -> Option<(u32, Claim)> {
    let Some(claim) = claim else { return outer };
    let wins = |(outer, outer_claim): &(u32, Claim)| {
        let (outer, inner) = (profile.frame_of(*outer), profile.frame_of(path));
        // What has no source, in a file whose other code has, comes from a static library.
        let is_linked_in = inner.file.is_empty()
            && !outer.file.is_empty()
            && !inner.module.is_empty()
            && inner.module == outer.module;
        // A script's libraries may be installed anywhere. One that the user has built has lines.
        let is_library = inner.file.is_empty()
            && outer.kind == FrameKind::Interpreted
            && inner.kind != FrameKind::Interpreted;
        *outer_claim > claim || is_linked_in || is_library
    };
    outer.filter(wins).or(Some((path, claim)))
}

fn claim(frame: &Frame) -> Option<Claim> {
    (is_program_code(frame) && !is_runtime(frame)).then(|| Claim {
        is_not_installed: !is_installed(frame),
        has_name: frame.address.is_none()
            && !frame.name.starts_with('[')
            && !frame.name.contains("+0x")
            // Python's libraries make functions from text, as for a dataclass.
            && !frame.file.starts_with('<'),
    })
}

fn is_program_code(frame: &Frame) -> bool {
    match frame.paradigm.as_str() {
        _ if frame.role == "artificial" => false,
        "openmp" => {
            frame.name.contains('@') && ["parallel", "loop", "task"].contains(&frame.role.as_str())
        }
        "mpi" | "cuda" | "shmem" | "pthread" | "measurement" | "memory" | "io" => false,
        _ => true,
    }
}

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.split(['.', '-']).next().unwrap_or_default()
}

fn is_runtime(frame: &Frame) -> bool {
    let Frame { name, mangled_name, module, file, .. } = frame;
    let is_listed = |list: &str, word: &str| list.split(' ').any(|known| known == word);
    let is_in = |space: &&str| name.trim_start_matches(['<', '&']).starts_with(space);
    // Programs in C++ and Fortran may have a `core` of their own.
    let is_rust = || !name.ends_with(')') && !mangled_name.contains("_MOD_");
    let is_named_so = || {
        name.starts_with('_')
            || name.starts_with("pthread_")
            || is_listed(C_FUNCTIONS, name)
            || ["core::", "alloc::"].iter().any(is_in) && is_rust()
    };
    if frame.kind == FrameKind::Interpreted {
        return false;
    }
    (module.contains(".so") || !module.starts_with('/') || module.contains("memfd:"))
        && is_listed(RUNTIMES, stem(module))
        || SYSTEM_SOURCES.iter().any(|folder| file.starts_with(folder))
        || COMPILER_FOLDERS.iter().chain(&CUDA_HEADERS).any(|folder| file.contains(folder))
        || STANDARD_SYMBOLS.iter().any(|prefix| mangled_name.starts_with(prefix))
        || ["std::", "__gnu_cxx::"].iter().any(is_in)
        || file.is_empty() && is_named_so()
}

fn is_installed(frame: &Frame) -> bool {
    let Frame { module, file, .. } = frame;
    let holder = if frame.kind == FrameKind::Interpreted { file } else { module };
    holder.starts_with("<frozen ")
        || INSTALLED.iter().any(|folder| holder.starts_with(folder))
        || PACKAGE_FOLDERS.iter().any(|folder| holder.contains(folder) || file.contains(folder))
        || holder.starts_with("/opt/") && holder.contains(".so") && file.is_empty()
        || frame.kind != FrameKind::Interpreted && ["python3", "libpython3"].contains(&stem(holder))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each frame is `name,module,file`, outermost first.
    fn own(stack: &[&str]) -> Option<String> {
        let mut profile = Profile::default();
        let mut path = profile.enter(None, &Frame::program("app"), None);
        for text in stack {
            let mut parts = text.split(',').chain(["", ""]).map(String::from);
            let mut frame = match parts.next().unwrap().as_str() {
                "[kernel]" => Frame::artificial("[kernel]"),
                name if name.starts_with("MPI_") => Frame::named(name, "mpi", "barrier"),
                name if name.contains("omp parallel") => Frame::named(name, "openmp", "parallel"),
                name if name.starts_with("!$omp") => Frame::named(name, "openmp", "barrier"),
                name => Frame::native(name),
            };
            (frame.module, frame.file) = (parts.next().unwrap(), parts.next().unwrap());
            path = profile.enter(Some(path), &frame, None);
        }
        OwnFrames::new(&profile).of(path).map(|own| profile.frame_of(own).name.clone())
    }

    #[test]
    fn runtimes_and_installed_libraries_count_as_their_caller() {
        for inner in [
            &["exp,/lib/libm.so.6,./math/w_exp.c", "[kernel]"][..],
            &["memcpy,/home/u/env/lib/libc-2.28.so"],
            &["MPI_Barrier"],
            &["!$omp barrier"],
            &["push_back,/u/app,/usr/include/c++/12/bits/stl_vector.h", "operator new,/u/app"],
            &["next,/u/app,/rustc/abc/library/core/src/iter/range.rs"],
            &["dgemm_,/usr/lib/libblas.so.3", "libblas.so.3+0x40,/usr/lib/libblas.so.3"],
            &["deflate,/u/app"],
        ] {
            let stack = [&["main,/u/app,/u/a.c", "solve,/u/app,/u/a.c"], inner].concat();
            assert_eq!(own(&stack).unwrap(), "solve", "{inner:?}");
        }
    }

    #[test]
    fn a_kernel_is_launched_by_the_caller_of_its_stubs() {
        let (stub, launch) = (
            "__device_stub__Z10axpy_floatPf(float*),/u/app,/u/stub.c",
            "cudaLaunchKernel<char>,/u/app,/cuda/include/cuda_runtime.h",
        );
        let caller = "(anonymous namespace)::step(),/u/app,/u/a.cu";
        for stack in [
            &[caller, "axpy_float(float*),/u/app,/u/a.cu", stub, launch][..],
            &[caller, stub, launch],
        ] {
            assert_eq!(own(stack).unwrap(), "(anonymous namespace)::step()");
        }
    }

    #[test]
    fn the_users_code_is_found_wherever_it_is() {
        for (stack, expected) in [
            (&["main,/u/app,/u/a.c", "qsort,/lib/libc.so.6", "less,/u/app,/u/a.c"][..], "less"),
            (&["main,/u/app,/u/a.c", "step,/u/libmine.so"], "step"),
            (&["main,/u/app", "!$omp parallel @f,/u/app", "!$omp runtime"], "!$omp parallel @f"),
            (&["main,/u/app", "save,/u/app", "fwrite,/u/app", "_IO_file_write,/u/app"], "save"),
            (&["main,/u/app", "core::step(),/u/app", "std::sort(),/u/app"], "core::step()"),
            (&["main,/u/app", "step,/u/lib/python/mine.so"], "step"),
            (&["main,/u/ld", "link,/u/ld"], "link"),
            (&["app+0x10,/u/app", "dgemm_,/usr/lib/libblas.so.3"], "app+0x10"),
            (&["xz+0x10,/usr/bin/xz", "code,/lib/libl.so", "libl.so+0x8,/lib/libl.so"], "code"),
        ] {
            assert_eq!(own(stack).unwrap(), expected);
        }
        assert_eq!(own(&["read,/lib/libc.so.6", "[kernel]"]), None);
    }
}
