//! The summary's sections.

use perfrig_experiment::TRACE_FILE;
use perfrig_sdk::{Exit, Pass, Scope};

use super::counters::Counters;
use super::time_spent::TimeSpent;
use super::{Summary, call_paths, devices, gpu_work, heap, parallel};
use crate::calls::Calls;
use crate::caveat::Caveat;
use crate::figure::Figure;
use crate::format::{counted, quantity};
use crate::section::{Cell, Section};

pub fn ending(exit: Option<Exit>) -> String {
    exit.map_or("end not recorded".into(), |exit| exit.to_string())
}

pub fn scoped(name: &str, scope: Scope, instance: Option<u32>) -> String {
    let instance = instance.map(|number| format!(" {number}")).unwrap_or_default();
    match scope {
        Scope::Task => format!("{name}{instance}"),
        Scope::Cpu => format!("{name} (whole CPU{instance})"),
        Scope::Socket => format!("{name} (whole socket{instance})"),
        Scope::Device => format!("{name} (whole device{instance})"),
        _ => format!("{name}{instance} (whole node)"),
    }
}

impl Summary {
    pub(crate) fn sections(&self, plan: &Pass, calls: Option<&Calls>) -> Vec<Section> {
        let profile = self.call_paths.as_ref().zip(self.program.wall_time.as_ref());
        let spent =
            self.time_spent.iter().flat_map(|spent| spent.sections(self.recorded_processes));
        let mut sections: Vec<_> = spent.collect();
        let wall = self.program.wall_time.as_ref().map_or(0.0, |time| time.value);
        sections.extend(gpu_work::sections(self.gpu.as_ref(), &self.other, wall));
        let all_ranks = wall * self.recorded_processes as f64;
        sections.extend(self.files.iter().map(|it| super::files::section(it, all_ranks)));
        sections.extend(self.hot_code.as_ref().map(super::Loops::summary));
        sections.extend(heap::section(self));
        sections.extend(self.files.iter().map(super::files::by_call_path));
        sections.extend(super::heap_tables::sections(&self.heaps));
        sections.extend(self.hot_code.as_ref().map(super::Loops::table));
        let is_starved = self.time_spent.as_ref().is_some_and(TimeSpent::lacked_cpus);
        sections.extend(self.mpi.iter().flat_map(|mpi| parallel::of_mpi(mpi, is_starved)));
        sections.extend(
            self.openmp
                .iter()
                .map(|team| parallel::of_openmp(team, is_starved))
                .chain([self.program_section()]),
        );
        if let Some((paths, wall_time)) = profile {
            let mut section = call_paths::section(paths, calls, wall_time.value);
            if paths.samples.is_none() && (plan.filter.is_some() || !plan.exclude.is_empty()) {
                call_paths::add_filter(&mut section, paths);
            }
            sections.push(section);
        }
        sections.extend([self.node_section(), devices::section(&self.other), self.other_section()]);
        sections
            .extend(self.breakdowns.iter().map(|itemised| itemised.section(self.passes.len() > 1)));
        sections.extend(self.counters.iter().map(|group| self.counters_section(group)));
        sections.extend([self.passes_section(), self.traces_section()]);
        sections
    }

    fn traces_section(&self) -> Section {
        let mut section = Section::new("Timelines in the results").weighing(1.5);
        for name in &self.traces {
            let how = match *name {
                TRACE_FILE => "open it in Perfetto, at https://ui.perfetto.dev",
                _ => "open it in Vampir or Scalasca, or list its events with otf2-print",
            };
            section.line(name, how);
        }
        section
    }

