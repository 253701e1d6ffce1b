//! What a symbol is called in the source.

use cpp_demangle::{DemangleOptions, Symbol};

use crate::function::{Function, Outlined};
use crate::sources::SourceLine;

const FORTRAN_EXTENSIONS: [&str; 9] = ["f", "for", "ftn", "fpp", "f77", "f90", "f95", "f03", "f08"];
/// What GCC and LLVM call their copies and pieces of a function.
const COPIES: &str = "constprop isra part cold clone lto_priv localalias local simdclone _loopfn \
    resolver ifunc default llvm __uniq __part eh specialized argprom argelim retelim memprof \
    internalized cfi cfi_jt extracted split resume destroy cleanup actor";
/// How the names of copies for one kind of processor begin, as with `target_clones`.
const TARGETS: &str = "arch_ cpu_ avx sse3 sse4 ssse3 sse2 fma bmi popcnt _M";

/// Whose symbols a file has.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    /// `main.(*Grid).step`, `main.init.0`: each dot is part of the name.
    Go,
    Other,
}

pub fn describe(symbol: &str, naming: Naming, place: SourceLine) -> Function {
    let outlined = match symbol {
        _ if symbol.contains("omp_task_entry") => Some(Outlined::Task),
        _ if symbol.contains("._omp_fn.") || symbol.contains(".omp_outlined") => {
            Some(Outlined::Any)
        }
        _ => None,
    };
    let is_whole = outlined.is_some() || (naming == Naming::Go && !symbol.starts_with("_Z"));
    let plain = if is_whole { symbol } else { original(symbol) };
    let name = demangle(plain, &place.file).filter(|_| !is_whole);
    Function {
        name: name.unwrap_or_else(|| plain.into()),
        mangled_name: plain.into(),
        address: None,
        file: place.file,
        line: place.line.filter(|line| *line > 0),
        outlined,
        is_part: symbol[plain.len()..].split('.').any(|word| word == "part"),
    }
}

/// The function from which a compiler has taken an OpenMP construct. Clang 14 does not tell.
pub fn outlined_from(function: &Function) -> Option<String> {
    let symbol = &function.mangled_name;
    let (stem, _) =
        symbol.split_once("._omp_fn.").or_else(|| symbol.split_once(".omp_outlined"))?;
    let place = SourceLine { file: function.file.clone(), line: None };
    (!stem.is_empty()).then(|| describe(stem, Naming::Other, place).name)
}

/// Without what a compiler adds to name a copy, as in `f.constprop.0`. Other dots belong to the
/// name, as in Rust, Zig, OCaml and gfortran's submodules.
fn original(symbol: &str) -> &str {
    let mut plain = symbol;
    while let Some((stem, word)) = plain.rsplit_once('.')
        && !stem.is_empty()
        && names_a_copy(word)
    {
        plain = stem;
    }
    match plain.split_once('.') {
        // C++ has no dots of its own, so this also covers words that are not listed.
        Some((stem, _)) if plain.starts_with("_Z") && !is_rust(plain) => stem,
        _ => plain,
    }
}

fn names_a_copy(word: &str) -> bool {
    // GCC also numbers inner procedures, and Intel's compilers add a capital or a second dot.
    word.bytes().all(|byte| byte.is_ascii_digit())
        || matches!(word.as_bytes(), [b'A'..=b'Z'])
        || COPIES.split(' ').any(|known| known == word)
        || TARGETS.split(' ').any(|prefix| word.starts_with(prefix))
}

/// The older of Rust's two schemes looks like C++'s, but ends in a hash.
fn is_rust(symbol: &str) -> bool {
    let last_part = symbol.strip_suffix('E').and_then(|rest| rest.rsplit_once("17h"));
    let is_hash =
        |hash: &str| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    symbol.starts_with("_R") || last_part.is_some_and(|(_, hash)| is_hash(hash))
}

