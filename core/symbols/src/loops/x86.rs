//! x86-64, decoded by iced.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfo, InstructionInfoFactory,
    Mnemonic, OpAccess, OpKind,
};

use super::op::*;

const RSP: Register = 4;
const RBP: Register = 5;
/// rax, rcx, rdx, rsi, rdi, r8 to r11, and all vector registers.
const CLOBBERED: Registers = 0x0fc7 | VECTORS;

pub const X86: Machine = Machine {
    kind: object::Architecture::X86_64,
    decode,
    stack_pointer: RSP,
    frame_pointer: RBP,
    // rcx, rdx, rsi, rdi, r8, r9, and xmm0 to xmm7.
    arguments: 0x3c6 | 0xff << FIRST_VECTOR,
    variable_bases: 1 << RBP,
    // rax, rcx, rdx, rsp, rbp, rsi, rdi, and xmm0 to xmm2.
    scratch: 0xf7 | 7 << FIRST_VECTOR,
};

fn decode(code: &[u8], start: u64) -> Option<Vec<Op>> {
    let mut factory = InstructionInfoFactory::new();
    let all = Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter();
    all.map(|it| (!it.is_invalid()).then(|| describe(&it, factory.info(&it)))).collect()
}

fn number(register: iced_x86::Register) -> Option<Register> {
    let number = register.full_register().number() as Register;
    match register {
        _ if register.is_gpr() && number < FIRST_VECTOR => Some(number),
        _ if register.is_vector_register() => Some(FIRST_VECTOR + number),
        _ => None,
    }
}

/// Whether it reads, and whether it writes.
fn directions(access: OpAccess) -> (bool, bool) {
    match access {
        OpAccess::Read | OpAccess::CondRead => (true, false),
        OpAccess::Write => (false, true),
        OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
        _ => (false, false),
    }
}

fn address(it: &Instruction) -> Sum {
    let terms = [(it.memory_base(), 1), (it.memory_index(), it.memory_index_scale().into())];
    let terms = terms.into_iter().filter_map(|(register, scale)| Some((number(register)?, scale)));
    Sum(terms.collect(), it.memory_displacement64() as i64)
}

/// The register of an operand, or [`LOADED`].
fn operand(it: &Instruction, at: u32) -> Option<Register> {
    match (at < it.op_count()).then(|| it.op_kind(at))? {
        OpKind::Register => number(it.op_register(at)),
        OpKind::Memory => Some(LOADED),
        _ => None,
    }
}

fn describe(it: &Instruction, info: &InstructionInfo) -> Op {
    let mut op = Op { address: it.ip(), flow: flow(it), ..Op::default() };
    let mut named = 0;
    for at in 0..it.op_count() {
        let (loads, stores) = directions(info.op_access(at));
        if it.op_kind(at) == OpKind::Memory && (loads || stores) {
            let bytes = it.memory_size().size() as i64;
            op.access = Some(Access { address: address(it), bytes, loads, stores });
        }
        named |= operand(it, at).map_or(0, bit);
    }
    for used in info.used_registers() {
        let ((reads, writes), register) =
            (directions(used.access()), number(used.register()).map_or(0, bit));
        op.reads |= if reads { register } else { 0 };
        op.writes |= if writes { register } else { 0 };
    }
    for (register, _) in op.access.iter().flat_map(|access| &access.address.0) {
        op.reads &= !bit(*register) | named;
    }
    if op.flow == Flow::Call {
        op.writes = CLOBBERED;
    }
    op.result = result(it);
    classify(it, &mut op);
    op
}

fn flow(it: &Instruction) -> Flow {
    match it.flow_control() {
        FlowControl::UnconditionalBranch => Flow::Jump(it.near_branch_target()),
        FlowControl::ConditionalBranch => Flow::Branch(it.near_branch_target()),
        FlowControl::IndirectBranch => Flow::Table,
        FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
        FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt => Flow::End,
        _ => Flow::Next,
    }
}

