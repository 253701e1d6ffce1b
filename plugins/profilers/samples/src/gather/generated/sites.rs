//! A frame in generated code is known by its address, since its name may be written much later.
//! A site is such an address for as long as it holds the same function.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use perfrig_symbols::Lines;
use perfrig_symbols::generated::{Code, Described, Listed};
use perfrig_symbols::unwind::Layout;

use super::runtime::Host;

const MOST_SITES: usize = 200_000;
/// For the functions that sites refer to, and again for all that living processes list.
pub const MOST_BYTES: usize = 64 << 20;
/// A runtime may note a function only after it has begun to run.
const LAG: u64 = 100_000_000;

pub const REUSED: &str = "it is not known when some addresses were reused";
pub const TOO_MANY: &str = "there were more names than perfrig keeps";

#[derive(Clone, Default)]
pub enum Name {
    #[default]
    Unknown,
    /// With the offset in that function.
    Listed(Arc<Code>, u64),
    Described(Box<(Described, Lines)>),
}

#[derive(Clone, Default)]
pub struct Site {
    pub name: Name,
    pub module: u32,
    pub host: Option<Arc<Host>>,
}

/// Those of all processes.
#[derive(Default)]
pub struct Sites {
    pub list: Vec<Site>,
    pub refusals: BTreeSet<&'static str>,
    /// For each module and kind of runtime, the one that will never have a name.
    nameless: Vec<u32>,
    bytes: usize,
}

/// What a walk needs to know of an address.
#[derive(Clone, Copy)]
pub struct Place {
    pub site: u32,
    pub is_python_stub: bool,
    pub layout: Option<Layout>,
}

struct Open {
    place: Place,
    /// The times of its samples.
    first: u64,
    last: u64,
    /// Whether its name is known to have held at those times.
    is_sure: bool,
    /// The bytes at its address, if it began without a name.
    bytes: Option<[u8; 8]>,
}

/// The sites of one process that its next samples go to, by address.
#[derive(Default)]
pub struct OpenSites(BTreeMap<u64, Open>);

impl Sites {
    fn add(&mut self, site: Site) -> u32 {
        self.list.push(site);
        self.list.len() as u32 - 1
    }

    pub fn nameless(&mut self, like: Site) -> u32 {
        let key = |site: &Site| (site.module, site.host.as_ref().map(|host| host.runtime));
        let known = self.nameless.iter().find(|it| key(&self.list[**it as usize]) == key(&like));
        known.copied().unwrap_or_else(|| {
            let number = self.add(Site { name: Name::Unknown, ..like });
            self.nameless.push(number);
            number
        })
    }

    /// `None` if there is no room.
    pub fn begin(&mut self, site: &Site) -> Option<u32> {
        if self.list.len() >= MOST_SITES {
            self.refusals.insert(TOO_MANY);
            return None;
        }
        Some(self.add(site.clone()))
    }

    pub fn name(&mut self, listed: &Listed, address: u64) -> Name {
        let is_counted = Arc::strong_count(&listed.code) > 1;
        if !is_counted && self.bytes > MOST_BYTES {
            self.refusals.insert(TOO_MANY);
            return Name::Unknown;
        }
        self.bytes += if is_counted { 0 } else { listed.code.bytes() };
        Name::Listed(listed.code.clone(), address - listed.start)
    }
}

impl OpenSites {
    pub fn has(&self, address: u64) -> bool {
        self.0.contains_key(&address)
    }

    pub fn visit(&mut self, address: u64, time: u64) -> Option<Place> {
        let open = self.0.get_mut(&address)?;
        (open.first, open.last) = (open.first.min(time), open.last.max(time));
        Some(open.place)
    }

    pub fn open(&mut self, address: u64, time: u64, place: Place, bytes: Option<[u8; 8]>) {
        self.0.insert(address, Open { place, first: time, last: time, is_sure: true, bytes });
    }