    fn program_section(&self) -> Section {
        let program = &self.program;
        let mut section = Section::new(match self.processes {
            1 => "The program and its child processes".to_owned(),
            ranks if self.recorded_processes < ranks as usize => {
                format!(
                    "{} of the {ranks} ranks, and their child processes",
                    self.recorded_processes
                )
            }
            ranks => format!("All {ranks} ranks and their child processes"),
        });
        let each = |pattern: &str| {
            if self.processes > 1 { format!("{pattern} in one rank") } else { pattern.into() }
        };
        section.add_weighing(5.0, "Wall time", &[("{}", program.wall_time.as_ref())]);
        let (user, system) = (program.user_time.as_ref(), program.system_time.as_ref());
        let cpu =
            [("{}", program.cpu_time.as_ref()), (" ({} user", user), (", {} system)", system)];
        section.add_weighing(0.35, "CPU time", &cpu);
        let allowed = program.cpus_allowed.as_ref();
        let bound = program
            .cpus_bound
            .as_ref()
            .filter(|bound| allowed.is_some_and(|all| all.value != bound.value));
        let used = program.cores_used.as_ref();
        // As many digits as a finding has.
        let mean = match used.map_or(0.0, |cores| cores.value) {
            ..0.005 => "under 0.01 on average".into(),
            cores => format!("{cores:.2} on average"),
        };
        let cores = [(mean.as_str(), used), ("; it was free to run on {}", allowed)];
        let (bound, quota) =
            (("; its threads were bound to {}", bound), program.cpu_quota.as_ref());
        section.add_weighing(
            1.0,
            "Cores used",
            &[cores[0], cores[1], bound, ("; the CPU quota is {}", quota)],
        );
        let (cpus, gpus) = (program.cpus_allocated.as_ref(), program.gpus_allocated.as_ref());
        let amount =
            |figure: Option<&Figure>, noun| counted(figure.map_or(0.0, |it| it.value), noun);
        let given = [(&*amount(cpus, "CPU"), cpus), (&*format!(", {}", amount(gpus, "GPU")), gpus)];
        let request = (", {} of memory on a node", program.memory_request.as_ref());
        section.add_weighing(0.5, "Allocated", &[given[0], given[1], request]);
        let gigahertz = |rate: &Figure| Figure::new(rate.value * 1e-6, "GHz").with(&rate.caveats);
        section.add_weighing(
            0.15,
            "CPU frequency",
            &[("{}", program.cpu_frequency.as_ref().map(gigahertz).as_ref())],
        );

        let several = program.peak_processes.as_ref().filter(|count| count.value > 1.0);
        let peak = program.peak_memory.as_ref();
        // The largest process's own caveat would be taken for the sum's.
        let is_smaller = |one: &&Figure| {
            one.caveats.is_empty() && peak.is_some_and(|all| all.value > 1.01 * one.value)
        };
        let largest = program.peak_process_memory.as_ref().filter(is_smaller);
        section.add_weighing(
            1.0,
            "Peak memory",
            &[(&each("{}"), peak), (", {} in the largest process", largest)],
        );
        let (held, peak) =
            (program.memory.job_held_memory.as_ref(), program.memory.job_peak_memory.as_ref());
        section.add_weighing(
            0.4,
            "Job's memory",
            &[("{} seen on a node", held), ("; at most {} with cached files", peak)],
        );
        let threads = each("up to {}") + ", counting those that libraries start";
        section.add_weighing(
            0.2,
            "Threads",
            &[(&threads, program.peak_threads.as_ref()), ("; up to {} processes", several)],
        );
        let (waits, forced) =
            (program.voluntary_switches.as_ref(), program.involuntary_switches.as_ref());
        section.add_weighing(
            0.06,
            "Context switches",
            &[("{} voluntary", waits), (", {} involuntary", forced)],
        );
        section.add_weighing(0.05, "Major page faults", &[("{}", program.major_faults.as_ref())]);
        let mapped = self.files.as_ref().map(super::files::mapped_to_write).filter(|it| *it > 0);
        let mapped = mapped.map(|bytes| Figure::new(bytes as f64, "B"));
        let written = program.written.as_ref().filter(|it| it.value > 0.0 || mapped.is_none());
        let mapped = (", up to {} written through mapped files", mapped.as_ref());
        section.add_weighing(
            0.33,
            "I/O",
            &[("{} read", program.read.as_ref()), (", {} written", written), mapped],
        );
        section.add_weighing(
            0.45,
            "GPU memory",
            &[(&each("up to {}"), program.peak_gpu_memory.as_ref())],
        );
        section.add_weighing(0.45, "GPU use", &[("{}", program.gpu_utilization.as_ref())]);
        section
    }

