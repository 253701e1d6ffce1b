//! From a runtime's name for a piece of code to the function that people wrote.

use crate::function::Function;
use crate::names::{self, Naming};

/// V8's words for a function of a script. They differ between versions.
const SCRIPT_KINDS: [&str; 6] =
    ["JS", "LazyCompile", "Function", "Script", "Eval", "InterpretedFunction"];
const V8_KINDS: [&str; 4] = ["Builtin:", "BytecodeHandler:", "Stub:", "Handler:"];
const JAVA_PACKAGES: [&str; 4] = ["java.", "javax.", "jdk.", "sun."];
const JVM_CODE: [&str; 4] = ["Interpreter", "StubRoutines", "I2C/C2I adapters", "vtable chunks"];
/// What Numba calls the body of a loop over `prange`. An address follows.
pub(super) const PARALLEL_LOOP: &str = "<dynamic>.__numba_parfor_gufunc_";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Body,
    /// It converts the arguments and calls the body, unless that is inlined into it.
    Wrapper,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Described {
    pub function: Function,
    pub part: Part,
    /// Whether it came with the runtime.
    pub is_runtimes: bool,
}

fn body(name: &str) -> Described {
    // Several compilations of one function count as one, so their own names are not kept.
    let function = Function { name: name.into(), mangled_name: name.into(), ..Function::default() };
    Described { function, part: Part::Body, is_runtimes: false }
}

/// `py::NAME:FILE`
fn python(text: &str) -> Option<Described> {
    let (name, file) = text.strip_prefix("py::")?.split_once(':')?;
    let mut described = body(name);
    described.function.file = file.into();
    Some(described)
}

/// `JS:*NAME FILE:LINE:COLUMN`, where the sign tells the compiler.
fn javascript(text: &str) -> Option<Described> {
    fn without_number(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(rest, digits)| Some((rest, digits.parse().ok()?)))
    }
    let (_, rest) = text.split_once(':').filter(|(kind, _)| SCRIPT_KINDS.contains(kind))?;
    let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'']);
    let Some((rest, last)) = without_number(rest) else {
        return Some(body(rest.trim())).filter(|it| !it.function.name.is_empty());
    };
    let (rest, line) = without_number(rest).unwrap_or((rest, last));
    // Both the name and the file may have spaces.
    let space = [" /", " file://"].iter().filter_map(|start| rest.find(start)).min();
    let (name, file) = rest.split_at(space.or_else(|| rest.rfind(' '))?);
    let file = file[1..].strip_prefix("file://").unwrap_or(&file[1..]);
    let mut described = body(if name.is_empty() { "(anonymous)" } else { name });
    (described.function.file, described.function.line) = (file.into(), Some(line));
    described.function.line.take_if(|_| file.is_empty());
    described.is_runtimes = file.starts_with("node:");
    Some(described)
}

/// `julia_NAME_NUMBER`
fn julia(text: &str) -> Option<Described> {
    let (kind, rest) = text.split_once('_')?;
    let (name, _) = rest.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok())?;
    match kind {
        _ if name.is_empty() => None,
        "julia" | "japi1" | "japi3" => Some(body(name)),
        "jfptr" => Some(Described { part: Part::Wrapper, ..body(name) }),
        _ => None,
    }
}

/// `TYPE CLASS.METHOD(TYPES)`
fn java(text: &str) -> Option<Described> {
    let (_, method) = text.split_once(' ').filter(|(result, _)| !result.contains(['(', ':']))?;
    let (name, _) = method.strip_suffix(')')?.split_once('(')?;
    let is_runtimes = JAVA_PACKAGES.iter().any(|package| name.starts_with(package));
    (name.contains('.') && !name.contains(' ')).then(|| Described { is_runtimes, ..body(method) })
}

/// Numba writes other bytes than letters and digits as `_3c`. `_` itself stays, so only what cannot
/// be part of a name that people write is changed back: `<locals>` and the like.
fn unescape(word: &str) -> String {
    match word.strip_prefix("_3c").and_then(|rest| rest.strip_suffix("_3e")) {
        Some(inner) => format!("<{inner}>"),
        None => word.into(),
    }
}

