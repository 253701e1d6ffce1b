//! What a trace's events refer to.

use std::collections::{BTreeMap, HashMap};
use std::io;

use perfrig_sdk::profile::{Frame, Numbered};

use super::encoding::{Chunks, Fields, UNDEFINED};
use crate::log::WORLD;

const CLOCK: u8 = 5;
const STRING: u8 = 10;
const TREE_NODE: u8 = 12;
const PROCESS: u8 = 13;
const LOCATION: u8 = 14;
const REGION: u8 = 15;
const GROUP: u8 = 18;
const COMMUNICATOR: u8 = 22;
const MPI: u8 = 4;
const LONGEST_NAME: usize = 4000;

pub struct Location {
    pub id: u64,
    pub name: String,
    pub events: u64,
}

#[derive(Default)]
pub struct Process {
    pub name: String,
    pub node: String,
    pub locations: Vec<Location>,
}

#[derive(Default)]
pub struct Definitions {
    pub regions: Numbered<Frame>,
    /// By their numbers. MPI's ranks come first.
    pub processes: BTreeMap<u32, Process>,
    pub ranks: u32,
    /// The ids of the communicators, and for each the rank in it of each member.
    communicators: Numbered<u64>,
    members: Vec<HashMap<u32, u32>>,
    pub times: Option<(u64, u64)>,
}

fn role_and_paradigm(frame: &Frame) -> [u8; 2] {
    let role = match frame.role.as_str() {
        "wrapper" => 2,
        "parallel" => 5,
        "critical" => 12,
        "barrier" => 15,
        "implicit barrier" => 16,
        "one2all" => 23,
        "all2one" => 24,
        "all2all" => 25,
        "other collective" => 26,
        "file_io" => 27,
        "point2point" => 28,
        "rma" => 29,
        _ => 1,
    };
    let paradigms = [("user", 1), ("openmp", 3), ("mpi", MPI), ("measurement", 6), ("pthread", 7)];
    [role, paradigms.iter().find(|(name, _)| *name == frame.paradigm).map_or(2, |(_, it)| *it)]
}

impl Definitions {
    pub fn new(ranks: u32) -> Self {
        Self {
            ranks,
            communicators: vec![WORLD].into(),
            members: vec![HashMap::new()],
            ..Self::default()
        }
    }

    pub fn add_member(&mut self, communicator: u64, in_world: u32, rank: u32) {
        let number = self.communicators.number(&communicator) as usize;
        self.members.resize_with(self.communicators.list().len(), HashMap::new);
        self.members[number].insert(in_world, rank);
    }

    /// A communicator's number and a rank in it. One between two groups counts as `MPI_COMM_WORLD`.
    pub fn address(&mut self, communicator: u64, in_world: u32) -> [u32; 2] {
        let number = self.communicators.find(&communicator).filter(|number| *number > 0);
        let own = number.and_then(|it| Some([it, *self.members[it as usize].get(&in_world)?]));
        own.unwrap_or([0, in_world])
    }

    pub fn write(&self, out: &mut Chunks) -> io::Result<()> {
        let (mut strings, mut records) = (Numbered::<String>::default(), Vec::new());
        let mut text = |text: &str| strings.number(&text.chars().take(LONGEST_NAME).collect());
        let (new, empty) = (Fields::default, text(""));
        records.push(
            new().numbers([0, text("machine"), text("machine"), UNDEFINED]).record(TREE_NODE),
        );
        let mut nodes = Numbered::default();
        self.processes.values().for_each(|process| _ = nodes.number(&process.node));
        for (number, name) in nodes.iter() {
            records
                .push(new().numbers([number + 1, text(name), text("node"), 0]).record(TREE_NODE));
        }
        for (number, process) in &self.processes {
            let fields = new().numbers([*number, text(&process.name)]).byte(1);
            records
                .push(fields.numbers([nodes.number(&process.node) + 1, UNDEFINED]).record(PROCESS));
        }
        for (number, process) in &self.processes {
            for Location { id, name, events } in &process.locations {
                let fields = new().long(*id).number(text(name)).byte(1);
                records.push(fields.long(*events).number(*number).record(LOCATION));
            }
        }
        for (number, frame) in self.regions.iter() {
            let ([role, paradigm], line) = (role_and_paradigm(frame), frame.line.unwrap_or(0));
            let fields = new().numbers([number, text(&frame.name), empty]).byte(0);
            let fields = fields.numbers([text(&frame.file), line, 0, text(&frame.mangled_name)]);
            records.push(fields.byte(role).byte(paradigm).number(0).record(REGION));
        }
        // The first group has each rank's location, and the others have ranks.
        let group = |number: u32, members: &[u32]| {
            let fields = new().numbers([number, empty]).byte(0).number(members.len() as u32);
            let kind = if number == 0 { 4 } else { 5 };
            fields.numbers(members.iter().copied()).byte(kind).byte(MPI).number(0).record(GROUP)
        };
        let world = Vec::from_iter(0..self.ranks);
        records.extend((self.ranks > 0).then(|| group(0, &world)));
        for (number, members) in (0..).zip(&self.members).filter(|_| self.ranks > 0) {
            let mut members =
                Vec::from_iter(members.iter().map(|(in_world, rank)| (*rank, *in_world)));
            members.sort_unstable();
            let members = Vec::from_iter(members.into_iter().map(|(_, in_world)| in_world));
            records.push(group(number + 1, if number == 0 { &world } else { &members }));
            let name = if number == 0 { text("MPI_COMM_WORLD") } else { empty };
            records
                .push(new().numbers([number, name, number + 1, UNDEFINED, 0]).record(COMMUNICATOR));
        }
        let (first, last) = self.times.unwrap_or_default();
        out.define(
            &new().long(1_000_000_000).long(first).long(last - first).long(first).record(CLOCK),
        )?;
        for (number, string) in strings.iter() {
            out.define(&new().number(number).text(string).record(STRING))?;
        }
        records.iter().try_for_each(|record| out.define(record))
    }
}
