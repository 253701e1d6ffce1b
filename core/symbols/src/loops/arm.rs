//! AArch64, decoded by disarm64. It gives operands only as text, and without aliases such as `mov`.

use disarm64::{InsnDisplay, decoder};

use super::op::*;

const X29: Register = 29;
const SP: Register = 31;
/// x0 to x18, x30, v0 to v7, and v16 to v31.
const CLOBBERED: Registers = 0x4007_ffff | 0xffff_00ff << FIRST_VECTOR;

pub const ARM: Machine = Machine {
    kind: object::Architecture::Aarch64,
    decode,
    stack_pointer: SP,
    frame_pointer: X29,
    arguments: 0xff | 0xff << FIRST_VECTOR,
    variable_bases: 1 << SP | 1 << X29,
    // GCC's x0 to x2, Clang's x8 to x10, x29 to sp; v0 to v2, and v29 to v31 from GCC 13 on.
    scratch: 0xe000_0707 | 0xe000_0007 << FIRST_VECTOR,
};

const ACCUMULATING: [&str; 6] = ["fadd", "fmul", "fmax", "fmin", "fmaxnm", "fminnm"];
const OTHER_ARITHMETIC: [&str; 15] = [
    "fsub", "fdiv", "fsqrt", "fmad", "fmsub", "fnm", "fmla", "fmls", "fmsb", "fabd", "fcmla",
    "fcadd", "faddp", "frecps", "frsqrts",
];
const ON_INTEGERS: [&str; 10] =
    ["add", "sub", "mul", "mla", "mls", "mad", "sdot", "udot", "smax", "smin"];

fn decode(code: &[u8], start: u64) -> Option<Vec<Op>> {
    let words = code.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes));
    words.zip(0..).map(|(word, at)| describe(word, start.wrapping_add(4 * at))).collect()
}

/// `None` for the zero register too.
fn register(text: &str) -> Option<Register> {
    let (kind, rest) = text.split_at_checked(1)?;
    let number = || rest.split(['.', '[']).next()?.parse().ok().filter(|it| *it < FIRST_VECTOR);
    match kind {
        _ if text == "sp" => Some(SP),
        "x" | "w" => number(),
        "b" | "h" | "s" | "d" | "q" | "v" => Some(FIRST_VECTOR + number()?),
        _ => None,
    }
}

fn constant(text: &str) -> Option<i64> {
    let text = text.trim_start_matches('#');
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let value = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    Some((value.ok()? as i64).wrapping_mul(sign))
}

/// The bits of a register's elements, and how many it has.
fn shape(text: &str) -> Option<(u32, u32)> {
    let arrangement = text.split_once('.').map_or(text.get(..1)?, |(_, rest)| rest);
    let (count, kind) = arrangement.split_at(arrangement.find(char::is_alphabetic)?);
    let bits = match kind.chars().next()? {
        'b' => 8,
        'h' => 16,
        's' | 'w' => 32,
        'd' | 'x' => 64,
        'q' => 128,
        _ => return None,
    };
    Some((bits, count.parse().unwrap_or(1)))
}

/// Of `x1, x2, lsl #3` and the like. The second operand gets the `sign`.
fn sum(operands: &[&str], sign: i64) -> Option<Sum> {
    let shift = match operands.get(2).map(|text| text.split_once(' ').unwrap_or((text, "0"))) {
        Some(("lsr" | "asr" | "ror", _)) => return None,
        Some((_, amount)) => constant(amount)? & 63,
        None => 0,
    };
    let mut sum = Sum::default();
    for (text, factor) in operands.iter().zip([1, sign << shift]) {
        sum.0.extend(register(text).map(|register| (register, factor)));
        sum.1 = sum.1.wrapping_add(constant(text).unwrap_or(0).wrapping_mul(factor));
    }
    Some(sum)
}

fn split(text: &str) -> Vec<&str> {
    let parts = text.split(',').map(|part| part.trim_matches([' ', '\t', '{', '}']));
    parts.filter(|part| !part.is_empty()).collect()
}

fn all(operands: &[&str]) -> Registers {
    operands.iter().filter_map(|text| register(text)).fold(0, |all, it| all | bit(it))
}

fn describe(word: u32, address: u64) -> Option<Op> {
    // A shift without an element size is reserved. The decoder takes it, and overflows on it.
    if word & 0xdff8_0400 == 0x5f00_0400 {
        return None;
    }
    let mut op = Op { address, ..Op::default() };
    let text = decoder::decode(word)?.display_at(address).to_string();
    let (name, rest) = text.split_once('\t').unwrap_or((&text, ""));
    let (name, rest) = (name.trim(), rest.trim());
    let is_transfer = name.starts_with("ld") || name.starts_with("st");
    match rest.rsplit_once(", [") {
        _ if rest.contains(":SVE_") => scalable(name, word, &mut op),
        Some((data, place)) if is_transfer => transfer(name, &split(data), place, &mut op),
        _ => compute(name, &split(rest), &mut op),
    }
    Some(op)
}

/// The decoder names SVE's instructions, but not their operands. A loop with them needs no more.
fn scalable(name: &str, word: u32, op: &mut Op) {
    op.work = match name {
        // It adds the elements one after the other.
        "fadda" => Work::Other,
        _ if is_arithmetic(name) => Work::Float((8 << (word >> 22 & 3)).max(16), Width::Scalable),
        _ if ON_INTEGERS.contains(&name) => Work::IntegerVector(Width::Scalable),
        _ => Work::Other,
    };
}

