//! `perfrig counters`, with likwid-perfctr's flags.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfrig_counters::counting::{Devices, Plan, count};
use perfrig_counters::views::{CpuResults, Form, Listed, Listing, Sink};
use perfrig_host::{Plugins, Processor, Warnings};
use perfrig_machine::OwnCpus;
use perfrig_runtime::preload::{Markers, Preload, count_marked};

use crate::likwid::{self, AccessFlags, conclude, expand, failed, parse_mask, parse_time};
use crate::output::{self, Failure, Format, failure, usage};
use crate::setup::Setup;

/// Above what any node has.
const MOST_GPUS: u32 = 64;
/// Without it, libpfm4 encodes for this machine's CPU only. It is read when the library starts.
const ANY_CPU: &str = "LIBPFM_ENCODE_INACTIVE";

/// Count hardware events on each CPU, as likwid-perfctr does
#[derive(clap::Parser)]
#[command(args_override_self = true)]
#[command(group = clap::ArgGroup::new("counted").args(["groups", "gpu_groups"]).multiple(true))]
pub struct Args {
    /// What to count: a group, a group file or EVENT:COUNTER[:OPTION],...; several take turns
    #[arg(short, long = "group", value_name = "GROUP")]
    groups: Vec<String>,

    /// The CPUs to measure, as in 0,2-3, S0:0-3, E:N:4:1:2 or S:scatter [default: all of yours]
    #[arg(short = 'c', value_name = "LIST", conflicts_with = "pin")]
    cpus: Option<String>,

    /// The same, and pin each of the program's threads to one of them
    #[arg(short = 'C', value_name = "LIST")]
    pin: Option<String>,

    /// Do not pin the new threads whose bits are set, counted from the lowest
    #[arg(short, long, value_name = "MASK", value_parser = parse_mask, default_value = "0")]
    skip: u64,

    /// Count for this long, as in 2s; no program is needed
    #[arg(short = 'S', value_name = "TIME", value_parser = parse_time)]
    stethoscope: Option<Duration>,

    /// Print a line on stderr at this interval
    #[arg(short = 't', value_name = "TIME", value_parser = parse_time)]
    timeline: Option<Duration>,

    /// How long each group's turn lasts
    #[arg(short = 'T', value_name = "TIME", value_parser = parse_time, default_value = "2s")]
    turn: Duration,

    /// Count the regions that the program has marked
    #[arg(short, long, conflicts_with_all = ["stethoscope", "timeline"])]
    marker: bool,

    /// Count only the program's threads, not all that runs on the CPUs
    #[arg(long)]
    execpid: bool,

    /// Print CSV
    #[arg(short = 'O', conflicts_with = "format")]
    csv: bool,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,

    /// Write to a .txt, .csv or .json file; %h is the host, %p the pid, %j the job, %r the rank
    #[arg(short, long, value_name = "FILE")]
    output: Option<String>,

    /// Print sums and means for a single CPU too
    #[arg(long)]
    stats: bool,

    /// List the groups
    #[arg(short = 'a', group = "listing")]
    list_groups: bool,

    /// List the counters and events
    #[arg(short = 'e', group = "listing")]
    list_events: bool,

    /// List the events whose names have this text
    #[arg(short = 'E', value_name = "TEXT", group = "listing")]
    search: Option<String>,

    /// Explain the -g or -W group
    #[arg(short = 'H', group = "listing", requires = "counted")]
    explain: bool,

    /// Describe the CPU
    #[arg(short, long, group = "listing")]
    info: bool,

    /// Show how the -g or -W group would be programmed, and count nothing
    #[arg(long, group = "listing", requires = "counted")]
    dry_run: bool,

    /// For a listing or --dry-run, take this CPU model or GPU chip in place of this machine's
    #[arg(long, value_name = "MODEL", requires = "listing")]
    arch: Option<String>,

    /// Write the marker headers for C, C++ and Fortran into this directory
    #[arg(long, value_name = "DIR", group = "listing")]
    write_headers: Option<PathBuf>,

    /// The GPUs to measure, as in 0,2-3, numbered as the program's CUDA does [default: all]
    #[arg(short = 'G', long, value_name = "LIST", value_parser = parse_gpus)]
    gpus: Option<BTreeSet<u32>>,

    /// What to count for each GPU kernel: a group or METRIC,...; with -G, -a and -e list them
    #[arg(short = 'W', long = "gpugroup", value_name = "GROUP")]
    gpu_groups: Vec<String>,

    #[command(flatten)]
    access: AccessFlags,