/// As in C++, with a tag `v` and a number: `_ZN8__main__4spinB2v2...`
fn numba(text: &str) -> Option<Described> {
    fn word<'a>(rest: &mut &'a str) -> Option<&'a str> {
        let (digits, after) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
        let (word, after) = after.split_at_checked(digits.parse().ok()?)?;
        *rest = after;
        Some(word)
    }
    let (wrapper, mut rest) = text.split_once("_ZN")?;
    let words = Vec::from_iter(std::iter::from_fn(|| word(&mut rest)).map(unescape));
    word(&mut rest.strip_prefix('B')?)?.strip_prefix('v')?.parse::<u64>().ok()?;
    let path = words.join(".");
    let inner = path.strip_prefix("cpython.");
    let part = if inner.is_some() || !wrapper.is_empty() { Part::Wrapper } else { Part::Body };
    let name = inner.unwrap_or(&path);
    let name = name.strip_prefix("__main__.").or(name.strip_prefix("__mp_main__.")).unwrap_or(name);
    (!name.is_empty()).then(|| Described {
        part,
        is_runtimes: name.starts_with("numba."),
        ..body(name)
    })
}

/// A name that is of no known form stays as it is.
pub fn describe(text: &str) -> Described {
    let known = [python, javascript, julia, java, numba].iter().find_map(|form| form(text));
    known.unwrap_or_else(|| {
        let mut starts = V8_KINDS.iter().chain(&JVM_CODE).chain(&["NRT_"]);
        let is_runtimes = starts.any(|start| text.starts_with(start));
        let function = match text.starts_with("_Z") || text.starts_with("_R") {
            true => names::describe(text, Naming::Other, Default::default()),
            false => body(text).function,
        };
        Described { function, part: Part::Body, is_runtimes }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_are_those_in_the_source() {
        for (text, expected) in [
            ("py::main.<locals>.<genexpr>:/a b/c:d.py", "main.<locals>.<genexpr>|/a b/c:d.py"),
            ("JS:*spin /a b/work.js:1:14", "spin|/a b/work.js|1"),
            ("LazyCompile:~get size file:///w.mjs:7", "get size|/w.mjs|7"),
            ("JS:^ node:internal/url:474:27", "(anonymous)|node:internal/url|474|runtime"),
            ("JS:*evaluated :3:1", "evaluated"),
            ("Builtin:ArrayMap", "Builtin:ArrayMap|runtime"),
            ("RegExp:a b.c(d)", "RegExp:a b.c(d)"),
            ("julia_step_all!_31", "step_all!"),
            ("jfptr_spin_32", "spin|wrapper"),
            ("julia_set", "julia_set"),
            ("double Work.spin(int, long[])", "Work.spin(int, long[])"),
            ("int java.lang.String.hashCode()", "java.lang.String.hashCode()|runtime"),
            ("StubRoutines (1)", "StubRoutines (1)|runtime"),
            ("_ZN8__main__1A6par_3dB2v3B4c8tJEx", "A.par_3d"),
            ("_ZN7cpython3sim4stepB3v12B4c8tJEx", "sim.step|wrapper"),
            ("__ufunc__._ZN8__main__3vecB2v1B4c8tJEd", "vec|wrapper"),
            ("_ZN5numba4sort12_3clocals_3e4implB2v6Ex", "numba.sort.<locals>.impl|runtime"),
            ("_ZN3sim4wrapEl", "sim::wrap(long)"),
            ("stub.1", "stub.1"),
        ] {
            let Described { function, part, is_runtimes } = describe(text);
            let parts = [
                Some(function.name),
                Some(function.file).filter(|file| !file.is_empty()),
                function.line.map(|line| line.to_string()),
                (part == Part::Wrapper).then(|| "wrapper".into()),
                is_runtimes.then(|| "runtime".into()),
            ];
            assert_eq!(Vec::from_iter(parts.into_iter().flatten()).join("|"), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_gives_a_name(text in "(JS:|julia_|_ZN|a )(B2v1|file://|[ :/_.()*é1-3a]){0,12}") {
            prop_assert!(!describe(&text).function.name.is_empty());
        }
    }
}
