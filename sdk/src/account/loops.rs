//! What the machine code of the hottest functions tells. `docs/loops.md` says how it is read.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Place;

/// The user's own hot code. Its seconds are parts of the wall time, as the mean of the ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HotCode {
    /// The width of the CPU's widest vectors; the least of them if the ranks' CPUs differ.
    pub cpu_vector_bits: u32,
    /// The compiler's flag for that CPU: `-march=native` or `-mcpu=native`.
    pub native_flag: String,
    /// By falling seconds.
    pub loops: Vec<Loop>,
    /// By falling seconds.
    pub unoptimised: Vec<Unoptimised>,
}

/// How a piece of code was compiled.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Build {
    /// The file name of the program or library that holds it.
    pub module: String,
    /// The file that the compiler was given. Empty without debug information.
    pub source: String,
    /// The flags that bear on speed, in their order. `None` unless the compiler has recorded its flags.
    pub flags: Option<Vec<String>>,
}

impl Build {
    /// The `-O` flag that counts, which is the last. `None` if there is none, or none is known.
    pub fn level(&self) -> Option<&str> {
        self.flags.iter().flatten().rfind(|flag| flag.starts_with("-O")).map(String::as_str)
    }

    /// Whether it is known to have had this flag.
    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().flatten().any(|it| it == flag)
    }

    /// Whether its flags are known to have let the compiler vectorise all that it can.
    pub fn vectorises(&self) -> bool {
        let is_on = match self.level() {
            Some("-O3" | "-Ofast") => true,
            Some("-O2") => self.has("-ftree-vectorize") || self.has("-ftree-loop-vectorize"),
            _ => false,
        };
        is_on && self.flag_against_vectors().is_none()
    }

    /// The flag that has turned vectorising off.
    pub fn flag_against_vectors(&self) -> Option<&'static str> {
        let flags = ["-fno-tree-vectorize", "-fno-tree-loop-vectorize", "-fno-vectorize"];
        flags.into_iter().find(|flag| self.has(flag))
    }
}

/// One loop of the machine code. A compiler may make several of one in the source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Loop {
    /// The line that repeats it.
    pub place: Place,
    /// How it was compiled.
    pub build: Build,
    /// Where it begins, as `objdump` counts.
    pub address: u64,
    /// In its own instructions and its calls of libm, without the loops inside it.
    pub seconds: f64,
    /// How many samples that rests on, in all ranks.
    pub samples: u64,
    /// The width of most of its arithmetic. `None` if that is scalar.
    pub vector_bits: Option<u32>,
    /// The size of its floating-point numbers. `None` if it does no arithmetic on any.
    pub float_bits: Option<u32>,
    /// For scalar floating-point arithmetic: why vectors are out of reach, or would not help.
    pub obstacle: Option<Obstacle>,
    /// What a compiler needs to be told before it may vectorise it.
    pub needs: BTreeSet<Need>,
    /// The line that has most of its time, if the reason is known.
    pub bottleneck: Option<Bottleneck>,
}

impl Loop {
    /// Whether it does scalar floating-point arithmetic, and nothing is seen to keep it so.
    pub fn could_use_vectors(&self) -> bool {
        self.vector_bits.is_none() && self.float_bits.is_some() && self.obstacle.is_none()
    }
}

/// Why building a scalar loop differently is not expected to make it faster.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Obstacle {
    /// It was built without optimisation, which hides all else.
    Unoptimised,
    /// It holds other loops.
    Outer,
    /// The compiler has made a vector version too, but the scalar one runs.
    Remainder,
    /// It calls a function.
    Call,
    /// It has branches, or an end that depends on its data.
    Branch,
    /// An iteration needs the result of an earlier one.
    Dependence,
    /// It reads or writes at addresses that it loads or computes.
    Indirect,
    /// It skips elements, or steps by a distance that is not constant.
    Stride,
    /// It ends after a few iterations.
    Short,
    /// It does little with each byte, and the program's data is larger than the cache.
    Memory,
    /// None of these was seen, but the compiler has tried, or the numbers fit no vector.
    #[serde(other)]
    Unknown,
}

impl Obstacle {
    /// To follow "scalar: ".
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Unoptimised => "built without optimisation",
            Self::Outer => "it holds other loops",
            Self::Remainder => "its vector version is passed over",
            Self::Call => "it calls a function",
            Self::Branch => "it has branches",
            Self::Dependence => "iterations depend on each other",
            Self::Indirect => "its addresses are indirect",
            Self::Stride => "it may skip elements",
            Self::Short => "it has few iterations",
            Self::Memory => "memory may be its limit",
            Self::Unknown => "the reason is not known",
        }
    }
}

/// A promise that a compiler may not assume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Need {
    /// A sum or a product may be formed in another order.
    Reordering,
    /// That sum need not be written to memory in each iteration.
    LocalSum,
    /// `sqrt` need not set `errno`.
    NoErrno,
    /// Of a later release.
    #[serde(other)]
    Unknown,
}

/// One line that has most of a loop's time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Bottleneck {
    /// What is slow there.
    pub slowness: Slowness,
    /// The line, with the function of libm that it calls.
    pub place: Place,
    /// Its part of [`Loop::seconds`].
    pub seconds: f64,
}

/// What makes a line slow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Slowness {
    /// Dividing integers by one that stays the same in the loop.
    IntegerDivision,
    /// The same for floating-point numbers.
    FloatDivision,
    /// Other divisions, and square roots.
    DivisionOrRoot,
    /// A function of libm.
    MathCall,
    /// The inner loop jumps through an array, and the outer one goes along its elements.
    LoopOrder,
    /// Of a later release.
    #[default]
    #[serde(other)]
    Unknown,
}

/// The hot code of one source file that was built without optimisation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Unoptimised {
    /// Without debug information, it stands for all such code of a program or library.
    pub build: Build,
    /// The heaviest line.
    pub place: Place,
    /// In that code, and not in what it calls.
    pub seconds: f64,
    /// The part of that which optimising would leave: in divisions, in waiting for memory, and in
    /// loops that only count.
    pub lasting_seconds: f64,
    /// How many samples it rests on, in all ranks.
    pub samples: u64,
}