    #[command(flatten)]
    setup: Setup,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn parse_gpus(text: &str) -> Result<BTreeSet<u32>, String> {
    let list = perfrig_machine::cpus::parse(text);
    let list = list.filter(|gpus| gpus.last().is_some_and(|last| *last < MOST_GPUS));
    list.ok_or(format!("write numbers below {MOST_GPUS}, as in 0,2-3"))
}

pub fn run(mut args: Args, plugins: &Plugins, warnings: &Warnings) -> Result<u8, Failure> {
    if let Some(directory) = &args.write_headers {
        let written = perfrig_counters::write_headers(directory, &perfrig_marker::HEADERS);
        return written
            .map(|()| 0)
            .map_err(|why| Failure::new(1, format!("--write-headers: {why}")));
    }
    if args.arch.is_some() && args.dry_run && std::env::var_os(ANY_CPU).is_none() {
        // Setting a variable in a running process is unsound. If this fails, fewer names resolve.
        let mut words = std::env::args_os();
        let mut again = std::process::Command::new("/proc/self/exe");
        let _ = again.arg0(words.next().unwrap_or_default()).args(words).env(ANY_CPU, "1").exec();
    }
    let flags = args.access.apply(&mut args.setup);
    let settings = args.setup.resolve(&flags, plugins, warnings)?;
    let (model, gpus) = (args.arch.as_deref(), Vec::from_iter(args.gpus.iter().flatten().copied()));
    let devices = || plugins.devices(&settings, model, &gpus);
    if args.gpus.is_some() || !args.gpu_groups.is_empty() {
        return args.on_gpus(devices);
    }
    match Processor::open(plugins, &settings, &settings.chosen.without, model) {
        // The model may be a GPU's chip.
        Err(_) if model.is_some() && devices().iter().any(|backend| backend.hardware.is_ok()) => {
            args.on_gpus(devices)
        }
        opened => args.on_cpus(opened?, settings.sysroot.as_path()),
    }
}

impl Args {
    fn listing(&self) -> Option<Listing<'_>> {
        let listings = [
            self.list_groups.then_some(Listing::Groups),
            (self.list_events || self.search.is_some())
                .then_some(Listing::Events(self.search.as_deref())),
            self.info.then_some(Listing::Hardware),
            self.explain.then_some(Listing::Explanation),
            self.dry_run.then_some(Listing::Programming),
        ];
        listings.into_iter().flatten().next()
    }

    fn print(&self, Listed { json, text }: Listed) -> Result<u8, Failure> {
        output::result(self.format, &json, &text).map(|()| 0)
    }

    fn sink(&self) -> Result<Sink, Failure> {
        let name = self.output.as_deref().map(perfrig_batch::fill_in_name).transpose();
        let path = name.map_err(|why| usage(format!("-o: {why}")))?.map(PathBuf::from);
        let mut sink = likwid::sink(self.format);
        let extension = path.as_ref().and_then(|path| path.extension()).unwrap_or_default();
        sink.form = match &*extension.to_string_lossy().to_ascii_lowercase() {
            "xml" => return Err(usage("-o: perfrig writes .txt, .csv and .json, not XML")),
            "json" => Form::Json,
            extension if sink.form == Form::Text && (self.csv || extension == "csv") => Form::Csv,
            _ => sink.form,
        };
        sink.always_statistics = self.stats;
        if let Some(path) = path
            && let Err(why) = sink.redirect(&path)
        {
            let name = path.display();
            return Err(failed(format!("-o: cannot write {name}: {why}; choose another file")));
        }
        Ok(sink)
    }

    fn on_cpus(&self, mut processor: Processor, sysroot: &Path) -> Result<u8, Failure> {
        let groups = self.groups.iter().map(|request| processor.resolve(request));
        let groups = &groups.collect::<Result<Vec<_>, _>>()?;
        if let Some(listing) = self.listing() {
            let catalog =
                if listing.needs_catalog() { processor.catalog()? } else { Default::default() };
            return self.print(listing.of_cpu(
                &processor.hardware,
                catalog,
                groups,
                self.arch.is_some(),
            ));
        } else if groups.is_empty() {
            return Err(usage("say what to count, as in -g CLOCK; -a lists the groups"));
        } else if self.command.is_empty() && self.stethoscope.is_none() && self.timeline.is_none() {
            return Err(usage("name a program to measure, or a time with -S"));
        }

        let mut preload = Preload::default();
        let mut plan = self.plan(sysroot, &mut preload)?;
        let mark =
            || Markers::new(groups).and_then(|markers| preload.mark(&markers).map(|()| markers));
        let markers =
            self.marker.then(mark).transpose().map_err(|why| failed(format!("-m: {why}")))?;
        plan.environment = preload.environment.clone();
        let mut results = CpuResults::begin(&processor.hardware, groups, &plan.cpus, self.sink()?);
        let (counted, regions) = match markers {
            Some(markers) => count_marked(&processor.opener, groups, &plan, markers),
            None => {
                let report = &mut |at, time, tally: &_| results.add_interval(at, time, tally);
                count(Some((&processor.opener, groups)), &plan, report)
                    .map(|counted| (counted, None))
            }
        }
        .map_err(failure)?;
        let status = counted.status;
        Ok(conclude(results.finish(counted, regions, plan.timeline), status))
    }

