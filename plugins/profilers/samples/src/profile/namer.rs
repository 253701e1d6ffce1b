//! Says what a thread did at a node of the tree of stacks, and at which of the user's lines.

use std::collections::HashMap;

use perfrig_profile::OwnFrames;
use perfrig_sdk::account::{Activity, Place};

use super::locations::Builder;
use super::places::{awaits_array, place_of, refined};
use super::python::Parts;
use crate::parallel::Process;
use crate::watch::{Doing, Watch};

pub struct Namer<'a, 'b> {
    pub builder: &'a mut Builder<'b>,
    pub watch: &'a Watch,
    pub owners: OwnFrames,
    python: Parts<'b>,
    uses_gpu: bool,
    /// By node.
    places: HashMap<u32, Place>,
}

impl<'a, 'b> Namer<'a, 'b> {
    /// The user's frames are found for all paths at once, so it must be told all `nodes` now.
    pub fn new(
        builder: &'a mut Builder<'b>,
        watch: &'a Watch,
        nodes: impl Iterator<Item = u32>,
    ) -> Self {
        nodes.for_each(|node| _ = builder.path(node));
        let owners = OwnFrames::new(&builder.profile);
        let python = Parts::new(builder.stacks, &watch.ledger);
        let mut processes = watch.threads.parallel.iter().flat_map(|it| it.processes.values());
        let uses_gpu = processes.any(Process::uses_gpu);
        Self { builder, watch, owners, python, uses_gpu, places: HashMap::new() }
    }

    pub fn activity(&mut self, doing: Doing) -> Activity {
        let Some(path) = doing.node.map(|node| self.builder.path(node)) else {
            return doing.activity;
        };
        let profile = &self.builder.profile;
        match refined(profile, path, doing.activity) {
            Activity::Condition if self.uses_gpu && awaits_array(profile, path) => Activity::Gpu,
            activity => activity,
        }
    }

    pub fn describe(&mut self, doing: Doing) -> (Activity, Place) {
        let (activity, mut place) = (self.activity(doing), Place::default());
        let programs = &self.watch.threads.programs;
        let is_installed = programs.is_installed.get(&doing.command) == Some(&true);
        place.is_installed = is_installed;
        if let Some(node) = doing.node {
            let path = self.builder.path(node);
            let profile = &self.builder.profile;
            place.clone_from(
                self.places.entry(node).or_insert_with(|| place_of(profile, &self.owners, path)),
            );
            place.is_installed = is_installed;
            self.python.describe(&mut place, activity, [node, path], profile, &self.owners);
        }
        place.program.clone_from(&programs.commands[doing.command]);
        (activity, place)
    }
}
