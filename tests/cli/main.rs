//! Runs of the real binary. Those in `second_tier` are slow, and run with `--ignored`.

mod authors;
mod calls;
mod counters;
mod directory;
mod doctor;
mod filter;
mod gpu;
mod jobs;
mod launchers;
mod library;
mod likwid;
mod limits;
#[path = "../rigs/made_profile.rs"]
mod made_profile;
mod node;
mod peers;
mod plugin_faults;
mod plugins;
mod profile;
mod profile_writer;
mod program;
mod pycubexr;
mod recovery;
mod release;
mod report;
mod samples;
mod score;
mod second_tier;
mod series;
mod settings;
mod shell;
mod signals;
mod strategies;
mod strict_cubex;
mod support;
mod task;
