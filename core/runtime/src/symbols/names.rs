//! What a symbol is called in the source.

use cpp_demangle::{DemangleOptions, Symbol};

use super::Function;
use super::sources::Place;

const FORTRAN_EXTENSIONS: [&str; 9] = ["f", "for", "ftn", "fpp", "f77", "f90", "f95", "f03", "f08"];

/// A function that a compiler has made of an OpenMP construct's body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlined {
    Task,
    /// GCC's names do not say which construct it is.
    Any,
}

pub fn describe(symbol: &str, place: Place) -> Function {
    let outlined = match symbol {
        _ if symbol.contains("omp_task_entry") => Some(Outlined::Task),
        _ if symbol.contains("._omp_fn.") || symbol.contains(".omp_outlined") => {
            Some(Outlined::Any)
        }
        _ => None,
    };
    // What follows a dot names a copy: `f.constprop.0`. GCC numbers Fortran's inner procedures so too.
    let (plain, suffix) =
        symbol.split_once('.').filter(|it| !it.0.is_empty()).unwrap_or((symbol, ""));
    let name = match outlined {
        Some(_) => symbol.into(),
        None => demangle(plain, &place.file).unwrap_or_else(|| plain.into()),
    };
    Function {
        name,
        mangled_name: if outlined.is_some() { symbol } else { plain }.into(),
        file: place.file,
        line: place.line.filter(|line| *line > 0),
        outlined,
        is_part: suffix.split('.').any(|word| word == "part"),
    }
}

fn demangle(symbol: &str, file: &str) -> Option<String> {
    if symbol.starts_with("_Z") {
        return Symbol::new(symbol).ok()?.demangle(&DemangleOptions::new()).ok();
    }
    if let Some((module, procedure)) =
        symbol.strip_prefix("__").and_then(|it| it.split_once("_MOD_"))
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
            ("_Zbroken", "a.cpp", "_Zbroken", "_Zbroken"),
            ("sweep._omp_fn.0", "a.c", "sweep._omp_fn.0", "sweep._omp_fn.0"),
        ] {
            let function = describe(symbol, Place { file: file.into(), line: None });
            assert_eq!((function.name.as_str(), function.mangled_name.as_str()), (name, mangled));
        }
    }
}
