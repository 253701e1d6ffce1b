//! Looks like a plugin from outside, but its module has another layout.
#![allow(unsafe_code, non_camel_case_types)]

use abi_stable::StableAbi;
use abi_stable::library::{CheckTypeLayout, LibHeader, RootModule, RootModuleResult};
use abi_stable::sabi_types::VersionStrings;

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ModuleRef)))]
pub struct Module {
    #[sabi(last_prefix_field)]
    pub connect: extern "C" fn(u64) -> u8,
}

impl RootModule for ModuleRef {
    abi_stable::declare_root_module_statics! {ModuleRef}
    const BASE_NAME: &'static str = "perfrig_plugin";
    const NAME: &'static str = "perfrig_plugin";
    const VERSION_STRINGS: VersionStrings = VersionStrings::new("1.0.0");
}

extern "C" fn never_called() -> RootModuleResult {
    std::process::abort()
}

#[unsafe(export_name = "perfrig_plugin_other_abi")]
// SAFETY: the constructor never returns.
static HEADER: LibHeader =
    unsafe { LibHeader::from_constructor::<ModuleRef>(never_called, CheckTypeLayout::Yes) };
