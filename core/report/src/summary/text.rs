//! The summary's sections.

use perfrig_sdk::{Exit, Pass, Scope};

use super::counters::Counters;
use super::figures::Figure;
use super::{Summary, call_paths, devices};
use crate::calls::Calls;
use crate::format::{number, quantity};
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
        let mut sections = vec![self.program_section()];
        if let Some((it, wall_time)) = profile {
            let mut section = call_paths::section(it, calls, wall_time.value);
            if it.samples.is_none() && (plan.filter.is_some() || !plan.exclude.is_empty()) {
                call_paths::add_filter(&mut section, it);
            }
            sections.push(section);
        }
        sections.extend([self.node_section(), devices::section(&self.other), self.other_section()]);
        sections.extend(self.breakdowns.iter().map(|it| it.section(self.passes.len() > 1)));
        sections.extend(self.counters.iter().map(|it| self.counters_section(it)));
        sections.push(self.passes_section());
        sections
    }

    fn program_section(&self) -> Section {
        let it = &self.program;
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
        section.add("Wall time", &[("{}", it.wall_time.as_ref())]);
        let (user, system) = (it.user_time.as_ref(), it.system_time.as_ref());
        let cpu = [("{}", it.cpu_time.as_ref()), (" ({} user", user), (", {} system)", system)];
        section.add("CPU time", &cpu);
        let allowed = it.cpus_allowed.as_ref();
        let bound =
            it.cpus_bound.as_ref().filter(|it| allowed.is_some_and(|all| all.value != it.value));
        let cores = [("{}", it.cores_used.as_ref()), (" of {} allowed", allowed)];
        let (bound, quota) = (("; its threads were bound to {}", bound), it.cpu_quota.as_ref());
        section.add("Cores used", &[cores[0], cores[1], bound, ("; the CPU quota is {}", quota)]);
        let given =
            [("{} CPUs", it.cpus_allocated.as_ref()), (", {} GPUs", it.gpus_allocated.as_ref())];
        let request = (", {} of memory on a node", it.memory_request.as_ref());
        section.add("Allocated", &[given[0], given[1], request]);
        let gigahertz = |it: &Figure| Figure::new(it.value * 1e-6, "GHz").with(&it.caveats);
        section.add("CPU frequency", &[("{}", it.cpu_frequency.as_ref().map(gigahertz).as_ref())]);

        let several = it.peak_processes.as_ref().filter(|count| count.value > 1.0);
        let peak = it.peak_memory.as_ref();
        // The largest process's own caveat would be taken for the sum's.
        let is_smaller = |one: &&Figure| {
            one.caveats.is_empty() && peak.is_some_and(|all| all.value > 1.01 * one.value)
        };
        let largest = it.peak_process_memory.as_ref().filter(is_smaller);
        section
            .add("Peak memory", &[(&each("{}"), peak), (", {} in the largest process", largest)]);
        let (held, peak) = (it.memory.job_held_memory.as_ref(), it.memory.job_peak_memory.as_ref());
        section.add(
            "Job's memory",
            &[("{} seen on a node", held), ("; at most {} with cached files", peak)],
        );
        let threads = each("up to {}");
        section.add(
            "Threads",
            &[(&threads, it.peak_threads.as_ref()), (", in up to {} processes", several)],
        );
        let (waits, forced) = (it.voluntary_switches.as_ref(), it.involuntary_switches.as_ref());
        section.add("Context switches", &[("{} voluntary", waits), (", {} involuntary", forced)]);
        section.add("Major page faults", &[("{}", it.major_faults.as_ref())]);
        section.add("I/O", &[("{} read", it.read.as_ref()), (", {} written", it.written.as_ref())]);
        section.add("GPU memory", &[(&each("up to {}"), it.peak_gpu_memory.as_ref())]);
        section.add("GPU use", &[("{}", it.gpu_utilization.as_ref())]);
        section
    }

    fn node_section(&self) -> Section {
        let it = &self.whole_node;
        let mut section = Section::new(match &self.nodes[..] {
            [node] => format!("The whole node {node}, not only this program"),
            nodes if self.recorded_processes < self.processes as usize => {
                format!("{} whole nodes, not only this program", nodes.len())
            }
            nodes => format!("All {} whole nodes, not only this program", nodes.len()),
        });
        let energy = [("{}", &it.energy), (", a mean of {}", &it.mean_power)];
        let network = [("{} in", &it.network_in), (", {} out", &it.network_out)];
        let storage = [("{} read", &it.filesystem_read), (", {} written", &it.filesystem_written)];
        for (label, parts, link, covers) in [
            ("Energy", energy, "for", &it.energy_covers),
            ("Network", network, "on", &it.network_covers),
            ("File systems", storage, "on", &it.filesystem_covers),
        ] {
            let parts = parts.map(|(pattern, figure)| (pattern, figure.as_ref()));
            if let (Some(text), Some(covers)) = (section.add(label, &parts), covers) {
                *text += &format!(" {link} {covers}");
            }
        }
        let other_work = match (it.shared, &it.other_cores) {
            (Some(true), Some(cores)) => {
                format!("kept {} cores busy, and is included above", number(cores.value))
            }
            (None, _) => "not known".into(),
            _ => String::new(),
        };
        if !section.lines.is_empty() && !other_work.is_empty() {
            section.line("Other work", other_work);
        }
        section
    }

    fn other_section(&self) -> Section {
        let mut section = Section::new("From other plugins");
        let mut shown = std::collections::BTreeSet::new();
        let rest = self.other.iter().filter(|it| !devices::shows(it));
        for extra in rest.filter(|it| shown.insert((&it.plugin, &it.name))) {
            let ranks = self
                .other
                .iter()
                .filter(|it| (&it.plugin, &it.name) == (&extra.plugin, &extra.name));
            let by_value = |a: &&Figure, b: &&Figure| a.value.total_cmp(&b.value);
            let figures = ranks.clone().map(|it| &it.figure);
            let (least, most) =
                (figures.clone().min_by(by_value), figures.clone().max_by(by_value));
            let peak = ranks.filter_map(|it| it.peak.as_ref()).max_by(by_value);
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
        let mut common = all().next().map(|it| it.figure.caveats.clone()).unwrap_or_default();
        common.retain(|caveat| {
            all().count() > 3 && all().all(|it| it.figure.caveats.contains(caveat))
        });
        let mut section = Section::new(Cell::new(heading, common.join("; ")));
        section.columns = vec!["Event or metric".into(), "Value".into()];
        for it in all() {
            let (name, mut figure) = (scoped(&it.name, it.scope, it.instance), it.figure.clone());
            figure.caveats.retain(|caveat| !common.contains(caveat));
            section.add(&name, &[("{}", Some(&figure))]);
            let value = quantity(figure.value, &figure.unit);
            section.rows.push(vec![Cell::new(name, figure.caveats.join("; ")), value.into()]);
        }
        section
    }

    fn passes_section(&self) -> Section {
        let mut section = Section::new(format!("Passes; shown above is pass {}", self.main_pass));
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
