//! What must hold of the kernel's and LIKWID's lists of CPUs, for any text at all.

use std::collections::BTreeSet;

use perfrig_machine::cpu_list::Domains;
use perfrig_machine::cpus;
use perfrig_machine::topology::Topology;

/// On two sockets of two cores with two threads, whole and in a cpuset.
pub fn expand_all(text: &str) {
    let literal = cpus::parse(text);
    if let Some(set) = &literal {
        assert_eq!(cpus::parse(&cpus::format(set)), literal, "a set changes when it is written");
    }
    let cpus: Vec<u32> = (0..8).collect();
    let sets = |size| cpus.chunks(size).map(<[u32]>::to_vec).collect();
    let (sockets, dies, cores) = (sets(4), sets(4), sets(2));
    let topology = Topology { cpus, sockets, dies, cores, ..Topology::default() };
    for allowed in [(0..8).collect(), BTreeSet::from([1, 2, 3, 6])] {
        let domains = Domains::new(&topology, &allowed);
        let Ok(list) = domains.expand(text) else { continue };
        let chosen: BTreeSet<u32> = list.iter().copied().collect();
        assert!(!chosen.is_empty() && chosen.is_subset(&allowed), "{list:?}");
        assert!(
            allowed.len() < 8 || literal.as_ref().is_none_or(|listed| *listed == chosen),
            "{list:?}"
        );
        if let Ok(twice) = domains.expand(&format!("{text}@{}", text.to_ascii_lowercase())) {
            assert_eq!(twice, list.repeat(2));
        }
    }
}
