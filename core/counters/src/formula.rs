//! The arithmetic of metrics.

use crate::error::{Invalid, invalid};

const MAX_DEPTH: usize = 64;

type Function = fn(&mut [f64]) -> f64;

/// Each with the number of its arguments, if that is fixed.
const FUNCTIONS: [(&str, Option<usize>, Function); 16] = [
    ("MIN", None, |all| all.iter().copied().fold(f64::INFINITY, f64::min)),
    ("MAX", None, |all| all.iter().copied().fold(f64::NEG_INFINITY, f64::max)),
    ("SUM", None, |all| all.iter().sum()),
    ("AVG", None, mean),
    ("MEAN", None, mean),
    ("MEDIAN", None, median),
    ("ABS", Some(1), |x| x[0].abs()),
    ("FLOOR", Some(1), |x| x[0].floor()),
    ("CEIL", Some(1), |x| x[0].ceil()),
    ("SQRT", Some(1), |x| x[0].sqrt()),
    ("EXP", Some(1), |x| x[0].exp()),
    ("LOG", Some(1), |x| x[0].ln()),
    ("SIN", Some(1), |x| x[0].sin()),
    ("COS", Some(1), |x| x[0].cos()),
    ("TAN", Some(1), |x| x[0].tan()),
    ("POW", Some(2), power),
];

fn mean(all: &mut [f64]) -> f64 {
    all.iter().sum::<f64>() / all.len() as f64
}

fn median(all: &mut [f64]) -> f64 {
    all.sort_by(f64::total_cmp);
    (all[(all.len() - 1) / 2] + all[all.len() / 2]) / 2.0
}

fn power(both: &mut [f64]) -> f64 {
    both[0].powf(both[1])
}

#[derive(Clone, Debug)]
enum Step {
    Number(f64),
    Name(String),
    Apply(usize, Function),
}

/// Its steps are in postfix order.
#[derive(Clone, Debug)]
pub struct Formula(Vec<Step>);

impl Formula {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let mut parser = Parser { rest: &text.to_ascii_uppercase(), steps: Vec::new() };
        let parsed = parser.sum(0).and_then(|()| match parser.rest.trim() {
            "" => Ok(()),
            rest => Err(invalid!("an operator is missing before '{rest}'")),
        });
        let shown: String = text.chars().take(200).collect();
        // A word processor's dash or cross looks like the operator.
        let parsed = parsed.map_err(|why| match text.chars().find(|sign| !sign.is_ascii()) {
            Some(odd) => invalid!("replace '{odd}' (U+{:04X}) by plain ASCII", odd as u32),
            None => why,
        });
        parsed.map_err(|why| why.within(format_args!("formula '{shown}'")))?;
        Ok(Self(parser.steps))
    }

    /// The counters and variables that it reads, in upper case.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            Step::Name(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// `Ok(None)` if any step is undefined, as a division by zero is.
    pub fn evaluate<E>(&self, value: impl Fn(&str) -> Result<f64, E>) -> Result<Option<f64>, E> {
        let (mut stack, mut defined) = (Vec::new(), true);
        for step in &self.0 {
            let result = match step {
                Step::Number(number) => *number,
                Step::Name(name) => value(name)?,
                Step::Apply(count, function) => function(&mut stack.split_off(stack.len() - count)),
            };
            defined &= result.is_finite();
            stack.push(result);
        }
        Ok(stack.pop().filter(|_| defined))
    }
}

struct Parser<'a> {
    rest: &'a str,
    steps: Vec<Step>,
}

