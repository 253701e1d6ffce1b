//! What the wrappers ask the driver. None of it waits for the GPU, or disturbs a graph's capture.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};

use crate::wrapper::Real;

const MEMORY_TYPE: u32 = 2;

static FUNCTION_NAME: Real = Real::unknown();
static KERNEL_NAME: Real = Real::unknown();
static POINTER_ATTRIBUTES: Real = Real::unknown();
static IS_CAPTURING: Real = Real::unknown();
static CURRENT_DEVICE: Real = Real::unknown();
static DEVICE_UUID: Real = Real::unknown();

pub fn find_functions(find: impl Fn(&CStr) -> Option<u64>) {
    for (real, name) in [
        (&FUNCTION_NAME, c"cuFuncGetName"),
        (&KERNEL_NAME, c"cuKernelGetName"),
        (&POINTER_ATTRIBUTES, c"cuPointerGetAttributes"),
        (&IS_CAPTURING, c"cuStreamIsCapturing"),
        (&CURRENT_DEVICE, c"cuCtxGetDevice"),
        (&DEVICE_UUID, c"cuDeviceGetUuid_v2"),
    ] {
        real.0.set(find(name).unwrap_or(0));
    }
}

/// `None` if it fails, or the driver is too old to have it.
///
/// # Safety
/// The arguments must suit the function.
unsafe fn ask(real: &Real, arguments: &[u64]) -> Option<()> {
    // SAFETY: the caller's promise.
    (real.0.get() != 0 && unsafe { real.call(arguments) } as u32 == 0).then_some(())
}

/// # Safety
/// The handle has just been launched. It is that of a function, or of a library's kernel.
pub unsafe fn kernel_name<'a>(handle: u64) -> Option<&'a CStr> {
    let mut name: *const c_char = core::ptr::null();
    let arguments = [&raw mut name as u64, handle];
    // SAFETY: each writes the address of a C string, which lasts as long as the kernel.
    unsafe {
        ask(&FUNCTION_NAME, &arguments).or_else(|| ask(&KERNEL_NAME, &arguments))?;
        name.as_ref().map(|name| CStr::from_ptr(name))
    }
}

/// A `CUmemorytype`, or 0 for memory that CUDA does not know.
pub fn memory_type(address: u64) -> Option<u32> {
    let (question, mut answer) = (MEMORY_TYPE, 0u32);
    let answers = [&raw mut answer];
    let arguments = [1, &raw const question as u64, &raw const answers as u64, address];
    // SAFETY: it writes one number, and takes any address.
    unsafe { ask(&POINTER_ATTRIBUTES, &arguments) }.map(|()| answer)
}

/// # Safety
/// The program is about to give work to that stream.
pub unsafe fn is_capturing(stream: u64) -> bool {
    let mut status = 0u32;
    // SAFETY: it writes one number.
    unsafe { ask(&IS_CAPTURING, &[stream, &raw mut status as u64]) }.is_some() && status != 0
}

pub fn current_device() -> Option<u32> {
    let mut device = 0u32;
    // SAFETY: it writes one number.
    unsafe { ask(&CURRENT_DEVICE, &[&raw mut device as u64]) }.map(|()| device)
}

/// The first half of its UUID. `None` past the last device.
pub fn device_id(device: u64) -> Option<u64> {
    let mut uuid = [0u64; 2];
    // SAFETY: it writes 16 bytes.
    unsafe { ask(&DEVICE_UUID, &[&raw mut uuid as u64, device]) }.map(|()| u64::from_be(uuid[0]))
}
