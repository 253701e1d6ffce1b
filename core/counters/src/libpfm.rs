//! libpfm4, if it is installed, for the names that no CPU file has.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::{Mutex, OnceLock};

use libloading::Library;

const USER_MODE: c_int = 8;
const NO_OS: c_int = 0;

/// `pfm_pmu_encode_arg_t`
#[repr(C)]
struct Argument {
    codes: *mut u64,
    text: *mut *mut c_char,
    size: usize,
    count: c_int,
    index: c_int,
}

type Encode = unsafe extern "C" fn(*const c_char, c_int, c_int, *mut c_void) -> c_int;

fn load() -> Option<Mutex<(Library, Encode)>> {
    // SAFETY: the signatures are those of pfmlib.h, and the function is kept with its library.
    unsafe {
        let library = Library::new("libpfm.so.4").ok()?;
        let initialise = *library.get::<unsafe extern "C" fn() -> c_int>(b"pfm_initialize").ok()?;
        let encode = *library.get::<Encode>(b"pfm_get_os_event_encoding").ok()?;
        (initialise() == 0).then(|| Mutex::new((library, encode)))
    }
}

fn library() -> Option<&'static Mutex<(Library, Encode)>> {
    static LIBRARY: OnceLock<Option<Mutex<(Library, Encode)>>> = OnceLock::new();
    LIBRARY.get_or_init(load).as_ref()
}

pub fn is_installed() -> bool {
    library().is_some()
}

fn encode_exactly(name: &str) -> Option<Vec<u64>> {
    let (name, library) = (CString::new(name).ok()?, library()?.lock().ok()?);
    let mut codes = [0; 8];
    let (text, size) = (std::ptr::null_mut(), size_of::<Argument>());
    let mut argument = Argument { codes: codes.as_mut_ptr(), text, size, count: 8, index: 0 };
    // SAFETY: it writes at most `count` codes, and the lock keeps other threads out.
    let status = unsafe { library.1(name.as_ptr(), USER_MODE, NO_OS, (&raw mut argument).cast()) };
    codes.get(..argument.count as usize).filter(|_| status == 0).map(<[u64]>::to_vec)
}

/// The register values for an event of libpfm4's `pmu`. LIKWID joins an event and its mask with
/// an underscore, and leaves out the prefix of uncore events, so every such reading is tried.
pub fn encode(pmu: &str, name: &str) -> Option<Vec<u64>> {
    if name.len() > 128 || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return None;
    }
    let prefixes: &[&str] = match pmu.contains("_unc_") {
        true => &["", "UNC_M_", "UNC_C_", "UNC_CHA_", "UNC_H_", "UNC_Q_", "UNC_UPI_", "UNC_P_"],
        false => &["", "UNC_"],
    };
    let split =
        name.rmatch_indices('_').map(|(at, _)| format!("{}:{}", &name[..at], &name[at + 1..]));
    let readings: Vec<String> = [name.to_owned()].into_iter().chain(split).collect();
    let mut all =
        prefixes.iter().flat_map(|prefix| readings.iter().map(move |text| (prefix, text)));
    all.find_map(|(prefix, reading)| encode_exactly(&format!("{pmu}::{prefix}{reading}")))
}

/// `pfm_pmu_info_t`
#[repr(C)]
struct PmuInfo {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    id: c_int,
    kind: c_int,
    counts: [c_int; 5],
    flags: u32,
}

/// libpfm4's name for this machine's cores, if it knows them and they are of one kind.
pub fn detected_core() -> Option<String> {
    const CORE: c_int = 1;
    const PRESENT: u32 = 1;
    let library = library()?.lock().ok()?;
    type Describe = unsafe extern "C" fn(c_int, *mut PmuInfo) -> c_int;
    // SAFETY: the signature is that of pfmlib.h.
    let describe = unsafe { *library.0.get::<Describe>(b"pfm_get_pmu_info").ok()? };
    let core = |id| {
        // SAFETY: all zeros is a valid `PmuInfo`, and on success its name is a static string.
        unsafe {
            let mut info = PmuInfo { size: size_of::<PmuInfo>(), ..std::mem::zeroed() };
            (describe(id, &mut info) == 0 && info.kind == CORE && info.flags & PRESENT != 0)
                .then(|| std::ffi::CStr::from_ptr(info.name).to_string_lossy().into_owned())
        }
    };
    let mut cores: Vec<String> =
        (0..2048).filter_map(core).filter(|name| name != "ix86arch").collect();
    cores.pop().filter(|_| cores.is_empty())
}
