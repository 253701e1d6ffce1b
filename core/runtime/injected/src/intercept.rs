//! Puts wrappers around library functions, by changing the addresses that callers have for them.
//!
//! Unlike `LD_PRELOAD`, this touches only the processes that need it, leaves other tools' wrappers in
//! place, and also catches the calls that MPI's Fortran bindings make.

use crate::layout::Word;
use crate::objects::{Import, Object};
use crate::wrapper::Wrapper;
use crate::{cuda, jumps, mpi, openmp, sites, waits};

/// Looks at everything that is loaded, unless that has not changed.
pub fn wrap_all() {
    static LOADS_SEEN: Word = Word::zero();
    let loads = Object::all().next().map_or(0, |object| object.loads);
    if LOADS_SEEN.get() == loads {
        return;
    }
    LOADS_SEEN.set(loads);
    wrap_each(true);
}

fn wrap_each(has_hooks: bool) {
    Object::all().for_each(|object| _ = cuda::adopt(&object));
    Object::all().for_each(|object| wrap(&object, has_hooks));
}

/// Wraps only MPI, OpenMP and CUDA: in the object that holds `address`, or with 0 in all.
pub fn wrap_parallel(address: u64) {
    match Object::holding(address).filter(|_| address != 0) {
        Some(object) if cuda::adopt(&object).is_none() => wrap(&object, false),
        // What is loaded together with CUDA's driver has its addresses already.
        _ => wrap_each(false),
    }
}

fn wrap(object: &Object, has_hooks: bool) {
    if object.range().contains(&(wrap_all as *const () as u64)) {
        return;
    }
    let mut knows_mpi = None;
    for import in object.imports() {
        let name = import.name.to_bytes();
        let function = match name {
            b"ompt_start_tool" => openmp::tool(object),
            _ if import.is_defined => None,
            [b'P', b'M', b'P', b'I', b'_', ..] | [b'M', b'P', b'I', b'_', ..] => {
                let is_known = *knows_mpi.get_or_insert_with(|| mpi::prepare(object));
                let plain = name.strip_prefix(b"P").unwrap_or(name);
                let is_start = plain.starts_with(b"MPI_Init");
                sites::header()
                    .filter(|_| is_start && !is_known)
                    .inspect(|it| it.has_unknown_mpi.set(1));
                // With hooks, the calls of a library that is not known are still timed.
                (is_known || has_hooks)
                    .then(|| bind(mpi::WRAPPERS, plain, object, &import))
                    .flatten()
            }
            [b'G', b'O', b'M', b'P', b'_', ..] if is_among(&openmp::WRAPPERS, name) => {
                openmp::is_gnu(object)
                    .then(|| bind(&openmp::WRAPPERS, name, object, &import))
                    .flatten()
            }
            [b'G', b'O', b'M', b'P', b'_', ..]
            | [b'o', b'm', b'p', b'_', ..]
            | [b'_', b'_', b'k', b'm', b'p', ..] => bind(openmp::BRIEF, name, object, &import),
            [b'c', b'u', b'A'..=b'Z', ..] => cuda::wrapper_of(import.address()),
            _ if !has_hooks => None,
            b"_Unwind_SetIP" => bind(&jumps::WRAPPERS, name, object, &import)
                .filter(|_| jumps::knows_unwinder(object)),
            _ => others().find_map(|wrappers| bind(wrappers, name, object, &import)),
        };
        function.inspect(|function| object.redirect(&import, *function));
    }
}

fn is_among(wrappers: &[Wrapper], name: &[u8]) -> bool {
    wrappers.iter().any(|wrapper| wrapper.name.as_bytes() == name)
}

fn others() -> impl Iterator<Item = &'static [Wrapper]> {
    #[cfg(target_arch = "x86_64")]
    let of_caller = &crate::tail_calls::WRAPPERS[..];
    #[cfg(not(target_arch = "x86_64"))]
    let of_caller = &[][..];
    [&jumps::WRAPPERS[..], &waits::WRAPPERS[..], of_caller].into_iter()
}

/// A wrapper has one real function. A caller for whom the name means another is left alone.
fn bind(wrappers: &[Wrapper], name: &[u8], object: &Object, import: &Import) -> Option<u64> {
    let wrapper = wrappers.iter().find(|wrapper| wrapper.name.as_bytes() == name)?;
    let (real, address) = (&wrapper.real.0, object.resolve(import.name)?);
    // As with `RTLD_DEEPBIND`, the loader may have chosen otherwise.
    if object.binds_elsewhere(import, address) {
        return None;
    }
    if real.get() == 0 {
        real.set(address);
    }
    (real.get() == address).then_some(wrapper.function as u64)
}
