//! An event's encoding, written as perf writes it: `event=0xc7,umask=0x01`.

use crate::error::{Invalid, invalid};
use crate::model::number;
use crate::pmu::place;

/// Terms that are no field of a register.
const DIRECTIVES: [&str; 10] = [
    "generic", "alias", "pmu", "counter", "kernel", "share_of", "libpfm4", "unit", "scaled",
    "implicit",
];

#[derive(Clone, Debug, Default)]
pub struct Terms {
    pairs: Vec<(String, String)>,
    /// What follows a semicolon.
    pub caveat: Option<String>,
}

impl Terms {
    pub fn parse(text: &str) -> Self {
        let (terms, caveat) = text.split_once(';').map_or((text, None), |it| (it.0, Some(it.1)));
        let mut parsed = Self { pairs: Vec::new(), caveat: caveat.map(|it| it.trim().into()) };
        for term in terms.split(',').filter(|term| !term.trim().is_empty()) {
            let (name, value) = term.split_once('=').unwrap_or((term, "1"));
            parsed.set(name, value);
        }
        parsed
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs.iter().find(|it| it.0 == name).map(|it| &it.1[..])
    }

    pub fn set(&mut self, name: &str, value: &str) {
        let name = name.trim().to_ascii_lowercase();
        self.pairs.retain(|it| it.0 != name);
        self.pairs.push((name, value.trim().into()));
    }

    fn fields(&self) -> impl Iterator<Item = &(String, String)> {
        self.pairs.iter().filter(|it| !DIRECTIVES.contains(&&it.0[..]))
    }

    pub fn has_fields(&self) -> bool {
        self.fields().next().is_some()
    }

    /// Applies one of LIKWID's event options. Any other is taken for a field of the PMU.
    pub fn apply(&mut self, option: &str, is_core: bool) {
        let (name, value) = option.split_once('=').unwrap_or((option, "1"));
        let name = match (name, is_core) {
            ("U", _) => return,
            ("EDGEDETECT", _) => "edge",
            ("INVERT", _) => "inv",
            ("ANYTHREAD", _) => "any",
            ("THRESHOLD", true) => "cmask",
            ("THRESHOLD", false) => "thresh",
            (other, _) => other,
        };
        self.set(name, value);
    }

    /// Lays the fields over `config`, `config1` and `config2`. `format` gives a field's bits.
    pub fn encode(
        &self,
        configs: &mut [u64; 3],
        format: impl Fn(&str) -> Option<String>,
    ) -> Result<(), Invalid> {
        for (name, value) in self.fields() {
            let bits = match &name[..] {
                "config" | "config1" | "config2" => Some(format!("{name}:0-63")),
                // LIKWID's two halves of the offcore response register.
                "match0" => format("offcore_rsp").map(|_| "config1:0-15".into()),
                "match1" => format("offcore_rsp").map(|_| "config1:16-63".into()),
                _ => format(name),
            };
            let bits = bits.ok_or_else(|| {
                invalid!(
                    "its PMU has no option '{name}'; the usual ones are KERNEL, EDGEDETECT, \
                     INVERT and THRESHOLD=N"
                )
            })?;
            let (register, bits) = bits.split_once(':').unwrap_or_default();
            let at = ["config", "config1", "config2"].iter().position(|it| *it == register);
            let placed = at.zip(number(value).and_then(|value| place(value, bits)));
            let (at, (value, mask)) = placed.ok_or_else(|| {
                invalid!("{name} takes a number that fits bits {bits}, not '{value}'")
            })?;
            configs[at] = configs[at] & !mask | value;
        }
        Ok(())
    }
}
