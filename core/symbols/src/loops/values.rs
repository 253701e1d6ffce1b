//! How the addresses and registers of a loop change from one iteration to the next.

use std::collections::BTreeMap;

use super::op::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    /// By so much in each iteration.
    Step(i64),
    /// By the same in each iteration, which the code does not tell.
    UnknownStep,
    Irregular,
}

pub const FIXED: Motion = Motion::Step(0);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symbol {
    /// What the register held when the iteration began.
    Initial(Register),
    /// The same for the variable at this offset from a register of the frame.
    Variable(Register, i64),
    /// What the instruction at this position has loaded, or has computed.
    Loaded(usize),
    Computed(usize),
}

/// Symbols with their factors, and a constant.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    pub terms: BTreeMap<Symbol, i64>,
    pub constant: i64,
}

impl From<Symbol> for Value {
    fn from(symbol: Symbol) -> Self {
        Self { terms: [(symbol, 1)].into(), constant: 0 }
    }
}

impl Value {
    fn add(&mut self, other: &Self, factor: i64) {
        for (symbol, own) in &other.terms {
            let sum = self.terms.entry(*symbol).or_default();
            *sum = sum.wrapping_add(own.wrapping_mul(factor));
        }
        self.terms.retain(|_, factor| *factor != 0);
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
    }
}

fn evaluate(Sum(terms, constant): &Sum, registers: &[Value]) -> Value {
    let mut value = Value { constant: *constant, ..Value::default() };
    terms
        .iter()
        .for_each(|(register, factor)| value.add(&registers[usize::from(*register)], *factor));
    value
}

/// What the instruction at this position writes to memory.
fn stored(op: &Op, at: usize, registers: &[Value]) -> Value {
    let is_copy = op.reads.is_power_of_two() && op.access.as_ref().is_some_and(|it| !it.loads);
    match (&op.result, each(op.reads).next()) {
        (Some((LOADED, sum)), _) => evaluate(sum, registers),
        (_, Some(source)) if is_copy => registers[usize::from(source)].clone(),
        _ => Symbol::Computed(at).into(),
    }
}

/// One iteration, carried out on symbols. The lists are by position in it.
#[derive(Default)]
pub struct Values {
    pub addresses: Vec<Option<Value>>,
    pub divisors: Vec<Option<Value>>,
    inputs: Vec<Vec<Value>>,
    /// The registers that are written, and whose values from the iteration before are read.
    pub carried: Registers,
    motions: BTreeMap<Symbol, Motion>,
    /// What is known to be at an address, where values are followed through memory.
    memory: Option<BTreeMap<Value, Value>>,
    /// The registers through which variables are reached, and the variables that were written.
    frame: Registers,
    variables: BTreeMap<Symbol, Value>,
}

impl Values {
    pub fn of(body: &[&Op]) -> Self {
        Self::with_frame(body, 0)
    }

    /// Follows the variables in the `frame` as if they were registers: code without optimisation
    /// has its counters there.
    pub fn with_frame(body: &[&Op], frame: Registers) -> Self {
        let mut values = Self { frame, ..Self::default() };
        let (last, written) = values.run(body);
        let mut ends = std::mem::take(&mut values.variables);
        ends.extend(each(written).map(|it| (Symbol::Initial(it), last[usize::from(it)].clone())));
        values.motions.extend(ends.keys().map(|symbol| (*symbol, Motion::Irregular)));
        // A counter's step is known only once it is known what stays the same.
        values.derive(body);
        let step = |(symbol, mut change): (Symbol, Value)| {
            change.add(&symbol.into(), -1);
            let motion = match values.motion(&change) {
                FIXED if change.terms.is_empty() => Motion::Step(change.constant),
                FIXED => Motion::UnknownStep,
                _ => Motion::Irregular,
            };
            (symbol, motion)
        };
        let steps = Vec::from_iter(ends.into_iter().map(step));
        values.motions.extend(steps);
        values.derive(body);
        values
    }

    /// The addresses of the first iteration, which comes after the instructions of `way_in`. They
    /// show where two registers point into one array.
    pub fn first_addresses(way_in: &[&Op], body: &[&Op]) -> Vec<Option<Value>> {
        let mut values = Self { memory: Some(BTreeMap::new()), ..Self::default() };
        values.run(&[way_in, body].concat());
        values.addresses.split_off(way_in.len())
    }

