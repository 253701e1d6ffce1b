//! Tells which symbols stand for one function.

use crate::Region;

const FORTRAN_PROGRAM: &str = "MAIN__";
/// In a constructor's or destructor's symbol: that of a whole object, and that of a base class.
const TWINS: [(&str, &str); 4] = [("C1E", "C2E"), ("C1I", "C2I"), ("C1B", "C2B"), ("D1E", "D2E")];

/// A constructor or destructor has two symbols at one address. perfrig shows the first, and this is
/// the one that Score-P shows.
pub(crate) fn twin(symbol: &str) -> Option<String> {
    let (whole, base) =
        TWINS.iter().find(|(whole, _)| symbol.starts_with("_ZN") && symbol.contains(whole))?;
    Some(symbol.replace(whole, base))
}

impl Region {
    /// The same for a region in perfrig's profile and in Score-P's, however each spells its name.
    pub fn identity(&self) -> String {
        let ending = self.file.rsplit_once('.').map(|(_, ending)| ending.to_ascii_lowercase());
        match (self.paradigm.as_str(), self.mangled_name.as_str()) {
            // Score-P says where, and GCC's hooks do not tell which kind.
            ("openmp", _) if self.role.contains("barrier") && self.name.contains("barrier") => {
                "!$omp barrier".into()
            }
            ("measurement", _) | (_, "") => self.name.clone(),
            // Score-P leaves out the `main` that only calls it, or into which it is inlined.
            (_, "main") if ending.is_some_and(|ending| ending.starts_with('f')) => {
                FORTRAN_PROGRAM.into()
            }
            (_, symbol) => twin(symbol).unwrap_or(symbol.into()),
        }
    }
}
