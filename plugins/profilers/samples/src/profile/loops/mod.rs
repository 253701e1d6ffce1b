//! The rank's hot loops and its code without optimisation, from the samples and the machine code.

mod cpu;
mod hits;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use perfrig_profile::OwnFrames;
use perfrig_sdk::account::{
    Account, Bottleneck, Build, HotCode, Loop, Place, Slowness, Unoptimised,
};
use perfrig_sdk::profile::{FrameKind, Profile};
use perfrig_symbols::loops::{self, Context, HotLoop, Machine, Study, Width};
use perfrig_symbols::{Binary, Lookup};

use self::cpu::Caches;
use self::hits::Sampled;
use super::account::with_places;
use super::namer::Namer;
use super::places::place_of;

/// With fewer in the rank, no share is worth the time that a decoder needs to start.
const FEWEST_SAMPLES: u64 = 20;
/// Of the wall time.
const LEAST_LOOP_SHARE: f64 = 0.005;
const NOTABLE_SHARE: f64 = 0.02;
const MOST_LOOPS: usize = 30;

struct Reader<'a, 'b, 'c> {
    namer: &'a mut Namer<'b, 'c>,
    account: &'a Account,
    machine: &'static Machine,
    caches: Caches,
    code: HotCode,
    /// By program and build, with the seconds at each place.
    unoptimised: BTreeMap<(u32, Build), (Unoptimised, BTreeMap<Place, f64>)>,
}

fn heaviest<'a>(all: impl IntoIterator<Item = &'a Sampled>) -> Option<&'a Sampled> {
    all.into_iter().max_by(|a, b| a.hit.seconds.total_cmp(&b.hit.seconds))
}