    fn node_section(&self) -> Section {
        let node = &self.whole_node;
        let mut section = Section::new(match &self.nodes[..] {
            [node] => format!("The whole node {node}, not only this program"),
            nodes if self.recorded_processes < self.processes as usize => {
                format!("{} whole nodes, not only this program", nodes.len())
            }
            nodes => format!("All {} whole nodes, not only this program", nodes.len()),
        });
        let energy = [("{}", &node.energy), (", a mean of {}", &node.mean_power)];
        let network = [("{} in", &node.network_in), (", {} out", &node.network_out)];
        let storage =
            [("{} read", &node.filesystem_read), (", {} written", &node.filesystem_written)];
        for (label, parts, link, covers) in [
            ("Energy", energy, "for", &node.energy_covers),
            ("Network", network, "on", &node.network_covers),
            ("File systems", storage, "on", &node.filesystem_covers),
        ] {
            let parts = parts.map(|(pattern, figure)| (pattern, figure.as_ref()));
            if let (Some(text), Some(covers)) = (section.add(label, &parts), covers) {
                *text += &format!(" {link} {covers}");
            }
            if parts[0].1.is_some() {
                section.weigh(if label == "Energy" { 0.6 } else { 0.18 });
            }
        }
        let other_work = match (node.shared, &node.other_cores) {
            (Some(true), Some(cores)) => {
                format!("ran there too, on {:.2} cores; these figures include theirs", cores.value)
            }
            (None, _) => "may have run there too".into(),
            _ => String::new(),
        };
        if !section.lines.is_empty() && !other_work.is_empty() {
            section.limit("Other programs", other_work);
        }
        section
    }

    fn other_section(&self) -> Section {
        let mut section = Section::new("From other plugins").weighing(1.1);
        let mut shown = std::collections::BTreeSet::new();
        let rest =
            self.other.iter().filter(|extra| !devices::shows(extra) && !gpu_work::shows(extra));
        for extra in rest.filter(|extra| shown.insert((&extra.plugin, &extra.name))) {
            let ranks = self
                .other
                .iter()
                .filter(|other| (&other.plugin, &other.name) == (&extra.plugin, &extra.name));
            let by_value = |a: &&Figure, b: &&Figure| a.value.total_cmp(&b.value);
            let figures = ranks.clone().map(|other| &other.figure);
            let (least, most) =
                (figures.clone().min_by(by_value), figures.clone().max_by(by_value));
            let peak = ranks.filter_map(|other| other.peak.as_ref()).max_by(by_value);
            let value = if peak.is_some() { "mean {}" } else { "{}" };
            let range = if extra.scope == Scope::Task {
                " to {} in each rank"
            } else {
                " to {} on each node"
            };
            let parts = [
                (value, least),
                (range, most.filter(|_| figures.count() > 1)),
                (", peak {}", peak),
            ];
            section.add(&scoped(&extra.name, extra.scope, None), &parts);
        }
        section
    }

    fn counters_section(&self, counters: &Counters) -> Section {
        let mut heading = format!("Counters: {} from {}", counters.group, counters.backend);
        if counters.ranks > 1 {
            heading += &format!(", {} ranks together", counters.ranks);
        }
        if self.passes.len() > 1 {
            heading += &format!(", pass {}", counters.pass);
        }
        let all = || counters.events.iter().chain(&counters.metrics);
        // What holds for a whole long table is said once.
        let mut common = all().next().map(|named| named.figure.caveats.clone()).unwrap_or_default();
        common.retain(|caveat| {
            all().count() > 3 && all().all(|named| named.figure.caveats.contains(caveat))
        });
        let mut section = Section::new(Cell::new(heading, Caveat::in_words(&common)));
        // What the user has asked for comes right after the account.
        section.weight = if counters.is_default { 0.2 } else { 1.6 };
        section.columns = vec!["Event or metric".into(), "Value".into()];
        for (at, named) in all().enumerate() {
            let (name, mut figure) =
                (scoped(&named.name, named.scope, named.instance), named.figure.clone());
            figure.caveats.retain(|caveat| !common.contains(caveat));
            let weight = if at < counters.events.len() { 0.4 } else { 0.5 };
            section.add_weighing(weight, &name, &[("{}", Some(&figure))]);
            let value = quantity(figure.value, &figure.unit);
            section
                .rows
                .push(vec![Cell::new(name, Caveat::in_words(&figure.caveats)), value.into()]);
        }
        section
    }

    fn passes_section(&self) -> Section {
        let mut section =
            Section::new(format!("Passes; the other figures are of pass {}", self.main_pass))
                .weighing(1.6);
        for pass in self.passes.iter().filter(|_| self.passes.len() > 1) {
            let (time, label) =
                (Figure::new(pass.wall_seconds, "s"), format!("{} {}", pass.number, pass.label));
            let end = format!("{{}}, {}", ending(pass.exit));
            section.add(
                &label,
                &[(&end, Some(&time)), (", {} on the whole nodes", pass.energy.as_ref())],
            );
        }
        section
    }
}
