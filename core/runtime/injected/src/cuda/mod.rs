//! Counts the launches, copies and waits that a program asks of CUDA's driver.
//!
//! Programs get the driver's functions from `dlsym` and from `cuGetProcAddress`, so both are made to
//! give wrappers. CUPTI would slow each launch by a microsecond, and serves only one profiler.
#![allow(unsafe_code)]

mod calls;
mod copies;
mod driver;
mod record;

use core::ffi::CStr;

use self::calls::WRAPPERS;
pub use self::calls::wrapper_of;
use crate::layout::Word;
use crate::objects::Object;
use crate::sites;

pub fn is_driver(object: &Object) -> bool {
    let file = object.name().to_bytes().rsplit(|byte| *byte == b'/').next();
    file.is_some_and(|file| file.starts_with(b"libcuda.so"))
}

/// Puts the wrappers in place if `object` is the driver. `None` if it is not, or has them already.
pub fn adopt(object: &Object) -> Option<()> {
    static DRIVER: Word = Word::zero();
    sites::header().filter(|_| is_driver(object))?;
    // A wrapper has one real function, so another driver must wait until the first is unloaded.
    let is_other = |first: Object| is_driver(&first) && first.bias != object.bias;
    (!Object::holding(DRIVER.get()).is_some_and(is_other)).then_some(())?;
    let own = |name: &CStr| object.find_from_here(name).filter(|it| object.range().contains(it));
    DRIVER.set(own(c"cuLaunchKernel")?);
    driver::find_functions(own);
    for wrapper in WRAPPERS {
        let mut name = [0; 48];
        name.iter_mut().zip(wrapper.name.bytes()).for_each(|(place, byte)| *place = byte);
        let real = CStr::from_bytes_until_nul(&name).ok().and_then(own);
        wrapper.real.0.set(real.unwrap_or(0));
        real.and_then(|real| object.export_instead(real, wrapper.function as u64));
    }
    Some(())
}
