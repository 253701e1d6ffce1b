//! An instruction, in terms that hold for any processor.

/// The general registers count from 0, and the vector registers from [`FIRST_VECTOR`].
pub type Register = u8;
pub const FIRST_VECTOR: Register = 32;
/// In a [`Sum`], the value that the instruction itself loads.
pub const LOADED: Register = 64;

/// One bit for each register.
pub type Registers = u64;
pub const VECTORS: Registers = !0 << FIRST_VECTOR;

pub fn bit(register: Register) -> Registers {
    1_u64.checked_shl(register.into()).unwrap_or(0)
}

pub fn each(registers: Registers) -> impl Iterator<Item = Register> {
    (0..LOADED).filter(move |register| registers & bit(*register) != 0)
}

/// What differs between processors.
pub struct Machine {
    pub kind: object::Architecture,
    /// The bytes of a function, and their address. `None` if they are not all instructions.
    pub decode: fn(&[u8], u64) -> Option<Vec<Op>>,
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    pub arguments: Registers,
    /// Those through which code without optimisation reaches its variables.
    pub variable_bases: Registers,
    /// Those that such code computes in.
    pub scratch: Registers,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flow {
    #[default]
    Next,
    Call,
    Jump(u64),
    Branch(u64),
    /// A jump through a register, as for a `switch`.
    Table,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    Scalar,
    Bits(u32),
    /// As wide as the CPU's vectors, as in SVE.
    Scalable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Work {
    #[default]
    Other,
    /// Copies a vector register, or a part of one.
    Move,
    /// Floating-point arithmetic on numbers of so many bits.
    Float(u32, Width),
    FloatComparison,
    IntegerVector(Width),
    IntegerProduct,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slow {
    /// By this register, or by [`LOADED`].
    Division(Register),
    Root,
}

/// Registers with their factors, and a constant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sum(pub Vec<(Register, i64)>, pub i64);

#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub address: Sum,
    pub bytes: i64,
    pub loads: bool,
    pub stores: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Op {
    pub address: u64,
    pub flow: Flow,
    pub work: Work,
    pub slow: Option<Slow>,
    /// Without those that only form its address.
    pub reads: Registers,
    pub writes: Registers,
    /// The inputs that it combines with the others in a way whose order does not matter in theory.
    pub accumulates: Registers,
    /// Whether that way is a product.
    pub multiplies: bool,
    pub access: Option<Access>,
    /// One of the registers that it writes, if its new value is a sum. [`LOADED`] stands for
    /// memory that it changes in place.
    pub result: Option<(Register, Sum)>,
}

impl Op {
    pub fn is_based_on(&self, bases: Registers) -> bool {
        let base = self.access.as_ref().and_then(|access| access.address.0.first());
        base.is_some_and(|(register, _)| bases & bit(*register) != 0)
    }
}