fn is_arithmetic(name: &str) -> bool {
    ACCUMULATING.contains(&name) || OTHER_ARITHMETIC.iter().any(|it| name.starts_with(it))
}

/// `place` is like `x1, #8]`, `x1, #8]!` or `x1], #8`.
fn transfer(name: &str, data: &[&str], place: &str, op: &mut Op) {
    let (inside, after) = place.split_once(']').unwrap_or((place, ""));
    let (inside, loads) = (split(inside), name.starts_with("ld"));
    let address = sum(&inside, 1).unwrap_or_default();
    let size = |text: &&str| match name.chars().last() {
        Some('b') => 1,
        Some('h') => 2,
        Some('w') => 4,
        _ => shape(text).map_or(0, |(bits, count)| i64::from(bits / 8) * i64::from(count)),
    };
    (op.reads, op.writes) = if loads { (0, all(data)) } else { (all(data), 0) };
    if let Some(base) = inside.first().filter(|_| !after.is_empty()) {
        let step = split(after).first().and_then(|step| sum(&[base, step], 1));
        op.result = register(base).zip(if after == "!" { Some(address.clone()) } else { step });
        op.writes |= all(&[base]);
    } else if let ([target], true) = (data, loads) {
        let target = register(target).filter(|it| *it < FIRST_VECTOR);
        op.result = target.zip(Some(Sum(vec![(LOADED, 1)], 0)));
    }
    op.access = Some(Access { address, bytes: data.iter().map(size).sum(), loads, stores: !loads });
}

fn compute(name: &str, operands: &[&str], op: &mut Op) {
    let target = || operands.last().and_then(|text| constant(text)).unwrap_or(0) as u64;
    op.flow = match name {
        "b" => Flow::Jump(target()),
        "cbz" | "cbnz" | "tbz" | "tbnz" => Flow::Branch(target()),
        _ if name.starts_with("b.") || name.starts_with("bc.") => Flow::Branch(target()),
        _ if name == "bl" || name.starts_with("blr") => Flow::Call,
        _ if name.starts_with("ret") || name == "brk" || name == "udf" => Flow::End,
        _ if name.starts_with("br") => Flow::Table,
        _ => Flow::Next,
    };
    let compares_floats = name.starts_with("fcmp") || name.starts_with("fccmp");
    let Some((first, sources)) = operands.split_first() else { return };
    if op.flow != Flow::Next || compares_floats || ["ccmp", "ccmn", "prfm"].contains(&name) {
        op.reads = all(operands);
        op.writes = if op.flow == Flow::Call { CLOBBERED } else { 0 };
        op.work = if compares_floats { Work::FloatComparison } else { Work::Other };
        return;
    }
    (op.reads, op.writes) = (all(sources), all(&[first]));
    let source = |at: usize| sources.get(at).and_then(|text| register(text));
    if ["fmla", "fmls", "mla", "mls", "movk", "bfm", "ins", "bit", "bif", "bsl"].contains(&name) {
        op.reads |= op.writes;
    }
    op.accumulates = match name {
        _ if ACCUMULATING.contains(&name) => op.reads,
        "fsub" => source(0).map_or(0, bit),
        "fmadd" | "fmsub" => source(2).map_or(0, bit),
        "fmla" | "fmls" => op.writes,
        _ => 0,
    };
    op.multiplies = name == "fmul";
    op.slow = match name {
        "fdiv" | "sdiv" | "udiv" => source(1).map(Slow::Division),
        "fsqrt" => Some(Slow::Root),
        _ => None,
    };
    let (bits, count) = shape(first).unwrap_or_default();
    let width = if count > 1 { Width::Bits(bits.saturating_mul(count)) } else { Width::Scalar };
    op.work = match name {
        _ if is_arithmetic(name) => Work::Float(bits, width),
        _ if count > 1 && ON_INTEGERS.contains(&name) => Work::IntegerVector(width),
        "fmov" | "dup" => Work::Move,
        "orr" if count > 1 && source(0) == source(1) => Work::Move,
        "madd" | "smaddl" | "umaddl" => Work::IntegerProduct,
        _ => Work::Other,
    };
    op.result = register(first).filter(|it| *it < FIRST_VECTOR).zip(result(name, bits, sources));
}

fn result(name: &str, bits: u32, sources: &[&str]) -> Option<Sum> {
    match (name, sources) {
        ("add" | "adds", _) | ("orr", ["xzr" | "wzr", ..]) => sum(sources, 1),
        ("sub" | "subs", _) => sum(sources, -1),
        // These stand for a widening, and for a shift to the left.
        ("sbfm" | "ubfm", [source, rotation, top]) => {
            let (rotation, top) = (constant(rotation)?, constant(top)?);
            let shift = i64::from(bits).checked_sub(rotation)?.checked_rem(bits.into())? & 63;
            let is_whole = top >= 31 || top + 1 == rotation;
            ((rotation == 0 || top < rotation) && is_whole)
                .then_some(Sum(vec![(register(source)?, 1 << shift)], 0))
        }
        _ => None,
    }
}
