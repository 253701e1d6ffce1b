//! Gives the nodes' addresses their names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::memory::{Memory, Records};
use crate::modules::{Files, Note};
use perfrig_profile::marks::RECORDING_OFF;
use perfrig_runtime::layout::{Node, answer, dropped, kind};
use perfrig_sdk::profile::{Frame, Profile};
use perfrig_symbols::{Binary, Function, Lookup, Outlined};

/// A kind of node, a module and an address.
type Code = (u8, u64, u64);

fn code_of(node: &Node) -> Code {
    (node.kind.get(), node.origin.get(), node.address.get())
}

fn misplacement(region: &str) -> String {
    match region {
        RECORDING_OFF => {
            "recording was switched inside a parallel region, which has no effect".into()
        }
        _ => format!(
            "region '{region}' was ended where it was not open; a region ends at the latest with \
             the function that began it, so filter out any function that only begins it"
        ),
    }
}

#[derive(Clone, Copy)]
pub struct Meaning {
    pub region: u32,
    /// The body of an OpenMP construct that may be the parallel region itself.
    pub may_be_parallel_body: bool,
    pub is_part: bool,
}

#[derive(Default)]
pub struct Regions {
    pub has_filtered: bool,
    pub throttled: BTreeSet<u32>,
    meanings: HashMap<Code, Meaning>,
}

impl Regions {
    pub fn look_up(
        records: &Records,
        ids: &[u64],
        memory: &Memory,
        files: &Files,
        with_sources: bool,
        profile: &mut Profile,
    ) -> Self {
        let nodes = || ids.iter().filter_map(|id| records.node(*id));
        let is_shown = |node: &&Node| node.dropped.get() != dropped::FILTERED;
        let codes: BTreeSet<Code> = nodes().filter(is_shown).map(code_of).collect();
        let mut regions =
            Self { has_filtered: !nodes().all(|node| is_shown(&node)), ..Self::default() };
        for name in ids.iter().filter_map(|id| records.name(*id)) {
            regions.has_filtered |= name.answer.get() == answer::FILTERED;
            let misplaced = records.frame(name).filter(|_| name.misplaced.get() != 0);
            profile.details.caveats.extend(misplaced.map(|frame| misplacement(&frame.name)));
        }
        // Many processes may run the same file.
        let (mut notes, mut by_file) =
            (HashMap::new(), BTreeMap::<_, (Note, Vec<(Code, u64)>)>::new());
        for code @ (kind, origin, address) in codes {
            match (kind, records.module(origin)) {
                (kind::FUNCTION | kind::PARALLEL, Some(module)) => {
                    let note = notes
                        .entry(origin)
                        .or_insert_with(|| Note::of(module, memory).unwrap_or_default());
                    let file = by_file
                        .entry((note.path.clone(), note.stamp))
                        .or_insert_with(|| (note.clone(), Vec::new()));
                    file.1.push((code, address.wrapping_sub(module.bias.get())));
                }
                (kind::PARALLEL, None) => regions.add(
                    code,
                    &Frame::named("!$omp parallel", "openmp", "parallel"),
                    None,
                    profile,
                ),
                (kind::NAMED, _) => regions.add_named(code, records, profile),
                _ => {}
            }
        }
        for (note, wanted) in by_file.into_values() {
            let find_all = |lookup: &Lookup| {
                wanted
                    .iter()
                    .map(|(code, offset)| lookup.function(*offset, code.0 == kind::PARALLEL))
                    .collect()
            };
            let found: Vec<_> = Binary::look_up(
                files.binary(&note).as_ref(),
                wanted.iter().map(|(_, offset)| *offset).collect(),
                with_sources,
                find_all,
            );
            let file = note.path.as_path().file_name().unwrap_or_default().to_string_lossy();
            if found.contains(&None) {
                profile.details.caveats.insert(format!(
                    "functions of {file} are shown by address, since it is stripped or has changed"
                ));
            }
            for ((code, offset), function) in wanted.into_iter().zip(found) {
                let function =
                    function.unwrap_or_else(|| Function::at(note.path.as_path(), offset));
                let frame = function.frame(note.path.as_path(), code.0 == kind::PARALLEL);
                regions.add(code, &frame, Some(&function), profile);
            }
        }
        let throttled = nodes().filter(|node| node.dropped.get() == dropped::THROTTLED);
        let throttled =
            throttled.filter_map(|node| regions.meaning(node)).map(|meaning| meaning.region);
        regions.throttled = throttled.collect();
        regions
    }

    /// `None` for what is not shown.
    pub fn meaning(&self, node: &Node) -> Option<Meaning> {
        self.meanings
            .get(&code_of(node))
            .copied()
            .filter(|_| node.dropped.get() != dropped::FILTERED)
    }

    fn add(
        &mut self,
        code: Code,
        frame: &Frame,
        function: Option<&Function>,
        profile: &mut Profile,
    ) {
        let function = function.filter(|_| code.0 == kind::FUNCTION);
        let meaning = Meaning {
            region: profile.frames.number(frame),
            may_be_parallel_body: function
                .is_some_and(|function| function.outlined == Some(Outlined::Any)),
            is_part: function.is_some_and(|function| function.is_part),
        };
        self.meanings.insert(code, meaning);
    }

    fn add_named(&mut self, code: Code, records: &Records, profile: &mut Profile) {
        let Some(record) = records.name(code.2) else { return };
        let Some(frame) = records.frame(record) else { return };
        if record.uncounted.get() != 0 {
            profile.details.caveats.insert(format!("bytes are not counted for {}", frame.name));
        }
        self.add(code, &frame, None, profile);
    }
}
