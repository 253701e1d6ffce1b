//! A machine's sockets, cores, caches and memory, as likwid-topology shows them.

use perfrig_machine::topology::{Cache, Topology, position};
use perfrig_machine::{MIB, OwnCpus};
use perfrig_sdk::Hardware;
use perfrig_settings::format::printable;

use crate::tables::{RULE, csv_field};

pub struct Options {
    pub csv: bool,
    pub cache_details: bool,
    pub clock: bool,
}

struct Fact {
    label: String,
    text: String,
    csv: String,
}

fn fact(label: &str, value: impl ToString) -> Fact {
    let value = value.to_string();
    Fact { label: label.into(), text: printable(&value), csv: csv_field(&value) + "," }
}

fn spaced(numbers: &[u32]) -> String {
    Vec::from_iter(numbers.iter().map(u32::to_string)).join(" ")
}

/// In CSV, each CPU is a field.
fn cpu_set(label: &str, cpus: &[u32]) -> Fact {
    Fact {
        label: label.into(),
        text: format!("( {} )", spaced(cpus)),
        csv: spaced(cpus).replace(' ', ","),
    }
}

fn known(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// The same facts as text or as CSV.
struct Page {
    csv: bool,
    text: String,
}

impl Page {
    fn heading(&mut self, title: &str) {
        let stars = "*".repeat(80);
        self.text.extend((!self.csv).then(|| format!("{stars}\n{title}\n{stars}\n")));
    }

    /// In text, values start at column `column`, a multiple of 8.
    fn facts(&mut self, name: &str, column: usize, facts: &[Fact]) {
        if self.csv && !name.is_empty() {
            self.text += &format!("STRUCT,{name},{}\n", facts.len());
        }
        for Fact { label, text, csv } in facts {
            let tabs = "\t".repeat(column.saturating_sub(label.len() + 1).div_ceil(8).max(1));
            self.text += &if self.csv {
                format!("{label}:,{csv}\n")
            } else {
                format!("{label}:{tabs}{text}\n")
            };
        }
    }

    fn block(&mut self, name: &str, facts: &[Fact]) {
        self.facts(name, 24, facts);
        self.rule();
    }

    fn rule(&mut self) {
        self.text.extend((!self.csv).then_some(RULE));
    }
}

fn threads(page: &mut Page, OwnCpus { topology, usable }: &OwnCpus) {
    let Topology { sockets, dies, cores, cpus, .. } = topology;
    page.heading("Hardware Thread Topology");
    let counts = [
        fact("Sockets", sockets.len()),
        fact("Cores per socket", cores.len() / sockets.len()),
        fact("Threads per core", known(cores.iter().map(Vec::len).max())),
    ];
    page.block("Hardware Thread Topology", &counts);
    page.text.extend(page.csv.then(|| format!("TABLE,Topology,{}\n", cpus.len())));
    let mut line = |cells: [String; 6]| {
        let [cpu, thread, core, die, socket, available] = &cells;
        page.text += &match page.csv {
            true => cells.join(",") + "\n",
            false => format!("{cpu:16}{thread:14}{core:12}{die:11}{socket:14}{available}\n"),
        };
    };
    line(["HWThread", "Thread", "Core", "Die", "Socket", "Available"].map(String::from));
    for &cpu in cpus {
        let core = position(cores, cpu);
        let thread = core.and_then(|core| cores[core].iter().position(|sibling| *sibling == cpu));
        let socket = position(sockets, cpu);
        // Dies are numbered within their socket.
        let mut of_socket = dies.iter().filter(|die| position(sockets, die[0]) == socket);
        let die = of_socket.position(|die| die.contains(&cpu));
        let [thread, core, die, socket] = [thread, core, die, socket].map(known);
        let available = if usable.contains(&cpu) { "*" } else { "" };
        line([cpu.to_string(), thread, core, die, socket, available.into()]);
    }
    page.rule();
    let socket = |at: usize| cpu_set(&format!("Socket {at}"), &topology.by_core(&sockets[at]));
    page.block("Sockets", &Vec::from_iter((0..sockets.len()).map(socket)));
}

fn cache(topology: &Topology, cache: &Cache, in_detail: bool) -> Vec<Fact> {
    let size = cache.bytes.map(|bytes| match bytes < 1 << 20 {
        true => format!("{} kB", bytes >> 10),
        false => format!("{} MB", bytes as f64 / MIB),
    });
    let mut facts = vec![fact("Level", cache.level), fact("Size", known(size))];
    if in_detail {
        facts.extend([
            fact("Type", format!("{} cache", cache.kind)),
            fact("Associativity", known(cache.ways)),
            fact("Number of sets", known(cache.sets)),
            fact("Cache line size", known(cache.line_bytes)),
            fact("Shared by threads", known(cache.groups.iter().map(Vec::len).max())),
        ]);
    }
    let groups = Vec::from_iter(cache.groups.iter().map(|cpus| spaced(&topology.by_core(cpus))));
    let (text, csv) = (format!("( {} )", groups.join(" ) ( ")), groups.join(","));
    facts.push(Fact { label: "Cache groups".into(), text, csv });
    facts
}

pub fn text(hardware: &Hardware, cpus: &OwnCpus, options: &Options) -> String {
    let (mut page, topology) = (Page { csv: options.csv, text: String::new() }, &cpus.topology);
    let mut info = vec![fact("CPU name", &hardware.name), fact("CPU type", &hardware.kind)];
    let stepping = hardware.details.iter().find(|(label, _)| label == "CPU stepping");
    info.extend(stepping.map(|(label, value)| fact(label, value)));
    let clock = hardware.clock_hz.map(|hz| format!("{:.2} GHz", hz / 1e9));
    info.extend(options.clock.then(|| fact("CPU clock", known(clock))));
    page.rule();
    page.facts("Info", 16, &info);
    threads(&mut page, cpus);
    page.heading("Cache Topology");
    for kind in &topology.caches {
        let facts = cache(topology, kind, options.cache_details);
        page.block(&format!("Cache Topology L{}", kind.level), &facts);
    }
    page.heading("NUMA Topology");
    page.block("", &[fact("NUMA domains", topology.numa_nodes.len())]);
    let megabytes = |bytes: u64| format!("{:.1} MB", bytes as f64 / MIB);
    for node in &topology.numa_nodes {
        let facts = [
            fact("Domain", node.id),
            cpu_set("Processors", &topology.by_core(&node.cpus)),
            fact("Distances", spaced(&node.distances)),
            fact("Free memory", known(node.free_bytes.map(megabytes))),
            fact("Total memory", known(node.total_bytes.map(megabytes))),
        ];
        page.block(&format!("NUMA Topology {}", node.id), &facts);
    }
    page.text
}