impl<'a> Parser<'a> {
    fn take(&mut self, symbols: &str) -> Option<char> {
        let next = self.rest.trim_start().chars().next().filter(|sign| symbols.contains(*sign))?;
        self.rest = &self.rest.trim_start()[1..];
        Some(next)
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|sign| !belongs(sign)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn sum(&mut self, depth: usize) -> Result<(), Invalid> {
        self.product(depth)?;
        while let Some(sign) = self.take("+-") {
            self.product(depth)?;
            let apply: Function = if sign == '+' { |x| x[0] + x[1] } else { |x| x[0] - x[1] };
            self.steps.push(Step::Apply(2, apply));
        }
        Ok(())
    }

    fn product(&mut self, depth: usize) -> Result<(), Invalid> {
        self.factor(depth)?;
        while let Some(sign) = self.take("*/") {
            self.factor(depth)?;
            let apply: Function = if sign == '*' { |x| x[0] * x[1] } else { |x| x[0] / x[1] };
            self.steps.push(Step::Apply(2, apply));
        }
        Ok(())
    }

    fn factor(&mut self, depth: usize) -> Result<(), Invalid> {
        if depth > MAX_DEPTH {
            return Err(invalid!("it is nested more than {MAX_DEPTH} deep"));
        }
        if let Some(sign) = self.take("+-") {
            self.factor(depth + 1)?;
            self.steps.extend((sign == '-').then_some(Step::Apply(1, |x| -x[0])));
            return Ok(());
        }
        self.operand(depth)?;
        if self.take("^").is_some() {
            self.factor(depth + 1)?;
            self.steps.push(Step::Apply(2, power));
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), Invalid> {
        self.take(")").map(drop).ok_or_else(|| invalid!("a ')' is missing"))
    }

    fn operand(&mut self, depth: usize) -> Result<(), Invalid> {
        if self.take("(").is_some() {
            return self.sum(depth + 1).and_then(|()| self.close());
        }
        self.rest = self.rest.trim_start();
        if self.rest.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return self.number();
        }
        let word =
            self.take_while(|letter| letter.is_ascii_alphanumeric() || "_:=".contains(letter));
        // LIKWID's formulas repeat a counter's options.
        let name = word.split(':').next().unwrap_or_default();
        if name.is_empty() {
            return Err(invalid!("a number, a counter or '(' is missing"));
        }
        if self.take("(").is_none() {
            self.steps.push(Step::Name(name.into()));
            return Ok(());
        }
        let (_, arguments, function) =
            FUNCTIONS.iter().find(|(known, ..)| *known == name).ok_or_else(|| {
                let known = FUNCTIONS.map(|(known, ..)| known).join(", ").to_lowercase();
                invalid!("there is no function {name}; the functions are {known}")
            })?;
        let mut count = 0;
        while count == 0 || self.take(",").is_some() {
            self.sum(depth + 1)?;
            count += 1;
        }
        if let Some(wanted) = arguments.filter(|wanted| *wanted != count) {
            return Err(invalid!("{name} takes {wanted} argument(s)"));
        }
        self.steps.push(Step::Apply(count, *function));
        self.close()
    }

    fn number(&mut self) -> Result<(), Invalid> {
        let start = self.rest;
        self.take_while(|digit| digit.is_ascii_digit() || digit == '.');
        if self.take("E").is_some() {
            self.take("+-");
            self.take_while(|digit| digit.is_ascii_digit());
        }
        let text = &start[..start.len() - self.rest.len()];
        self.steps.push(Step::Number(text.parse().map_err(|_| invalid!("'{text}' is no number"))?));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value(text: &str) -> Result<Option<f64>, Invalid> {
        Formula::parse(text)?.evaluate(|name| Ok(if name == "PMC0" { 8.0 } else { 0.0 }))
    }

    #[test]
    fn arithmetic_has_its_usual_meaning() {
        for (text, expected) in [
            ("1.E-06*(pmc0+2)*1e6", 10.0),
            ("PMC0:THRESHOLD=0x2/2/2-1-1", 0.0),
            ("-2^2+max(1,PMC0,3)", 4.0),
            ("median(9,1,2,4)*sqrt(4)", 6.0),
        ] {
            assert!((value(text).unwrap().unwrap() - expected).abs() < 1e-12, "{text}");
        }
        assert_eq!(value("1/(PMC0/PMC1)"), Ok(None));
        assert!(value("1e\u{2013}6").unwrap_err().0.contains("U+2013"));
        for bad in ["", "1+", "(1", "1)", "1.2.3", "f(1)", "abs(1,2)", "2PMC0", &"(".repeat(9999)] {
            assert!(value(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #[test]
        fn a_result_is_finite(text in r"(PMC[01]|min\(|[0-9.e()*/+^,é -]){0,8}") {
            prop_assert!(value(&text).ok().flatten().is_none_or(f64::is_finite));
        }

        #[test]
        fn precedence_is_rusts(a in -99..99i32, b in -99..99i32, c in 1..99i32) {
            let [x, y, z] = [a, b, c].map(f64::from);
            prop_assert_eq!(value(&format!("{a}-{b}*{a}/{c}+{b}")), Ok(Some(x - y * x / z + y)));
        }
    }
}
