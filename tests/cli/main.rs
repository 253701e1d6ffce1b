//! Runs of the real binary. Those in `second_tier` are slow, and run with `--ignored`.

mod counters;
mod directory;
mod doctor;
mod likwid;
mod node;
mod plugin_faults;
mod plugins;
mod program;
mod recovery;
mod second_tier;
mod settings;
mod signals;
mod support;
mod task;
