//! LIKWID's expressions for lists of CPUs: `0,2-3`, `S1:0-3`, `E:N:4:1:2`, `M:scatter`.

use std::collections::BTreeSet;

use crate::cpus;
use crate::topology::Topology;

/// As many as Linux supports.
const MOST: usize = 8192;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("'{0}' is not a CPU list; write one like 0,2-3, S0:0-3, E:N:4:1:2 or S:scatter")]
    Syntax(String),
    #[error("there is no domain {name} with a CPU that you may use; the domains are {known}")]
    Domain { name: String, known: String },
    #[error("domain {name} has {size} CPUs that you may use, so there is no index {index}")]
    Index { name: String, size: usize, index: usize },
    #[error("CPU {cpu} does not exist or is not yours; choose among {usable}")]
    Unusable { cpu: usize, usable: String },
    #[error("the list has more than {MOST} entries")]
    Long,
}

/// The part of a machine that a user may use.
pub struct Domains<'a> {
    topology: &'a Topology,
    usable: BTreeSet<u32>,
    /// By name, with the threads of each core next to each other.
    all: Vec<(String, Vec<u32>)>,
}

impl<'a> Domains<'a> {
    pub fn new(topology: &'a Topology, allowed: &BTreeSet<u32>) -> Self {
        let usable: BTreeSet<u32> =
            topology.cpus.iter().copied().filter(|cpu| allowed.contains(cpu)).collect();
        let own = |set: &[u32]| -> Vec<u32> {
            topology.by_core(set).into_iter().filter(|cpu| usable.contains(cpu)).collect()
        };
        let mut all = vec![("N".to_owned(), own(&topology.cpus))];
        for (kind, sets) in [
            ('S', &topology.sockets),
            ('D', &topology.dies),
            ('C', &topology.last_level_caches()),
            ('M', &topology.memory_domains()),
        ] {
            all.extend(sets.iter().enumerate().map(|(at, set)| (format!("{kind}{at}"), own(set))));
        }
        all.retain(|(_, cpus)| !cpus.is_empty());
        Self { topology, usable, all }
    }

    pub fn all(&self) -> &[(String, Vec<u32>)] {
        &self.all
    }

    /// The CPUs that an expression names, in its order.
    pub fn expand(&self, expression: &str) -> Result<Vec<u32>, Error> {
        let mut cpus = Vec::new();
        for part in expression.split('@') {
            cpus.extend(self.expand_part(part.trim())?);
            if cpus.len() > MOST {
                return Err(Error::Long);
            }
        }
        Ok(cpus)
    }

    fn expand_part(&self, part: &str) -> Result<Vec<u32>, Error> {
        let syntax = || Error::Syntax(part.into());
        let upper = part.to_ascii_uppercase();
        let positive =
            |text: &str| text.parse().ok().filter(|number| *number > 0).ok_or_else(syntax);
        match upper.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            [name] if name.starts_with(char::is_alphabetic) => Ok(self.domain(name)?.to_vec()),
            [list] => self.plain(&numbers(list).ok_or_else(syntax)?),
            [kind, "SCATTER"] => self.scatter(kind),
            ["E", name, count] => self.chunks(name, positive(count)?, 1, 1),
            ["E", name, count, chunk, stride] => {
                self.chunks(name, positive(count)?, positive(chunk)?, positive(stride)?)
            }
            ["L", list] => self.indexed("N", &numbers(list).ok_or_else(syntax)?),
            ["L", name, list] | [name, list] => {
                self.indexed(name, &numbers(list).ok_or_else(syntax)?)
            }
            _ => Err(syntax()),
        }
    }

    fn unknown(&self, name: &str) -> Error {
        let known: Vec<&str> = self.all.iter().map(|(name, _)| name.as_str()).collect();
        Error::Domain { name: name.into(), known: known.join(", ") }
    }

    fn domain(&self, name: &str) -> Result<&[u32], Error> {
        let found = self.all.iter().find(|(known, _)| *known == name);
        found.map(|(_, cpus)| &cpus[..]).ok_or_else(|| self.unknown(name))
    }

    /// In a cpuset they are indices, so that one job script fits every allocation.
    fn plain(&self, numbers: &[usize]) -> Result<Vec<u32>, Error> {
        let is_restricted = self.usable.len() < self.topology.cpus.len();
        if is_restricted && numbers.iter().all(|number| *number < self.usable.len()) {
            return self.indexed("N", numbers);
        }
        let usable = |&cpu: &usize| match self.usable.contains(&(cpu as u32)) {
            true => Ok(cpu as u32),
            false => Err(Error::Unusable { cpu, usable: cpus::format(&self.usable) }),
        };
        numbers.iter().map(usable).collect()
    }

    /// One thread of each core first.
    fn cores_first(&self, cpus: &[u32]) -> Vec<u32> {
        let own = |core: &Vec<u32>| core.iter().copied().filter(|cpu| cpus.contains(cpu)).collect();
        interleave(&self.topology.cores.iter().map(own).collect::<Vec<_>>())
    }

    fn indexed(&self, name: &str, indices: &[usize]) -> Result<Vec<u32>, Error> {
        let cpus = self.cores_first(self.domain(name)?);
        let beyond = |index| Error::Index { name: name.into(), size: cpus.len(), index };
        indices.iter().map(|&index| cpus.get(index).copied().ok_or_else(|| beyond(index))).collect()
    }

    fn scatter(&self, kind: &str) -> Result<Vec<u32>, Error> {
        let is_of_kind =
            |name: &str| name == kind || name.trim_end_matches(char::is_numeric) == kind;
        let domains = self.all.iter().filter(|(name, _)| is_of_kind(name));
        let cpus = interleave(&domains.map(|(_, cpus)| self.cores_first(cpus)).collect::<Vec<_>>());
        if cpus.is_empty() { Err(self.unknown(kind)) } else { Ok(cpus) }
    }

    /// Takes `chunk` CPUs at every `stride`, and goes round again if the domain ends first.
    fn chunks(
        &self,
        name: &str,
        count: usize,
        chunk: usize,
        stride: usize,
    ) -> Result<Vec<u32>, Error> {
        let cpus = self.domain(name)?;
        let starts = (0..cpus.len()).step_by(stride).cycle();
        let picked = starts.flat_map(|start| cpus[start..].iter().take(chunk));
        Ok(picked.take(count.min(cpus.len())).copied().collect())
    }
}

