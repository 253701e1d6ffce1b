//! The frozen binary interface. abi_stable refuses every existing plugin if a name, field or
//! method of [`Packet`], [`Endpoint`] or [`Module`] changes, so they never do.
// abi_stable's macros expand to unsafe code and trip the other lints.
#![allow(unsafe_code, non_local_definitions, non_camel_case_types, unexpected_cfgs)]

pub use abi_stable::library::{AbiHeaderRef, LibHeader, LibraryError, RootModuleResult};
use abi_stable::library::{CheckTypeLayout, RootModule};
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{RBox, ROk, RVec};
use abi_stable::{StableAbi, sabi_trait};
pub use inventory;

/// A library exports one [`LibHeader`] for each plugin, under a name that starts with this.
pub const SYMBOL_PREFIX: &str = "perfrig_plugin_";

/// A request or a reply: a JSON message, and bulk data such as rows.
#[repr(C)]
#[derive(StableAbi, Default)]
pub struct Packet {
    pub message: RVec<u8>,
    pub words: RVec<u64>,
}

#[sabi_trait]
pub trait Endpoint: Send {
    #[sabi(last_prefix_field)]
    fn call(&mut self, request: Packet) -> Packet;
}

pub type EndpointBox = Endpoint_TO<'static, RBox<()>>;

/// Makes a new instance of a plugin.
pub type Connect = extern "C" fn() -> EndpointBox;

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ModuleRef)))]
pub struct Module {
    #[sabi(last_prefix_field)]
    pub connect: extern "C" fn() -> EndpointBox,
}

impl RootModule for ModuleRef {
    abi_stable::declare_root_module_statics! {ModuleRef}
    const BASE_NAME: &'static str = "perfrig_plugin";
    const NAME: &'static str = "perfrig_plugin";
    const VERSION_STRINGS: VersionStrings = VersionStrings::new("1.0.0");
}

/// A plugin that is linked into the program.
pub struct BuiltIn(pub Connect);

inventory::collect!(BuiltIn);

pub fn root_module(connect: Connect) -> RootModuleResult {
    let module = Module { connect }.leak_into_prefix();
    // SAFETY: the loader casts it back to `ModuleRef`, once it has checked that type's layout.
    ROk(unsafe { module.0.cast() })
}

/// Only `export_plugin!` calls this, with a constructor that calls [`root_module`].
pub const fn header(constructor: extern "C" fn() -> RootModuleResult) -> LibHeader {
    // SAFETY: `root_module` gives a `ModuleRef`, which is the layout recorded here.
    unsafe { LibHeader::from_constructor::<ModuleRef>(constructor, CheckTypeLayout::Yes) }
}
