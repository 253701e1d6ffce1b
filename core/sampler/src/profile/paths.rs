//! From stacks to call paths. The C library's start-up frames go, and all that MPI or OpenMP does
//! for one call becomes one region.

use std::collections::HashMap;

use perfrig_profile::marks::COLLAPSE_REGION;
use perfrig_runtime::{CallPath, Numbered, Outlined, RankRegion};

use super::libraries::{self, Library};
use super::names::Code;
use crate::gather::{Frame, Samples};

pub const THREADS: &str = "THREADS";

#[derive(Clone, Copy, PartialEq)]
enum Within {
    /// Only the C library so far.
    StartUp {
        is_master: bool,
    },
    /// What is left of a stack that lacks its outer part. It may begin inside any library.
    Remnant,
    Program,
    /// `caller` is the path that entered the library, and `module` where it did.
    Mpi {
        caller: u32,
        module: u32,
        is_named: bool,
    },
    OpenMp {
        caller: u32,
        module: u32,
        runs_team: bool,
        is_entry: bool,
    },
}

/// Where a node of the tree of stacks belongs.
#[derive(Clone, Copy)]
pub struct Place {
    pub path: u32,
    pub is_worker: bool,
    pub lacks_callers: bool,
    within: Within,
}

#[derive(Default)]
pub struct Paths {
    pub regions: Numbered<RankRegion>,
    pub paths: Numbered<CallPath>,
    /// By node.
    pub places: Vec<Place>,
}

fn artificial(name: &str) -> RankRegion {
    RankRegion::named(name, "measurement", "artificial")
}

impl Paths {
    pub fn of(samples: &Samples, codes: &HashMap<Frame, Code>) -> Self {
        let mut it = Self::default();
        for (parent, frame) in &samples.tree.list {
            let place = match (parent.map(|node| it.places[node as usize]), frame) {
                (Some(outer), Frame::Code { .. }) => it.place_code(outer, &codes[frame]),
                (Some(outer), Frame::Kernel) => it.place_kernel(outer),
                (Some(outer), _) => {
                    let lacks_callers = *frame == Frame::UnknownCallers;
                    let name = if lacks_callers { "[unknown callers]" } else { COLLAPSE_REGION };
                    Place {
                        lacks_callers,
                        ..it.enter(outer, outer.path, &artificial(name), Within::Remnant)
                    }
                }
                (None, Frame::Root { program, is_master }) => {
                    it.place_root(&samples.programs.list[*program as usize], *is_master)
                }
                (None, _) => it.place_root("", true),
            };
            it.places.push(place);
        }
        it
    }

    pub fn region_at(&self, path: u32) -> &RankRegion {
        &self.regions.list[self.paths.list[path as usize].1 as usize]
    }

    fn path(&mut self, parent: Option<u32>, region: &RankRegion) -> u32 {
        let region = self.regions.number(region);
        self.paths.number(&(parent, region))
    }

    fn enter(&mut self, outer: Place, caller: u32, region: &RankRegion, within: Within) -> Place {
        Place { path: self.path(Some(caller), region), within, ..outer }
    }

    fn place_root(&mut self, program: &str, is_master: bool) -> Place {
        let root = self.path(None, &artificial(program));
        let path = if is_master { root } else { self.path(Some(root), &artificial(THREADS)) };
        Place {
            path,
            is_worker: false,
            lacks_callers: false,
            within: Within::StartUp { is_master },
        }
    }

    fn place_kernel(&mut self, outer: Place) -> Place {
        match outer.within {
            Within::Mpi { .. } | Within::OpenMp { .. } => outer,
            _ => self.enter(
                outer,
                outer.path,
                &RankRegion::named("[kernel]", "compiler", "artificial"),
                Within::Program,
            ),
        }
    }

    fn place_code(&mut self, outer: Place, code: &Code) -> Place {
        let (symbol, module) = (code.function.mangled_name.as_str(), code.module);
        let call = libraries::mpi_call(symbol, code.library);
        let is_transport = code.library == Library::Transport && outer.within != Within::Program;
        let is_mpi = call.is_some() || code.library == Library::Mpi || is_transport;
        let enter_mpi = |paths: &mut Self, caller| {
            let within = Within::Mpi { caller, module, is_named: call.is_some() };
            paths.enter(outer, caller, &libraries::mpi_region(call.as_deref()), within)
        };
        match outer.within {
            // Such as a reduction's operator.
            Within::Mpi { module: entered, .. } if code.is_in_program && module != entered => {
                self.place_function(outer, outer.path, code)
            }
            Within::Mpi { caller, is_named: false, .. } if call.is_some() => {
                enter_mpi(self, caller)
            }
            Within::Mpi { .. } => outer,
            Within::OpenMp { caller, .. } if is_mpi => enter_mpi(self, caller),
            Within::OpenMp { caller, module: entered, runs_team, is_entry } => {
                let outlined = code.function.outlined;
                if outlined.is_none() && (code.library != Library::Other || module == entered) {
                    // libgomp calls a team's body from its entry, and libomp through this.
                    let is_entry = symbol == "__kmp_invoke_microtask";
                    let within = Within::OpenMp {
                        caller,
                        module: entered,
                        runs_team: runs_team || is_entry,
                        is_entry,
                    };
                    return Place { within, ..outer };
                }
                match runs_team && is_entry && (outlined == Some(Outlined::Any) || !code.has_symbol)
                {
                    true => self.enter(outer, caller, &code.function.region(true), Within::Program),
                    false => self.place_function(outer, caller, code),
                }
            }
            _ if is_mpi => enter_mpi(self, outer.path),
            within if code.library == Library::OpenMp || libraries::is_openmp(symbol) => {
                let is_worker = within == Within::StartUp { is_master: false };
                let runs_team = is_worker || libraries::starts_team(symbol);
                let within =
                    Within::OpenMp { caller: outer.path, module, runs_team, is_entry: true };
                let outer = Place { is_worker: outer.is_worker || is_worker, ..outer };
                self.enter(outer, outer.path, &libraries::openmp_region(symbol), within)
            }
            Within::StartUp { .. } if libraries::is_start_up(symbol) || is_unnamed_start(code) => {
                outer
            }
            within => {
                let goes_on = within == Within::Remnant && code.library == Library::System;
                let place = self.place_function(outer, outer.path, code);
                if goes_on { Place { within, ..place } } else { place }
            }
        }
    }

    fn place_function(&mut self, outer: Place, caller: u32, code: &Code) -> Place {
        let (region, above) = (code.function.region(false), self.region_at(caller));
        let is_split = code.function.is_part && *above == region;
        let is_body = code.function.outlined == Some(Outlined::Any)
            && above.role == "parallel"
            && outer.within == Within::Program;
        match is_split || is_body {
            true => Place { path: caller, within: Within::Program, ..outer },
            false => self.enter(outer, caller, &region, Within::Program),
        }
    }
}

fn is_unnamed_start(code: &Code) -> bool {
    code.is_entry_point
        || !code.has_symbol && matches!(code.library, Library::System | Library::Loader)
}