impl Reader<'_, '_, '_> {
    fn read(&mut self, module: u32, functions: &[(u64, Vec<Sampled>)]) -> Option<()> {
        let module = &self.namer.builder.stacks.modules.list[module as usize];
        let (file, name) = (module.file()?, module.path.file_name()?.to_string_lossy());
        let names = Binary::with_names(&file, &module.path);
        let starts = functions.iter().map(|(start, _)| *start).collect();
        Binary::look_up(names.as_ref(), starts, true, |lookup| {
            Binary::with_bytes(&file, |bytes| {
                for (start, sampled) in functions {
                    let mut build = lookup.build(*start);
                    build.module = name.to_string();
                    if let Some(study) = self.study(bytes, lookup, &build, *start, sampled) {
                        self.add(study, lookup, build, sampled);
                    }
                }
                Some(())
            })
        })
    }

    fn study(
        &self,
        bytes: &[u8],
        lookup: &Lookup,
        build: &Build,
        start: u64,
        sampled: &[Sampled],
    ) -> Option<Study> {
        let command = &self.namer.watch.threads.programs.commands[heaviest(sampled)?.doing.command];
        let program = self.account.programs.iter().find(|it| it.command == *command);
        let memory = program.and_then(|it| it.peak_memory);
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let context = Context {
            build,
            line_of: &|address| Some(hasher.hash_one(lookup.line(address)?)),
            // Each errs to the side on which less is found.
            exceeds_near_cache: memory.is_some_and(|bytes| bytes > self.caches.near),
            exceeds_last_cache: memory.is_none_or(|bytes| bytes > self.caches.last),
            notable_seconds: NOTABLE_SHARE * self.account.seconds(),
        };
        let hits = Vec::from_iter(sampled.iter().map(|it| it.hit));
        loops::study(self.machine, bytes, lookup.extent(start)?, &hits, &context)
    }

    fn add(&mut self, study: Study, lookup: &Lookup, build: Build, sampled: &[Sampled]) {
        for found in study.loops {
            let described = self.describe(found, lookup, &build, sampled);
            self.code.loops.extend(described);
        }
        let Some(first) = sampled.first().filter(|_| study.is_unoptimised) else { return };
        let (sum, places) = self.unoptimised.entry((first.doing.command, build)).or_default();
        sum.lasting_seconds += study.lasting_seconds;
        for it in sampled.iter().filter(|it| !it.hit.is_math_call) {
            (sum.seconds, sum.samples) = (sum.seconds + it.hit.seconds, sum.samples + it.samples);
            let mut place = self.namer.describe(it.doing).1;
            if place.python.is_some() && !place.call.is_empty() && place.file.ends_with(".py") {
                place.function = std::mem::take(&mut place.call);
                (place.file, place.line) = Default::default();
            }
            (place.call, place.caller) = Default::default();
            *places.entry(place).or_default() += it.hit.seconds;
        }
    }

    /// Of another instruction in the function of this sample. `None` if the function is not the
    /// user's, as a template of the standard library is not.
    fn place(&mut self, beside: &Sampled, address: u64, lookup: &Lookup) -> Option<Place> {
        let builder = &mut *self.namer.builder;
        let (path, mut alone) = (builder.path(beside.node), Profile::default());
        let profile = &builder.profile;
        let stack = profile.stack(path).map(|it| profile.frame_of(it));
        let mut stack = stack.skip_while(|frame| frame.kind == FrameKind::Inlined);
        let frame = stack.next()?;
        // A script's call would hide an extension that has no lines.
        let callers = Vec::from_iter(stack.filter(|frame| frame.kind != FrameKind::Interpreted));
        let caller = callers.iter().rfold(None, |caller, it| Some(alone.enter(caller, it, None)));
        let function = &builder.codes.functions[&builder.stacks.tree[beside.node].frame].function;
        let path = lookup.lines(address, function).enter(&mut alone, caller, frame);
        let mut place = place_of(&alone, &OwnFrames::new(&alone), path);
        place.program.clone_from(&self.namer.watch.threads.programs.commands[beside.doing.command]);
        (place.call.is_empty() && !place.function.is_empty()).then_some(place)
    }

    fn describe(
        &mut self,
        found: HotLoop,
        lookup: &Lookup,
        build: &Build,
        sampled: &[Sampled],
    ) -> Option<Loop> {
        let (own, mut it) = (|| found.hits.iter().map(|at| &sampled[*at]), Loop::default());
        (it.seconds, it.samples) =
            (own().map(|it| it.hit.seconds).sum(), own().map(|it| it.samples).sum());
        let main =
            heaviest(own()).filter(|_| it.seconds > LEAST_LOOP_SHARE * self.account.seconds())?;
        (it.place, it.build) = (self.place(main, found.turn, lookup)?, build.clone());
        it.vector_bits = match found.width {
            Width::Scalar => None,
            Width::Bits(bits) => Some(bits),
            Width::Scalable => Some(self.code.cpu_vector_bits),
        };
        (it.address, it.float_bits, it.obstacle) =
            (found.address, found.float_bits, found.obstacle);
        it.needs.clone_from(&found.needs);
        if let Some((slowness, address, seconds)) = found.bottleneck {
            let mut slow = Bottleneck::default();
            (slow.slowness, slow.seconds) = (slowness, seconds);
            slow.place = self.place(main, address, lookup)?;
            let calls = own().filter(|it| it.hit.is_math_call && it.hit.address >= address);
            let call =
                calls.min_by_key(|it| it.hit.address).filter(|_| slowness == Slowness::MathCall);
            slow.place.call = call.map(|it| self.callee(it)).unwrap_or_default();
            it.bottleneck = Some(slow);
        }
        Some(it)
    }

    /// The function of libm that was called. Empty if it has no name.
    fn callee(&self, sampled: &Sampled) -> String {
        let (stacks, codes) = (self.namer.builder.stacks, self.namer.builder.codes);
        let mut outward = std::iter::successors(sampled.doing.node, |it| stacks.tree[*it].parent);
        let node = outward.find(|it| stacks.tree[*it].parent == Some(sampled.node));
        let code = node.and_then(|node| codes.functions.get(&stacks.tree[node].frame));
        let name = code.filter(|code| code.has_symbol).map_or("", |code| &code.function.name);
        crate::library::without_variant(name).into()
    }

    fn finish(mut self) -> HotCode {
        for ((_, build), (mut sum, places)) in self.unoptimised {
            let place = places.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
            (sum.build, sum.place) = (build, place.unwrap_or_default().0);
            self.code.unoptimised.extend(Some(sum).filter(|sum| sum.seconds > 0.0));
        }
        self.code.unoptimised.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        self.code.loops.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        self.code.loops.truncate(MOST_LOOPS);
        self.code
    }
}

/// `None` on a processor without a decoder, and with too few samples.
pub fn of(namer: &mut Namer, account: &Account) -> Option<HotCode> {
    let (stacks, watch) = (namer.builder.stacks, namer.watch);
    let machine = loops::NATIVE.filter(|_| stacks.count >= FEWEST_SAMPLES)?;
    let functions = hits::hottest(namer.builder, &with_places(&watch.ledger));
    let mut code = HotCode::default();
    (code.cpu_vector_bits, code.native_flag) = (cpu::vector_bits(), cpu::NATIVE_FLAG.into());
    let is_rank = stacks.times.processes.values().any(|process| process.uses_mpi);
    let caches = Caches::new(account.workers.max(1.0), is_rank);
    let mut reader = Reader { namer, account, machine, caches, code, unoptimised: BTreeMap::new() };
    for (module, functions) in &functions {
        reader.read(*module, functions);
    }
    Some(reader.finish())
}