/// That of a GPU's kernel, which always returns nothing.
pub fn kernel_name(symbol: &str) -> String {
    let name = demangle(symbol, "").unwrap_or_else(|| symbol.into());
    name.strip_prefix("void ").map(Into::into).unwrap_or(name)
}

fn demangle(symbol: &str, file: &str) -> Option<String> {
    if is_rust(symbol)
        && let Ok(name) = rustc_demangle::try_demangle(symbol)
    {
        // This form has no hashes.
        return Some(format!("{name:#}"));
    }
    if symbol.starts_with("_Z") {
        return Symbol::new(symbol).ok()?.demangle(&DemangleOptions::new()).ok();
    }
    if let Some((module, procedure)) =
        symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_"))
    {
        return Some(format!("{module}::{procedure}"));
    }
    let extension = file.rsplit_once('.')?.1.to_ascii_lowercase();
    let is_fortran = FORTRAN_EXTENSIONS.contains(&extension.as_str());
    symbol.strip_suffix('_').filter(|_| is_fortran && symbol != "MAIN__").map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEGACY: &str = "_ZN35_$LT$a..Slow$u20$as$u20$a..Step$GT$4step17h0123456789abcdefE";

    #[test]
    fn gos_names_stay_whole() {
        for symbol in
            ["main.(*Grid).step", "main.init.0", "main.part", "main.F", "main.main.func1.2"]
        {
            let function = describe(symbol, Naming::Go, SourceLine::default());
            assert_eq!(
                (&*function.name, &*function.mangled_name, function.is_part),
                (symbol, symbol, false)
            );
        }
    }

    #[test]
    fn symbols_get_the_names_that_people_wrote() {
        for (symbol, file, name, mangled) in [
            ("solve", "a.c", "solve", "solve"),
            ("solve_", "a.c", "solve_", "solve_"),
            ("solve_", "a.F90", "solve", "solve_"),
            ("MAIN__", "a.f", "MAIN__", "MAIN__"),
            ("__grid_MOD_relax", "", "grid::relax", "__grid_MOD_relax"),
            ("solve.constprop.0.isra.0", "a.c", "solve", "solve"),
            ("_ZN3sim4wrapEl.part.0", "a.cpp", "sim::wrap(long)", "_ZN3sim4wrapEl"),
            ("solve.cold", "", "solve", "solve"),
            ("solve.lto_priv.0.cold", "", "solve", "solve"),
            ("solve.__uniq.1234.llvm.5678", "", "solve", "solve"),
            ("solve.arch_x86_64_v3", "", "solve", "solve"),
            ("solve.sse4.2.1", "", "solve", "solve"),
            ("solve..0", "", "solve", "solve"),
            ("inner.3", "a.f90", "inner", "inner"),
            ("__grid.fine_MOD_relax.isra.0", "", "grid.fine::relax", "__grid.fine_MOD_relax"),
            ("master.0.solve_", "a.f", "master.0.solve", "master.0.solve_"),
            ("camlGrid.relax_271", "", "camlGrid.relax_271", "camlGrid.relax_271"),
            ("_ZN3sim4wrapEl.unheard_of.2", "", "sim::wrap(long)", "_ZN3sim4wrapEl"),
            (&format!("{LEGACY}.llvm.123"), "", "<a::Slow as a::Step>::step", LEGACY),
            ("_RNvCs1234_3sim4step.cold", "", "sim::step", "_RNvCs1234_3sim4step"),
            ("_Real", "", "_Real", "_Real"),
            ("_Zbroken", "a.cpp", "_Zbroken", "_Zbroken"),
            ("sweep._omp_fn.0", "a.c", "sweep._omp_fn.0", "sweep._omp_fn.0"),
        ] {
            let function =
                describe(symbol, Naming::Other, SourceLine { file: file.into(), line: None });
            assert_eq!((function.name.as_str(), function.mangled_name.as_str()), (name, mangled));
        }
    }
}
