//! Finds a sample's callers by the tables that compilers leave for exceptions. They need no frame
//! pointer, and stripping keeps them. Where there is no table, no caller is guessed.

mod layout;
mod registers;
mod table;

use gimli::{
    CfaRule, EhFrame, EvaluationResult, Location, Register, RegisterRule, UnwindExpression, Value,
};

pub use self::layout::Layout;
pub use self::registers::SAMPLED_REGISTERS;
use self::registers::{
    FRAME_POINTER, HAS_LINK_REGISTER, Registers, STACK_POINTER, without_signature,
};
use self::table::{Bytes, Rule};
pub use self::table::{Section, Table};

const MOST_OPERATIONS: u32 = 100;

#[derive(Debug, PartialEq)]
pub enum Step {
    Caller,
    /// This is the thread's first function.
    End,
    /// The caller lies beyond the copy of the stack, or the table does not tell.
    Lost,
    /// The frame rests on the frame pointer, whose value is not known.
    LacksFramePointer,
}

/// Reads a word of the process's memory, for rules that need more than the copy of the stack.
pub type Memory<'a> = &'a dyn Fn(u64) -> Option<u64>;

/// One frame of a sample.
#[derive(Clone)]
pub struct Cursor<'a> {
    registers: Registers,
    counter: u64,
    /// If not, the counter is a return address.
    was_interrupted: bool,
    stack: &'a [u8],
    stack_start: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(registers: &[u8], stack: &'a [u8]) -> Option<Self> {
        let (registers, counter) = Registers::from_sample(registers)?;
        let stack_start = registers.get(STACK_POINTER)?;
        Some(Self { registers, counter, was_interrupted: true, stack, stack_start })
    }

    /// For a thread that is blocked, of which the kernel tells only these two registers.
    pub fn blocked(stack_pointer: u64, counter: u64, stack: &'a [u8]) -> Self {
        let mut registers = Registers::UNKNOWN;
        registers.set(STACK_POINTER, Some(stack_pointer));
        Self { registers, counter, was_interrupted: true, stack, stack_start: stack_pointer }
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers.get(STACK_POINTER).unwrap_or(self.stack_start)
    }

    /// The same frame, with a guess at what [`Step::LacksFramePointer`] has missed.
    pub fn with_frame_pointer(&self, value: u64) -> Self {
        let mut guess = self.clone();
        guess.registers.set(FRAME_POINTER, Some(value));
        guess
    }

    /// One inside the frame's function. After a call that never returns, the next one may begin.
    pub fn address(&self) -> u64 {
        self.counter.wrapping_sub((!self.was_interrupted).into())
    }

    /// Moves to the caller. `address` is [`Self::address`] in the terms of the table's file. Gives
    /// the start of the function that it has left.
    pub fn step(&mut self, table: &mut Table, address: u64, memory: Memory) -> Option<(u64, Step)> {
        let (rule, section) = table.rule(address)?;
        Some((rule.function, self.follow(rule, &section, memory).unwrap_or(Step::Lost)))
    }

    /// Whether the last step has left the frame that the kernel makes for a signal's handler.
    pub fn has_left_signal(&self) -> bool {
        self.was_interrupted
    }

    fn word_at(&self, address: u64, memory: Memory) -> Option<u64> {
        let copied = || {
            let offset = usize::try_from(address.checked_sub(self.stack_start)?).ok()?;
            self.stack.get(offset..)?.first_chunk().copied().map(u64::from_ne_bytes)
        };
        copied().or_else(|| memory(address))
    }

    fn follow(&mut self, rule: &Rule, section: &EhFrame<Bytes>, memory: Memory) -> Option<Step> {
        let is_saved = rule.saved.iter().any(|saved| saved.0 == rule.return_address);
        if !(is_saved || HAS_LINK_REGISTER && self.was_interrupted) {
            return Some(Step::End);
        } else if rule.needs(FRAME_POINTER) && self.registers.get(FRAME_POINTER).is_none() {
            return Some(Step::LacksFramePointer);
        }
        let evaluate = |expression: &UnwindExpression<usize>, start| {
            self.evaluate(expression.get(section).ok()?.evaluation(rule.encoding), start, memory)
        };
        let frame = match &rule.frame {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.registers.get(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = self.registers.clone();
        caller.set(STACK_POINTER, Some(frame));
        for (register, how) in &rule.saved {
            let value = match how {
                RegisterRule::SameValue => self.registers.get(*register),
                RegisterRule::Offset(offset) => {
                    self.restore(*register, frame.wrapping_add_signed(*offset), memory)
                }
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => self.registers.get(*other),
                RegisterRule::Expression(expression) => evaluate(expression, Some(frame))
                    .and_then(|at| self.restore(*register, at, memory)),
                RegisterRule::ValExpression(expression) => evaluate(expression, Some(frame)),
                _ => None,
            };
            caller.set(*register, value);
        }
        let counter = without_signature(caller.get(rule.return_address)?);
        let (before, after) = (self.registers.get(STACK_POINTER)?, caller.get(STACK_POINTER)?);
        if counter == 0 {
            return Some(Step::End);
        } else if after < before || (after, counter) == (before, self.counter) {
            return None;
        }
        (self.registers, self.counter, self.was_interrupted) = (caller, counter, rule.is_signal);
        Some(Step::Caller)
    }

    /// Tables do not always note that an epilogue has popped a register. Its place is then below
    /// the stack pointer.
    fn restore(&self, register: Register, place: u64, memory: Memory) -> Option<u64> {
        if place < self.stack_start {
            self.registers.get(register)
        } else {
            self.word_at(place, memory)
        }
    }

    fn evaluate(
        &self,
        mut evaluation: gimli::Evaluation<Bytes>,
        start: Option<u64>,
        memory: Memory,
    ) -> Option<u64> {
        evaluation.set_max_iterations(MOST_OPERATIONS);
        start.inspect(|value| evaluation.set_initial_value(*value));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.registers.get(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.word_at(address, memory)?))
                }
                EvaluationResult::RequiresMemory { address, size: 4, .. } => {
                    let half = u32::from_ne_bytes(*memory(address)?.to_ne_bytes().first_chunk()?);
                    evaluation.resume_with_memory(Value::Generic(half.into()))
                }
                EvaluationResult::Complete => break,
                _ => return None,
            };
        }
        match evaluation.as_result().last()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
