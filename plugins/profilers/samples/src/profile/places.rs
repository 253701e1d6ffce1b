//! From a stack to the user's own function, and to what the thread did there.

use perfrig_profile::OwnFrames;
use perfrig_profile::marks::CUDA_PARADIGM;
use perfrig_sdk::account::{Activity, Place};
use perfrig_sdk::profile::{Frame, FrameKind, Profile};

use crate::library::{Library, Primitive, allocates, is_installed, maps_memory, without_variant};

fn is_runtime(frame: &Frame) -> bool {
    frame.paradigm == "mpi" || frame.paradigm == "openmp" && frame.role != "parallel"
}

/// What names tell of a thread on a CPU. They also find a runtime that is linked statically.
pub fn refined(profile: &Profile, path: u32, activity: Activity) -> Activity {
    let mut frames = profile.stack(path).map(|path| profile.frame_of(path));
    let Some(frame) = frames.find(|frame| frame.role != "artificial") else { return activity };
    match activity {
        _ if frame.paradigm == "mpi" => Activity::Mpi,
        _ if is_runtime(frame) => Activity::OpenMp,
        _ if frame.paradigm == CUDA_PARADIGM => Activity::Gpu,
        Activity::SystemCall if maps_memory(&frame.mangled_name) => Activity::Paging,
        Activity::Computing if Primitive::of(&frame.mangled_name) == Some(Primitive::SpinLock) => {
            Activity::SpinLock
        }
        _ => activity,
    }
}

/// JAX waits for a GPU on a condition, which a thread of the driver's signals.
pub fn awaits_array(profile: &Profile, path: u32) -> bool {
    let is_wait = |name: &str| {
        ["jax::BlockUntilReady", "jax::AwaitBuffersReady", "jax::PyHostValue"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    profile.stack(path).any(|path| is_wait(&profile.frame_of(path).name))
}

/// `None` for code without a name.
fn name_of<'a>(profile: &'a Profile, owners: &OwnFrames, path: u32) -> Option<&'a str> {
    let frame = profile.frame_of(path);
    match frame.role.as_str() {
        _ if !frame.holder.is_empty() => Some(&frame.holder),
        // Clang inlines a region's body into the function that OpenMP calls.
        _ if frame.kind == FrameKind::Inlined && frame.name.contains("omp_outlined") => {
            name_of(profile, owners, profile.paths[path].caller?)
        }
        // Its function is the one that has started it.
        "parallel" => name_of(profile, owners, owners.of(profile.paths[path].caller?)?),
        _ => Some(frame.name.as_str())
            .filter(|name| frame.address.is_none() && !name.starts_with('[')),
    }
}

fn function_at(profile: &Profile, owners: &OwnFrames, path: u32) -> Place {
    let (frame, mut place) = (profile.frame_of(path), Place::default());
    let region = Some(frame.name.as_str()).filter(|_| frame.role == "parallel");
    place.function = name_of(profile, owners, path).or(region).unwrap_or_default().into();
    (place.file, place.line) = (frame.file.clone(), profile.paths[path].line);
    place
}

/// The user's functions around one of the user's, from the innermost.
pub fn own_callers(
    profile: &Profile,
    owners: &OwnFrames,
    own: Option<u32>,
) -> impl Iterator<Item = Place> {
    let outward = |inner: &u32| owners.of(profile.paths[*inner].caller?);
    let callers = std::iter::successors(own, outward).skip(1);
    callers.map(|path| function_at(profile, owners, path)).filter(|it| !it.function.is_empty())
}

/// The outermost function of an allocator that a stack is inside.
pub fn allocator_call(profile: &Profile, path: u32) -> Option<u32> {
    let is_native = |path: &u32| profile.frame_of(*path).kind != FrameKind::Interpreted;
    let calls = profile.stack(path).take_while(is_native);
    calls.filter(|path| allocates(&profile.frame_of(*path).name)).last()
}

/// It has no program yet.
pub fn place_of(profile: &Profile, owners: &OwnFrames, path: u32) -> Place {
    // Without debug information, a lambda may have no name but that of the template around it.
    let is_in_program = |path: &u32| {
        let Frame { module, role, paradigm, .. } = profile.frame_of(*path);
        let is_system =
            is_installed(module.as_ref()) || Library::of(module.as_ref()) != Library::Other;
        !module.is_empty() && !is_system && role == "function" && paradigm == "compiler"
    };
    // An allocator may have been built with the program.
    let start =
        allocator_call(profile, path).and_then(|call| profile.paths[call].caller).unwrap_or(path);
    let own = owners.of(start).or_else(|| profile.stack(start).find(is_in_program));
    let mut place = own.map(|own| function_at(profile, owners, own)).unwrap_or_default();
    let is_compiled = |path: &u32| profile.frame_of(*path).kind != FrameKind::Inlined;
    let callees: Vec<u32> = profile.stack(path).take_while(|inner| Some(*inner) != own).collect();
    let code =
        callees.into_iter().rev().filter(|path| profile.frame_of(*path).role != "artificial");
    // A template that is inlined is the user's line itself, but what it calls is a library's.
    let is_stub = |path: &u32| owners.is_launch_stub(*path);
    let mut code = code.filter(is_compiled).filter(|path| !is_stub(path));
    let call = code.find_map(|path| name_of(profile, owners, path));
    place.call = without_variant(call.unwrap_or_default()).into();
    let Some(holder) = own.and_then(|own| profile.stack(own).find(is_compiled)) else {
        return place;
    };
    let compiled = name_of(profile, owners, holder).filter(|name| *name != place.function);
    let is_users = Some(holder) != own && owners.of(holder) == Some(holder);
    place.inlined_in = compiled.filter(|_| is_users).unwrap_or_default().into();
    let caller = own_callers(profile, owners, own).find(|it| it.function != place.function);
    place.caller = caller.map(|caller| caller.to_string()).unwrap_or_default();
    place
}
