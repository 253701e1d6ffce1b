//! Puts wrappers around library functions, by changing the addresses that callers have for them.
//!
//! Unlike `LD_PRELOAD`, this touches only instrumented processes, leaves other tools' wrappers in
//! place, and also catches the calls that MPI's Fortran bindings make.

use core::ffi::CStr;

use crate::layout::Word;
use crate::objects::Object;
use crate::wrapper::Wrapper;
use crate::{jumps, mpi, openmp, waits};

/// Looks at everything that is loaded, unless that has not changed.
pub fn wrap_all() {
    static LOADS_SEEN: Word = Word::zero();
    let loads = Object::all().next().map_or(0, |object| object.loads);
    if LOADS_SEEN.get() == loads {
        return;
    }
    LOADS_SEEN.set(loads);
    let here = wrap_all as *const () as u64;
    for object in Object::all().filter(|object| !object.range().contains(&here)) {
        for import in object.imports() {
            let name = import.name.to_bytes();
            let function = match name {
                b"ompt_start_tool" => openmp::tool(&object),
                _ if import.is_defined => None,
                [b'P', b'M', b'P', b'I', b'_', ..] | [b'M', b'P', b'I', b'_', ..] => {
                    let plain = name.strip_prefix(b"P").unwrap_or(name);
                    bind(mpi::WRAPPERS, plain, &object, import.name)
                        .inspect(|_| mpi::prepare(&object))
                }
                [b'G', b'O', b'M', b'P', b'_', ..] => {
                    bind(&openmp::WRAPPERS, name, &object, import.name)
                        .filter(|_| openmp::is_gnu(&object))
                }
                b"_Unwind_SetIP" => bind(&jumps::WRAPPERS, name, &object, import.name)
                    .filter(|_| jumps::knows_unwinder(&object)),
                _ => others().find_map(|wrappers| bind(wrappers, name, &object, import.name)),
            };
            function.inspect(|function| object.redirect(&import, *function));
        }
    }
}

fn others() -> impl Iterator<Item = &'static [Wrapper]> {
    #[cfg(target_arch = "x86_64")]
    let of_caller = &crate::tail_calls::WRAPPERS[..];
    #[cfg(not(target_arch = "x86_64"))]
    let of_caller = &[][..];
    [&jumps::WRAPPERS[..], &waits::WRAPPERS[..], of_caller].into_iter()
}

/// A wrapper has one real function. A caller for whom the name means another is left alone.
fn bind(wrappers: &[Wrapper], name: &[u8], object: &Object, symbol: &CStr) -> Option<u64> {
    let wrapper = wrappers.iter().find(|wrapper| wrapper.name.as_bytes() == name)?;
    let (real, address) = (&wrapper.real.0, object.resolve(symbol)?);
    if real.get() == 0 {
        real.set(address);
    }
    (real.get() == address).then_some(wrapper.function as u64)
}
