//! The plugins that are linked in. A crate that is never named would be dropped.

use perfrig_backend_msr as _;
use perfrig_backend_nvidia as _;
use perfrig_backend_perf as _;
use perfrig_check_standard as _;
use perfrig_profiler_calls as _;
use perfrig_profiler_markers as _;
use perfrig_profiler_samples as _;
use perfrig_profiler_scorep as _;
use perfrig_source_amdgpu as _;
use perfrig_source_energy as _;
use perfrig_source_filesystem as _;
use perfrig_source_hdf5 as _;
use perfrig_source_network as _;
use perfrig_source_task as _;
use perfrig_strategy_custom as _;
use perfrig_strategy_standard as _;

/// What Score-P's and Scalasca's ways of asking for a trace stand for.
pub const TRACING_STRATEGY: &str = "detailed";
pub const DEFAULT_STRATEGY: &str = "initial";
/// The one that LIKWID's `-M` and `-f` are for.
pub const REGISTER_BACKEND: &str = "msr";
/// The option that `run -m` sets.
pub const ALWAYS_MARKERS: &str = "markers.always=true";