    /// Gives each register's value at the end, and those that were written.
    fn run(&mut self, body: &[&Op]) -> (Vec<Value>, Registers) {
        let mut now = Vec::from_iter((0..=LOADED).map(|it| Value::from(Symbol::Initial(it))));
        let mut written = 0;
        for (at, op) in body.iter().enumerate() {
            now[usize::from(LOADED)] = Symbol::Loaded(at).into();
            let address = op.access.as_ref().map(|access| evaluate(&access.address, &now));
            if let (Some(memory), Some(access), Some(address)) =
                (&mut self.memory, &op.access, &address)
            {
                let cell = memory.entry(address.clone()).or_insert(Symbol::Loaded(at).into());
                now[usize::from(LOADED)] = cell.clone();
                if access.stores {
                    *cell = stored(op, at, &now);
                }
            }
            if let Some(Access { address: Sum(terms, offset), stores, .. }) = &op.access
                && let [(base, 1)] = terms[..]
                && self.frame & bit(base) != 0
            {
                let variable = Symbol::Variable(base, *offset);
                now[usize::from(LOADED)] =
                    self.variables.get(&variable).cloned().unwrap_or(variable.into());
                if *stores {
                    self.variables.insert(variable, stored(op, at, &now));
                }
            }
            let of = |register: Register| &now[usize::from(register)];
            self.addresses.push(address);
            self.divisors.push(match op.slow {
                Some(Slow::Division(register)) => Some(of(register).clone()),
                _ => None,
            });
            let loaded = op.access.as_ref().filter(|access| access.loads).map(|_| LOADED);
            self.inputs.push(each(op.reads).chain(loaded).map(|it| of(it).clone()).collect());
            let bases = op.access.iter().flat_map(|access| &access.address.0);
            self.carried |= bases.fold(op.reads, |all, (it, _)| all | bit(*it)) & !written;
            let result = op.result.as_ref().map(|(register, sum)| (*register, evaluate(sum, &now)));
            each(op.writes).for_each(|it| now[usize::from(it)] = Symbol::Computed(at).into());
            result.into_iter().for_each(|(register, value)| now[usize::from(register)] = value);
            written |= op.writes;
        }
        self.carried &= written;
        (now, written)
    }

    fn derive(&mut self, body: &[&Op]) {
        let is_store = |at: &usize| body[*at].access.as_ref().is_some_and(|it| it.stores);
        let stores = Vec::from_iter((0..body.len()).filter(is_store));
        for (at, op) in body.iter().enumerate() {
            if let Some(address) = &self.addresses[at] {
                let is_stored = |it: &usize| self.addresses[*it].as_ref() == Some(address);
                let stays = self.motion(address) == FIXED && !stores.iter().any(is_stored);
                self.motions
                    .insert(Symbol::Loaded(at), if stays { FIXED } else { Motion::Irregular });
            }
            let inputs = self.inputs[at].iter().map(|input| self.motion(input));
            let motion = match Vec::from_iter(inputs.filter(|it| *it != FIXED))[..] {
                _ if op.flow == Flow::Call => Motion::Irregular,
                [] => FIXED,
                [one] if one != Motion::Irregular && op.work == Work::IntegerProduct => {
                    Motion::UnknownStep
                }
                _ => Motion::Irregular,
            };
            self.motions.insert(Symbol::Computed(at), motion);
        }
    }

    pub fn motion(&self, value: &Value) -> Motion {
        value.terms.iter().fold(FIXED, |sum, (symbol, factor)| {
            match (sum, self.motions.get(symbol).copied().unwrap_or(FIXED)) {
                (Motion::Step(sum), Motion::Step(step)) => {
                    Motion::Step(sum.wrapping_add(step.wrapping_mul(*factor)))
                }
                (Motion::Irregular, _) | (_, Motion::Irregular) => Motion::Irregular,
                _ => Motion::UnknownStep,
            }
        })
    }

    /// That of the address which the instruction at this position uses.
    pub fn stride(&self, at: usize) -> Option<Motion> {
        Some(self.motion(self.addresses[at].as_ref()?))
    }

    pub fn is_counter(&self, register: Register) -> bool {
        self.motion(&Symbol::Initial(register).into()) != Motion::Irregular
    }
}
