//! Decides which of a group's events the registers give, and marks those as indirect.

use std::path::Path;

use perfrig_access::protocol::{Counter, Domain, KERNEL, USER};
use perfrig_access::{Chip, Model, Vendor};
use perfrig_counters::as_permitted;
use perfrig_machine::identity::Identity;
use perfrig_machine::topology::Topology;
use perfrig_sdk::{Error, Event, Group, PerfEvent};

use crate::general;

const ENABLE_AND_INTERRUPT: u64 = 1 << 22 | 1 << 20;

/// How an indirect event is counted. It travels in the event's `perf`.
#[derive(Clone, Copy)]
pub struct Route {
    pub counter: Counter,
    pub select: u64,
    /// Whether it takes the next general counter too.
    pub is_pair: bool,
}

impl Route {
    pub fn of(event: &Event) -> Option<Self> {
        let perf = event.perf.first().filter(|_| event.indirect)?;
        let counter = Counter::from_code(perf.config1.try_into().ok()?)?;
        Some(Self { counter, select: perf.config, is_pair: perf.config2 != 0 })
    }

    fn plain(counter: Counter) -> Self {
        Self { counter, select: 0, is_pair: false }
    }
}

pub struct Router {
    chip: Chip,
    model: Model,
    topology: Topology,
}

/// A term of the event's entry in its CPU file.
fn term<'a>(event: &'a Event, name: &str) -> Option<&'a str> {
    event.help.split([',', ';']).find_map(|term| term.trim().strip_prefix(name)?.strip_prefix('='))
}

fn is_on_core(event: &Event) -> bool {
    event.pmu == "cpu" && !event.unfitted
}

impl Router {
    /// It expects all that the model can have. The server knows what this machine has.
    pub fn new(sysroot: &Path) -> Option<Self> {
        let identity = Identity::read(sysroot);
        let vendor = match identity.field("vendor_id")? {
            "GenuineIntel" => Vendor::Intel,
            "AuthenticAMD" => Vendor::Amd,
            _ => return None,
        };
        let [family, model] = ["cpu family", "model"].map(|key| identity.field(key)?.parse().ok());
        let (family, model) = (family?, model?);
        let chip = Chip {
            vendor,
            family,
            model,
            general: 8,
            fixed: 4,
            width: 48,
            has_global_enable: true,
        };
        let model = Some(Model::of(chip)).filter(|model| model.known.is_some())?;
        Some(Self { chip, model, topology: Topology::read(sysroot).ok()? })
    }

    pub fn route(&self, group: &mut Group) {
        let mut routes: Vec<_> = group.events.iter().map(|event| self.choose(event)).collect();
        self.place_general(&mut routes, group);
        for route in &mut routes {
            route.take_if(|route| !self.model.admits(route.counter, route.select));
        }
        // The kernel does not know which counters the registers use, so the cores have one master.
        let lacks_route = |(event, route): (_, &Option<_>)| is_on_core(event) && route.is_none();
        let is_refused = |event: &Event| is_on_core(event) && event.absent.is_some();
        let is_for_perf = group.events.iter().zip(&routes).any(lacks_route)
            && !as_permitted(group).events.iter().any(is_refused);
        if is_for_perf {
            group.caveats.push(
                "the cores' events go through perf_event, since registers cannot give them all"
                    .into(),
            );
        }
        for (event, route) in group.events.iter_mut().zip(routes) {
            match route {
                _ if is_on_core(event) && is_for_perf => {}
                Some(route) => self.mark(event, route),
                None if is_on_core(event) => {
                    let reason =
                        "the registers on the allow-list have no counter left that takes it";
                    event.absent = Some(Error::unavailable(reason, "count it through perf_event"));
                }
                None => {}
            }
        }
    }