/// Overflows are ignored: an index that wraps is no index that a compiler would count on.
fn result(it: &Instruction) -> Option<(Register, Sum)> {
    use Mnemonic::*;
    if it.mnemonic() == Cdqe {
        return Some((0, Sum(vec![(0, 1)], 0)));
    }
    let is_in_place =
        operand(it, 0) == Some(LOADED) && matches!(it.mnemonic(), Add | Sub | Inc | Dec);
    let target = operand(it, 0).filter(|it| *it < FIRST_VECTOR || is_in_place)?;
    let bytes = if is_in_place { it.memory_size().size() } else { it.op0_register().size() };
    let constant =
        |at| (at < it.op_count()).then(|| it.try_immediate(at).ok())?.map(|it| it as i64);
    let with_source = |mut terms: Vec<_>, factor: i64| match constant(1) {
        Some(value) => Some(Sum(terms, value.wrapping_mul(factor))),
        None => {
            terms.push((operand(it, 1)?, factor));
            Some(Sum(terms, 0))
        }
    };
    let sum = match it.mnemonic() {
        _ if bytes < 4 => None,
        Mov | Movsxd => with_source(vec![], 1),
        Add => with_source(vec![(target, 1)], 1),
        Sub => with_source(vec![(target, 1)], -1),
        Inc => Some(Sum(vec![(target, 1)], 1)),
        Dec => Some(Sum(vec![(target, 1)], -1)),
        Lea => Some(address(it)),
        Shl => Some(Sum(vec![(target, 1 << (constant(1)? & 63))], 0)),
        Imul => Some(Sum(vec![(operand(it, 1)?, constant(2)?)], 0)),
        _ => None,
    };
    Some((target, sum?))
}

/// Mnemonics are regular: `vfmadd231pd` is an operation, `p` or `s`, and the type of its numbers.
fn classify(it: &Instruction, op: &mut Op) {
    let name = format!("{:?}", it.mnemonic()).to_ascii_lowercase();
    let name = name.strip_prefix('v').unwrap_or(&name);
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let (last, vectors) = (operand(it, it.op_count().saturating_sub(1)), op.reads & VECTORS);
    let packed = Width::Bits(8 * it.op0_register().size() as u32);
    let (stem, suffix) = name.split_at(name.len().saturating_sub(2));
    let float = match suffix {
        "sd" => Some(Work::Float(64, Width::Scalar)),
        "ss" => Some(Work::Float(32, Width::Scalar)),
        "pd" => Some(Work::Float(64, packed)),
        "ps" => Some(Work::Float(32, packed)),
        _ => None,
    };
    // These keep the upper part of a register, which scalar code never looks at.
    if starts(&["cvt", "sqrts", "movsd", "movss", "rounds", "rsqrts", "rcps", "rndscales"]) {
        let source = (0..it.op_count()).rev().find_map(|at| operand(it, at));
        op.reads &= source.map_or(0, bit);
    }
    op.work = match (stem, float) {
        ("add" | "mul" | "min" | "max", Some(float)) => {
            (op.accumulates, op.multiplies) = (vectors, stem == "mul");
            float
        }
        ("sub", Some(float)) => {
            op.accumulates = vectors & !last.map_or(0, bit);
            float
        }
        ("div", Some(float)) => {
            op.slow = last.map(Slow::Division);
            float
        }
        ("sqrt", Some(float)) => {
            op.slow = Some(Slow::Root);
            float
        }
        (_, Some(float)) if starts(&["fmadd", "fnmadd", "fmsub", "fnmsub"]) => {
            // The last digit tells which operand is added.
            let added = stem.chars().last().and_then(|digit| digit.to_digit(10)?.checked_sub(1));
            let added = added.filter(|_| stem.contains("add"));
            op.accumulates = added.and_then(|at| operand(it, at)).map_or(0, bit);
            float
        }
        ("comi" | "ucomi", _) => Work::FloatComparison,
        _ if starts(&["fadd", "fsub", "fmul", "fdiv", "fsqrt"]) => Work::Float(80, Width::Scalar),
        _ if starts(&["padd", "psub", "pmul", "pmadd", "pmin", "pmax", "psad", "pdp"]) => {
            Work::IntegerVector(packed)
        }
        _ if starts(&["mov", "unpck", "shuf", "extract"]) && op.writes & VECTORS != 0 => Work::Move,
        _ if name == "imul" => Work::IntegerProduct,
        _ if name == "div" || name == "idiv" => {
            op.slow = last.map(Slow::Division);
            Work::Other
        }
        _ => Work::Other,
    };
}
