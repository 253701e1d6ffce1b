use std::collections::BTreeSet;

use perfrig_counters::tables::{RULE, csv_field};
use perfrig_experiment::Settings;
use perfrig_host::Plugins;
use perfrig_host::counting::Processor;
use perfrig_machine::topology::{Cache, Topology, position};
use perfrig_sdk::Hardware;
use perfrig_settings::format::printable;
use serde_json::json;

use crate::output::{self, Failure, Format};
use crate::placement::{self, Machine};

/// Show the sockets, dies, cores, caches and NUMA nodes of this machine
#[derive(clap::Parser)]
pub struct Args {
    /// Show the caches in detail
    #[arg(short, long)]
    caches: bool,

    /// Show the nominal clock
    #[arg(short = 'C', long)]
    clock: bool,

    /// Print CSV
    #[arg(short = 'O', conflicts_with = "format")]
    csv: bool,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,

    #[command(flatten)]
    machine: Machine,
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
    fn block(&mut self, name: &str, column: usize, facts: &[(String, String)]) {
        self.text.extend(
            (self.csv && !name.is_empty()).then(|| format!("STRUCT,{name},{}\n", facts.len())),
        );
        for (label, value) in facts {
            let tabs = "\t".repeat(column.saturating_sub(label.len() + 1).div_ceil(8).max(1));
            let sets = value.strip_prefix("( ").and_then(|it| it.strip_suffix(" )"));
            self.text += &match (self.csv, sets) {
                (false, _) => format!("{label}:{tabs}{}\n", printable(value)),
                (true, None) => format!("{label}:,{},\n", csv_field(value)),
                (true, Some(sets)) if label == "Cache groups" => {
                    format!("{label}:,{}\n", sets.replace(" ) ( ", ","))
                }
                (true, Some(set)) => format!("{label}:,{}\n", set.replace(' ', ",")),
            };
        }
    }

    fn rule(&mut self) {
        self.text.extend((!self.csv).then_some(RULE));
    }
}

fn fact(label: &str, value: impl ToString) -> (String, String) {
    (label.into(), value.to_string())
}

fn spaced(numbers: &[u32]) -> String {
    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(" ")
}

fn set(topology: &Topology, cpus: &[u32]) -> String {
    format!("( {} )", spaced(&topology.by_core(cpus)))
}

fn known(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |it| it.to_string())
}

fn threads(page: &mut Page, topology: &Topology, usable: &BTreeSet<u32>) {
    let Topology { sockets, dies, cores, cpus, .. } = topology;
    page.heading("Hardware Thread Topology");
    let counts = [
        fact("Sockets", sockets.len()),
        fact("Cores per socket", cores.len() / sockets.len()),
        fact("Threads per core", known(cores.iter().map(Vec::len).max())),
    ];
    page.block("Hardware Thread Topology", 24, &counts);
    page.rule();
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
        let thread = core.and_then(|core| cores[core].iter().position(|it| *it == cpu));
        let socket = position(sockets, cpu);
        // Dies are numbered within their socket.
        let die = dies
            .iter()
            .filter(|die| position(sockets, die[0]) == socket)
            .position(|die| die.contains(&cpu));
        let [thread, core, die, socket] = [thread, core, die, socket].map(known);
        let available = if usable.contains(&cpu) { "*" } else { "" };
        line([cpu.to_string(), thread, core, die, socket, available.into()]);
    }
    page.rule();
    let socket =
        |(at, cpus): (usize, &Vec<u32>)| fact(&format!("Socket {at}"), set(topology, cpus));
    page.block("Sockets", 24, &sockets.iter().enumerate().map(socket).collect::<Vec<_>>());
    page.rule();
}

fn cache(topology: &Topology, cache: &Cache, in_detail: bool) -> Vec<(String, String)> {
    let size = cache.bytes.map(|bytes| match bytes < 1 << 20 {
        true => format!("{} kB", bytes >> 10),
        false => format!("{} MB", bytes as f64 / perfrig_machine::MIB),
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
    let groups: Vec<String> = cache.groups.iter().map(|cpus| set(topology, cpus)).collect();
    facts.push(fact("Cache groups", groups.join(" ")));
    facts
}

fn page(args: &Args, hardware: &Hardware, topology: &Topology, usable: &BTreeSet<u32>) -> String {
    let mut page = Page { csv: args.csv, text: String::new() };
    let mut info = vec![fact("CPU name", &hardware.name), fact("CPU type", &hardware.kind)];
    info.extend(hardware.details.iter().find(|it| it.0 == "CPU stepping").cloned());
    let clock = hardware.clock_hz.map(|hz| format!("{:.2} GHz", hz / 1e9));
    info.extend(args.clock.then(|| fact("CPU clock", known(clock))));
    page.rule();
    page.block("Info", 16, &info);
    threads(&mut page, topology, usable);
    page.heading("Cache Topology");
    for it in &topology.caches {
        page.block(&format!("Cache Topology L{}", it.level), 24, &cache(topology, it, args.caches));
        page.rule();
    }
    page.heading("NUMA Topology");
    page.block("", 24, &[fact("NUMA domains", topology.numa_nodes.len())]);
    page.rule();
    let megabytes = |bytes: Option<u64>| {
        known(bytes.map(|bytes| format!("{:.1} MB", bytes as f64 / perfrig_machine::MIB)))
    };
    for node in &topology.numa_nodes {
        let facts = [
            fact("Domain", node.id),
            fact("Processors", set(topology, &node.cpus)),
            fact("Distances", spaced(&node.distances)),
            fact("Free memory", megabytes(node.free_bytes)),
            fact("Total memory", megabytes(node.total_bytes)),
        ];
        page.block(&format!("NUMA Topology {}", node.id), 24, &facts);
        page.rule();
    }
    page.text
}

pub fn run(args: &Args, plugins: &Plugins) -> Result<u8, Failure> {
    let sysroot = &args.machine.sysroot;
    let unreadable = |failure| Failure { status: 1, ..failure };
    let topology = placement::topology(sysroot).map_err(unreadable)?;
    let usable = placement::usable(sysroot).map_err(unreadable)?;
    let settings = Settings { sysroot: sysroot.into(), ..Settings::default() };
    let hardware = Processor::open(plugins, &settings, &[], None)?.hardware;
    let json = json!({ "format": 1, "cpu": hardware, "available": usable, "topology": topology });
    output::result(args.format, &json, &page(args, &hardware, &topology, &usable)).map(|()| 0)
}
