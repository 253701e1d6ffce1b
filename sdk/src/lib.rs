//! Everything needed to write a perfrig plugin.
//!
//! A plugin has one or more roles: a [`Source`] gives rows of a time series, a [`Backend`] reads
//! counters, and a [`Strategy`] decides how the program is run. It describes itself in a
//! [`Plugin`] and is published with [`export_plugin!`]. The same code works linked into perfrig
//! and built as a `cdylib`. A source that reads recorded files is a [`Store`]. A [`Check`] reads
//! what was measured, and returns findings.
//!
//! ```
//! use perfrig_sdk::{Column, Context, Plugin, Result, Sample, Scope, Source, Table};
//!
//! struct Load(std::path::PathBuf);
//!
//! impl Source for Load {
//!     fn open(context: &mut Context) -> Result<Self> {
//!         Ok(Load(context.path("/proc/loadavg")))
//!     }
//!
//!     fn sample(&mut self, sample: &mut Sample) -> Result<()> {
//!         let text = std::fs::read_to_string(&self.0)?;
//!         let load: f64 = text.split(' ').next().unwrap_or_default().parse()?;
//!         sample.set("OneMinute", load);
//!         Ok(())
//!     }
//! }
//!
//! fn plugin() -> Plugin {
//!     let load = Column::gauge("OneMinute", "tasks", "Load average over one minute");
//!     Plugin::new("load", "1.0.0", "The node's load average")
//!         .source::<Load>([Table::new("Load", Scope::Node).column(load)])
//! }
//!
//! perfrig_sdk::export_plugin!(plugin);
//! # fn main() {}
//! ```
#![warn(missing_docs)]

pub mod account;
mod backend;
mod breakdown;
pub mod check;
mod chosen;
mod context;
mod counting;
mod error;
mod events;
mod options;
mod os_text;
pub mod parallel;
mod plugin;
pub mod profile;
mod profile_guard;
mod profiler;
mod program;
mod results;
mod setup;
mod source;
mod store;
mod strategy;
mod table;
pub mod testkit;
mod timeline;
#[doc(hidden)]
pub mod wire;

pub use backend::Backend;
pub use breakdown::{Breakdown, Item};
pub use check::Check;
pub use chosen::Chosen;
pub use context::Context;
pub use counting::{Catalog, Hardware, Target};
pub use error::{Error, Result};
pub use events::{Count, Derived, Event, Group, PerfEvent};
pub use options::{OptionKind, OptionSpec, Options};
pub use os_text::OsText;
pub use plugin::{Description, Plugin};
pub use profile_guard::Guard;
pub use profiler::{PassContext, Profiler};
pub use program::{Exit, Program, Usage};
pub use results::{Metric, Remarks, Results, Unavailable};
pub use source::{Sample, Source};
pub use store::{Contents, RecordedNode, Rows, Store};
pub use strategy::{Instrumentation, Next, Pass, PassSummary, Progress, RegionSummary, Strategy};
pub use table::{Column, Kind, Scope, Table, Value};
pub use timeline::Timeline;

/// Publishes the plugin that the given `fn() -> Plugin` describes. In a crate with several,
/// give each a word of its own: `export_plugin!(plugin, "second")`.
///
/// Linked into a program, the crate becomes a built-in plugin. Built as a `cdylib`, it becomes
/// a loadable one.
#[macro_export]
macro_rules! export_plugin {
    ($describe:path $(, $word:literal)?) => {
        const _: () = {
            use $crate::wire::abi;

            if cfg!(panic = "abort") {
                panic!("perfrig plugins need panic = \"unwind\": an abort ends the measurement");
            }

            extern "C" fn perfrig_connect() -> abi::EndpointBox {
                $crate::wire::serve($describe)
            }

            extern "C" fn perfrig_root_module() -> abi::RootModuleResult {
                abi::root_module(perfrig_connect)
            }

            // The crate's name keeps the symbols of linked-in plugins apart.
            #[unsafe(export_name = concat!("perfrig_plugin_", env!("CARGO_CRATE_NAME") $(, "_", $word)?))]
            static PERFRIG_HEADER: abi::LibHeader = abi::header(perfrig_root_module);

            abi::inventory::submit!(abi::BuiltIn(perfrig_connect));
        };
    };
}