    fn plan(&self, sysroot: &Path, preload: &mut Preload) -> Result<Plan, Failure> {
        let listed = match (&self.cpus, &self.pin) {
            (Some(list), _) => expand(sysroot, "-c", list)?,
            (_, Some(list)) => expand(sysroot, "-C", list)?,
            _ => OwnCpus::usable(sysroot).map_err(failed)?.into_iter().collect(),
        };
        let mut plan = Plan {
            command: self.command.iter().map(Into::into).collect(),
            program_only: self.execpid,
            duration: self.stethoscope,
            turn: self.timeline.unwrap_or(self.turn),
            timeline: self.timeline.is_some(),
            ..Plan::default()
        };
        // Two threads may share a CPU, which is still counted once.
        listed.iter().for_each(|cpu| plan.cpus.extend((!plan.cpus.contains(cpu)).then_some(cpu)));
        if self.pin.is_some() {
            preload.pin(&listed, self.skip).map_err(|why| failed(format!("cannot pin: {why}")))?;
            plan.confine = listed;
        }
        Ok(plan)
    }

    fn on_gpus(&self, backends: impl FnOnce() -> Vec<Devices>) -> Result<u8, Failure> {
        let waits =
            "counting on a GPU makes the CPUs wait for each kernel; count them in another run";
        let clashes = [
            (!self.groups.is_empty(), "-g", waits),
            (self.cpus.is_some(), "-c", waits),
            (self.pin.is_some(), "-C", "put 'perfrig pin -c LIST' before the program"),
            (self.stethoscope.is_some(), "-S", "GPUs are counted inside a program"),
            (self.timeline.is_some(), "-t", "'perfrig run' records GPUs over time"),
            (self.gpu_groups.len() > 1, "a second -W", "list all metrics in one, or run twice"),
        ];
        if let Some((_, flag, remedy)) = clashes.iter().find(|(is_given, ..)| *is_given) {
            return Err(usage(format!("{flag} does not go with -G or -W: {remedy}")));
        }
        let best = backends().into_iter().min_by_key(|backend| backend.hardware.is_err());
        let mut devices =
            best.ok_or(usage("no backend counts on GPUs; see 'perfrig plugins' and --without"))?;
        let (hardware, has_model) = (devices.hardware.clone(), self.arch.is_some());
        if let Some(why) = hardware.as_ref().err().filter(|why| why.is_invalid()) {
            return Err(usage(format!("{}: {why}", if has_model { "--arch" } else { "-G" })));
        }
        let group = self.gpu_groups.first().map(|request| devices.resolve(request)).transpose();
        let group = group.map_err(|why| usage(format!("-W: {why}")))?;
        if let Some(listing) = self.listing() {
            if let (Err(why), false) = (&hardware, self.list_groups || self.explain) {
                let advice = if has_model { "" } else { "; or name a chip, as in --arch GH100" };
                return Err(usage(format!("{why}{advice}")));
            }
            let catalog =
                listing.needs_catalog().then(|| devices.catalog()).transpose().map_err(usage)?;
            let (hardware, catalog) = (hardware.unwrap_or_default(), catalog.unwrap_or_default());
            return self.print(listing.of_gpu(&hardware, catalog, group.as_slice()));
        }
        let group =
            group.ok_or(usage("say what to count, as in -W FLOPS_DP; -G 0 -a lists the groups"))?;
        self.command.first().ok_or(usage("name a program to measure"))?;
        let (sink, command) = (self.sink()?, Vec::from_iter(self.command.iter().map(Into::into)));
        let mut results = devices.count(&group, &command).map_err(failure)?;
        let unmarked = "-m: on GPUs the regions are the kernels, not those marked";
        results.remarks.warnings.extend(self.marker.then(|| unmarked.into()));
        let status = results.status;
        Ok(conclude(results.write(&group, hardware.as_ref().ok(), sink), status))
    }
}