    /// A general counter's number is chosen later.
    fn choose(&self, event: &Event) -> Option<Route> {
        let energy = |domain| Some(Route::plain(Counter::Energy(domain)));
        match (&event.pmu[..], term(event, "alias")) {
            _ if is_on_core(event) => self.choose_on_core(event),
            _ if !event.options.is_empty() => None,
            ("msr", Some("aperf")) => Some(Route::plain(Counter::Aperf)),
            ("msr", Some("mperf")) => Some(Route::plain(Counter::Mperf)),
            ("power", Some("energy-pkg")) => energy(Domain::Package),
            ("power", Some("energy-cores")) => energy(Domain::AllCores),
            ("power", Some("energy-gpu")) => energy(Domain::Graphics),
            ("power", Some("energy-ram")) => energy(Domain::Memory),
            ("power", Some("energy-psys")) => energy(Domain::Platform),
            ("power_core", Some("energy-core")) => energy(Domain::OneCore),
            ("uncore_ubox", _) if event.perf.first()?.config == 0xff => {
                Some(Route::plain(Counter::UncoreClock))
            }
            _ => None,
        }
    }

    fn choose_on_core(&self, event: &Event) -> Option<Route> {
        let perf = event.perf.first().filter(|perf| perf.config1 == 0 && perf.config2 == 0)?;
        let modes = if perf.exclude_kernel { USER } else { USER | KERNEL };
        let is_generic = term(event, "generic").is_some();
        let fixed = |number| Some(Route { select: modes, ..Route::plain(Counter::Fixed(number)) });
        match (self.chip.vendor, event.counter.starts_with("FIXC"), is_generic, perf.config) {
            (Vendor::Amd, true, true, 1) => Some(Route::plain(Counter::Fixed(0))),
            (Vendor::Intel, true, true, 1) => fixed(0),
            (Vendor::Intel, true, true, 0) => fixed(1),
            (Vendor::Intel, _, true, 9) => fixed(2),
            (Vendor::Intel, _, false, 0x400) => fixed(3),
            (_, _, _, config) => {
                let config = if is_generic { general::generic(self.chip, config)? } else { config };
                // A raw code may have them, and perf_event would ignore them too.
                let select = config & !(USER | KERNEL | ENABLE_AND_INTERRUPT) | modes;
                let is_pair = general::needs_pair(self.chip, select);
                Some(Route { counter: Counter::General(0), select, is_pair })
            }
        }
    }

    fn place_general(&self, routes: &mut [Option<Route>], group: &Group) {
        let (mut places, mut wanted) = (Vec::new(), Vec::new());
        for (place, event) in routes.iter_mut().zip(&group.events) {
            if let Some(Route { counter: Counter::General(_), select, .. }) = *place {
                let named =
                    event.counter.strip_prefix("PMC").and_then(|digits| digits.parse().ok());
                wanted.push((select, named));
                places.push(place);
            }
        }
        for (place, number) in places.into_iter().zip(general::place(self.chip, &wanted)) {
            let counter = number.map(Counter::General);
            *place = place.zip(counter).map(|(route, counter)| Route { counter, ..route });
        }
    }

    fn mark(&self, event: &mut Event, route: Route) {
        let mut perf = PerfEvent::default();
        (perf.pmu_type, perf.config) = (u32::MAX, route.select);
        (perf.config1, perf.config2) = (route.counter.code().into(), route.is_pair.into());
        perf.exclude_kernel = route.select & (USER | KERNEL) == USER;
        let shared = |cpus: &Vec<u32>| {
            let mut perf = perf.clone();
            (perf.cpu, perf.serves) = (cpus.first().copied(), cpus.clone());
            perf
        };
        event.perf = match self.model.sharers(route.counter, &self.topology) {
            Some(sets) => sets.iter().map(shared).collect(),
            None => vec![perf],
        };
        (event.indirect, event.absent, event.unfitted) = (true, None, false);
        event.scale = matches!(route.counter, Counter::Energy(_)).then_some(1e-6);
        if route.counter == Counter::Fixed(0) && route.select == 0 {
            event.caveat = Some("its register counts the kernel's instructions too".into());
        }
    }
}