    /// A file has told of a function. With `is_timed`, it has also told since when.
    pub fn learn(&mut self, listed: &Listed, is_timed: bool, sites: &mut Sites) {
        let closed = self.0.range_mut(listed.code.range(listed.start)).filter_map(|(at, open)| {
            let number = open.place.site as usize;
            let old = match &sites.list[number].name {
                Name::Unknown => None,
                Name::Listed(code, _) => Some(code.name == listed.code.name),
                Name::Described(_) => return None,
            };
            let (name, stays_open) = match old {
                _ if open.first >= listed.latest => (sites.name(listed, *at), true),
                None if !is_timed || open.first + LAG >= listed.latest => {
                    open.is_sure = is_timed;
                    (sites.name(listed, *at), true)
                }
                // The same function has been listed again, or compiled again.
                Some(true) if open.last > listed.earliest || !open.is_sure => return None,
                Some(_) if open.is_sure && open.last <= listed.earliest => return Some(*at),
                _ => {
                    sites.refusals.insert(REUSED);
                    (Name::Unknown, false)
                }
            };
            sites.list[number].name = name;
            (!stays_open).then_some(*at)
        });
        for address in Vec::from_iter(closed) {
            self.0.remove(&address);
        }
    }

    /// A map has been written anew. Nothing tells when what it says came to be so.
    pub fn doubt(&mut self) {
        self.0.values_mut().for_each(|open| open.is_sure = false);
    }

    /// A map that is written late has only the last function at each address. So a site whose code
    /// changes must not wait for it.
    pub fn close_changed(&mut self, sites: &Sites, read: impl Fn(u64) -> Option<[u8; 8]>) {
        self.0.retain(|address, open| {
            let waits = matches!(sites.list[open.place.site as usize].name, Name::Unknown);
            let before = open.bytes.filter(|_| waits);
            before.is_none_or(|before| read(*address).is_none_or(|now| now == before))
        });
    }

    pub fn close_all(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// The name of a site that began as `old` and was sampled in seconds 10 and 20, and whether it
    /// is still open. Each function is listed between two seconds.
    fn outcome(old: &str, later: &[(&str, u64, u64)]) -> (String, bool) {
        let code = |name: &str| Arc::new(Code { name: name.into(), size: 8, lines: vec![] });
        let (mut sites, mut open) = (Sites::default(), OpenSites::default());
        let name = if old.is_empty() { Name::Unknown } else { Name::Listed(code(old), 0) };
        let site = sites.begin(&Site { name, ..Site::default() }).unwrap();
        open.open(4, 10 * SECOND, Place { site, is_python_stub: false, layout: None }, None);
        open.visit(4, 20 * SECOND);
        for (name, from, to) in later {
            let (code, earliest, latest) = (code(name), from * SECOND, to * SECOND);
            let listed = Listed { start: 0, code, earliest, latest, has_replaced: false };
            open.learn(&listed, from == to, &mut sites);
        }
        let name = match &sites.list[0].name {
            Name::Listed(code, _) => code.name.clone(),
            _ => String::new(),
        };
        (name, open.has(4))
    }

    #[test]
    fn a_site_has_a_name_only_if_that_held_for_all_its_samples() {
        for (old, later, name, is_open) in [
            ("a", &[("b", 20, 21)][..], "a", false),
            ("a", &[("b", 5, 5)], "b", true),
            ("a", &[("b", 15, 15)], "", false),
            ("a", &[("a", 15, 15)], "a", true),
            ("", &[("a", 1, 1), ("b", 2, 2), ("c", 30, 30)], "b", false),
            ("", &[("a", 30, 30)], "", false),
            ("", &[("a", 20, 30)], "a", true),
            ("", &[("a", 20, 30), ("b", 20, 30)], "", false),
            ("", &[("a", 20, 30), ("a", 20, 30), ("b", 20, 30)], "", false),
        ] {
            assert_eq!(outcome(old, later), (name.into(), is_open), "{old} {later:?}");
        }
    }
}