fn interleave(lists: &[Vec<u32>]) -> Vec<u32> {
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
    (0..longest).flat_map(|at| lists.iter().filter_map(move |list| list.get(at))).copied().collect()
}

/// Ranges may fall, and the order is kept.
fn numbers(list: &str) -> Option<Vec<usize>> {
    let mut numbers = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let number = |text: &str| text.trim().parse::<u16>().ok().map(usize::from);
        match (number(first)?, number(last)?) {
            (first, last) if first <= last => numbers.extend(first..=last),
            (first, last) => numbers.extend((last..=first).rev()),
        }
        if numbers.len() > MOST {
            return None;
        }
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn expand(allowed: &str, expression: &str) -> Result<Vec<u32>, Error> {
        let cpus: Vec<u32> = (0..8).collect();
        let sets = |size| cpus.chunks(size).map(<[u32]>::to_vec).collect();
        let (sockets, dies, cores) = (sets(4), sets(4), sets(2));
        let topology = Topology { cpus, sockets, dies, cores, ..Topology::default() };
        Domains::new(&topology, &cpus::parse(allowed).unwrap()).expand(expression)
    }

    #[test]
    fn lists_are_what_likwid_gave_for_two_sockets_of_two_cores() {
        for (expression, cpus) in [
            ("0,2-3", &[0, 2, 3][..]),
            ("3-1", &[3, 2, 1]),
            ("N:0-3", &[0, 2, 4, 6]),
            ("L:N:0-3", &[0, 2, 4, 6]),
            ("s1:0-1", &[4, 6]),
            ("S1", &[4, 5, 6, 7]),
            ("S0:0@S1:0", &[0, 4]),
            ("E:N:4", &[0, 1, 2, 3]),
            ("E:N:12", &[0, 1, 2, 3, 4, 5, 6, 7]),
            ("E:N:4:1:2", &[0, 2, 4, 6]),
            ("E:N:4:2:4", &[0, 1, 4, 5]),
            ("S:scatter", &[0, 4, 2, 6, 1, 5, 3, 7]),
        ] {
            assert_eq!(expand("0-7", expression).as_deref(), Ok(cpus), "{expression}");
        }
        for bad in ["9", "", "S2:0", "S0:4", "E:N:0", "E:N:2:1", "0,", "X:scatter"] {
            assert!(expand("0-7", bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_cpuset_is_indexed_and_never_wrapped_around() {
        assert_eq!(expand("2-5", "0,1"), Ok(vec![2, 4]));
        assert_eq!(expand("2-5", "4,5"), Ok(vec![4, 5]));
        assert_eq!(expand("2-5", "S1"), Ok(vec![4, 5]));
        assert_eq!(expand("2-5", "6"), Err(Error::Unusable { cpu: 6, usable: "2-5".into() }));
    }

    proptest! {
        #[test]
        fn only_usable_cpus_come_out(text in "((E:|L:)?[NSDCMé][01]?:)?([0-9]{1,2}[-,:@]?|scatter){0,4}") {
            if let Ok(cpus) = expand("1-6", &text) {
                prop_assert!(!cpus.is_empty() && cpus.iter().all(|cpu| (1..=6).contains(cpu)));
            }
        }
    }
}
