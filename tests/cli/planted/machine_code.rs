//! What is read from the loops of `kernels.c`, as GCC and Clang compile them for this machine and
//! for AArch64. Nothing runs, so the samples are made up.

use std::fs::File;

use perfrig_sdk::account::{Build, Need, Obstacle, Slowness};
use perfrig_symbols::Binary;
use perfrig_symbols::loops::{self, ARM, Context, Hit, HotLoop, Machine, NATIVE, Study, Width};

use super::*;

const CROSS: &str = "aarch64-linux-gnu-gcc";

struct Library {
    sandbox: Sandbox,
    machine: &'static Machine,
    how: String,
}

fn for_arm(flags: &str) -> Vec<Library> {
    let compilers = [(CROSS, ""), ("clang", "--target=aarch64-linux-gnu")].into_iter();
    let compilers = compilers.filter(|(name, _)| have(CROSS) && have(name));
    compilers.map(|(name, target)| Library::new(&ARM, format!("{name} {target} {flags}"))).collect()
}

fn for_all(flags: &str) -> Vec<Library> {
    let compilers = ["gcc", "clang"].into_iter().filter(|name| have(name));
    let native =
        compilers.filter_map(|name| Some(Library::new(NATIVE?, format!("{name} {flags}"))));
    native.chain(for_arm(flags)).collect()
}

impl Library {
    fn new(machine: &'static Machine, how: String) -> Self {
        let sandbox = Sandbox::new();
        sandbox
            .sh(&format!(r#"{how} -shared -fPIC -o k.so "$0"/tests/programs/planted/kernels.c"#));
        Self { sandbox, machine, how }
    }

    /// With one sample at `only`, or else one at every byte. Flags and lines are left unknown.
    fn study(&self, function: &str, only: Option<u64>) -> Study {
        let file = File::open(self.sandbox.path("k.so")).unwrap();
        let range = Binary::functions(&file, |name| (name == function).then_some(())).remove(0).0;
        let addresses = range.clone().filter(|at| only.is_none_or(|only| only == *at));
        let hits = addresses.map(|address| Hit { address, seconds: 1.0, is_math_call: false });
        let context = Context {
            build: &Build::default(),
            line_of: &|_| None,
            exceeds_near_cache: true,
            notable_seconds: 0.0,
            exceeds_last_cache: false,
        };
        let study = |bytes: &[u8]| {
            loops::study(self.machine, bytes, range, &Vec::from_iter(hits), &context)
        };
        Binary::with_bytes(&file, study).unwrap()
    }

    /// Those with floating-point arithmetic, each as if it had all the time.
    fn loops(&self, function: &str) -> Vec<HotLoop> {
        let all = self.study(function, None).loops.into_iter().filter(|it| it.float_bits.is_some());
        let all = Vec::from_iter(all.flat_map(|it| self.study(function, Some(it.address)).loops));
        assert!(!all.is_empty(), "{}: {function}", self.how);
        all
    }

    #[track_caller]
    fn assert_some(&self, function: &str, wanted: impl Fn(&HotLoop) -> bool) {
        let all = self.loops(function);
        assert!(all.iter().any(wanted), "{}: {function}: {all:#?}", self.how);
    }
}

#[test]
fn scalar_loops_have_their_needs_and_their_obstacles() {
    for library in ["-O1", "-O2 -fno-tree-vectorize"].into_iter().flat_map(for_all) {
        for (function, needs) in [
            ("relax", None),
            ("stream", None),
            ("dot", Some(Need::Reordering)),
            ("lengths", Some(Need::NoErrno)),
        ] {
            library.assert_some(function, |it| {
                it.width == Width::Scalar
                    && it.obstacle.is_none()
                    && it.needs.iter().copied().eq(needs)
            });
        }
        for (function, obstacle) in [
            ("recurrence", Obstacle::Dependence),
            ("horner", Obstacle::Dependence),
            ("gather", Obstacle::Indirect),
            ("search", Obstacle::Branch),
            ("columns", Obstacle::Stride),
        ] {
            library.assert_some(function, |it| it.obstacle == Some(obstacle));
            let all = library.loops(function);
            assert!(all.iter().all(|it| it.obstacle.is_some()), "{}: {all:#?}", library.how);
        }
        library.assert_some("columns", is_in_wrong_order);
    }
}

fn is_in_wrong_order(hot: &HotLoop) -> bool {
    matches!(hot.bottleneck, Some((Slowness::LoopOrder, ..)))
}

#[test]
fn a_vector_loop_may_be_in_the_wrong_order_but_a_tuned_kernel_is_not() {
    for library in for_all("-O2") {
        library.assert_some("pairs", |it| it.width != Width::Scalar && is_in_wrong_order(it));
        assert!(!library.loops("product").iter().any(is_in_wrong_order), "{}", library.how);
    }
}

#[test]
fn the_order_of_loops_is_read_from_code_without_optimisation() {
    for (flags, is_wrong) in [("-O0", true), ("-O0 -DMENDED", false)] {
        for library in for_all(flags) {
            // As if it waited at any one instruction. A loop may be entered at its end.
            let start = library.loops("columns")[0].address;
            let near = (start - 160..start + 160).step_by(2);
            let mut all = near.flat_map(|at| library.study("columns", Some(at)).loops);
            assert_eq!(all.any(|it| is_in_wrong_order(&it)), is_wrong, "{}", library.how);
        }
    }
}

#[test]
fn vectors_have_their_width_and_a_remainder_is_known_as_one() {
    let neon = for_arm("-O3").into_iter().map(|library| (library, Width::Bits(128)));
    let sve = for_arm("-O3 -march=armv8.2-a+sve").into_iter().map(|it| (it, Width::Scalable));
    let on_x86 =
        [("-O3", 128), ("-O3 -mavx2", 256), ("-O3 -mavx512f -mprefer-vector-width=512", 512)];
    let on_x86 = on_x86.into_iter().filter(|_| needs("x86-64", cfg!(target_arch = "x86_64")));
    let x86 = on_x86.map(|(flags, bits)| {
        (Library::new(NATIVE.unwrap(), format!("gcc {flags}")), Width::Bits(bits))
    });
    for (library, width) in neon.chain(sve).chain(x86) {
        library.assert_some("stream", |it| it.width == width && it.float_bits == Some(64));
        library.assert_some("stream", |it| it.obstacle == Some(Obstacle::Remainder));
    }
}

#[test]
fn code_without_optimisation_is_known_without_its_flags() {
    for level in ["-O0", "-Og", "-O1", "-Os", "-O3"] {
        for library in for_all(&format!("{level} -fno-omit-frame-pointer")) {
            for function in ["relax", "dot", "lengths", "hash", "power", "columns", "search"] {
                let found = library.study(function, None).is_unoptimised;
                assert_eq!(found, level == "-O0", "{}: {function}", library.how);
            }
        }
    }
}
