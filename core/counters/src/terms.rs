//! An event's encoding, written as perf writes it: `event=0xc7,umask=0x01`.

use crate::error::{Invalid, invalid};
use crate::model::number;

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
        let (terms, caveat) =
            text.split_once(';').map_or((text, None), |(terms, rest)| (terms, Some(rest)));
        let mut parsed = Self { pairs: Vec::new(), caveat: caveat.map(|text| text.trim().into()) };
        for term in terms.split(',').filter(|term| !term.trim().is_empty()) {
            let (name, value) = term.split_once('=').unwrap_or((term, "1"));
            parsed.set(name, value);
        }
        parsed
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs.iter().find(|(known, _)| known == name).map(|(_, value)| &value[..])
    }

    pub fn set(&mut self, name: &str, value: &str) {
        let name = name.trim().to_ascii_lowercase();
        self.pairs.retain(|(known, _)| *known != name);
        self.pairs.push((name, value.trim().into()));
    }

    fn fields(&self) -> impl Iterator<Item = &(String, String)> {
        self.pairs.iter().filter(|(name, _)| !DIRECTIVES.contains(&name.as_str()))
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
            let at = ["config", "config1", "config2"].iter().position(|known| *known == register);
            let placed = at.zip(number(value).and_then(|value| place(value, bits)));
            let (at, (value, mask)) = placed.ok_or_else(|| {
                invalid!("{name} takes a number that fits bits {bits}, not '{value}'")
            })?;
            configs[at] = configs[at] & !mask | value;
        }
        Ok(())
    }
}

/// Spreads `value` over bits such as `0-7,32-35`, and gives their mask too.
fn place(value: u64, bits: &str) -> Option<(u64, u64)> {
    let (mut rest, mut config, mut mask) = (value, 0, 0);
    for bit in perfrig_machine::cpus::parse(bits)? {
        config |= (rest & 1).checked_shl(bit)?;
        mask |= 1 << bit;
        rest >>= 1;
    }
    (rest == 0).then_some((config, mask))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_bit_is_lost(value in 0..4096u64, format in "([0-9]{1,2}(-[0-9]{1,2})?,?){0,3}") {
            if let Some((config, _)) = place(value, &format) {
                prop_assert_eq!(config.count_ones(), value.count_ones());
            }
        }
    }
}
