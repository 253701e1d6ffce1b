//! The node's I/O on Lustre, NFS, SMB and disks: Slurm's `Filesystem` table.

mod cifs;
mod disks;
mod lustre;
mod mounts;
mod nfs;
mod statistics;

use perfrig_machine::{KernelFile, MIB, Tally};
use perfrig_sdk::{Column, Context, Error, Plugin, Remarks, Result, Sample, Scope, Source, Table};

use crate::mounts::leave_out;
use crate::statistics::Statistics;

type Find = fn(&mut Context) -> Option<Box<dyn Statistics>>;

/// The name in the summary, the start of the names of its columns, and how to find it.
const KINDS: [(&str, &str, Find); 4] = [
    ("Lustre", "Lustre", lustre::find),
    ("NFS", "Nfs", nfs::find),
    ("SMB", "Smb", cifs::find),
    ("disks", "Disk", disks::find),
];

/// The automounter keeps an unused file system for minutes.
const SECONDS_BETWEEN_MOUNT_CHECKS: f64 = 30.0;

struct Part {
    statistics: Box<dyn Statistics>,
    tally: Tally<4>,
    /// Its own columns for MiB read and written.
    columns: [String; 2],
}

struct Filesystem {
    parts: Vec<Part>,
    seconds_since_thorough: f64,
    mountinfo: KernelFile,
    seconds_since_mount_check: f64,
    /// The file systems that are counted, or have been named as left out.
    known: Vec<String>,
}

impl Filesystem {
    fn name_other_mounts(&mut self, remarks: &mut Remarks) {
        self.seconds_since_mount_check = 0.0;
        let mountinfo = self.mountinfo.text().unwrap_or_default();
        for name in mounts::remote(&mountinfo) {
            if !self.known.iter().any(|known| known == name) {
                leave_out(name, &mounts::why_missed(name), remarks);
                self.known.push(name.into());
            }
        }
    }
}

impl Source for Filesystem {
    fn open(context: &mut Context) -> Result<Self> {
        let (mut parts, mut names, mut missed) = (Vec::new(), Vec::new(), Vec::new());
        for (name, prefix, find) in KINDS {
            let explained = context.remarks.unavailable.len();
            let Some(mut statistics) = find(context) else {
                missed.extend((context.remarks.unavailable.len() > explained).then_some(name));
                continue;
            };
            if let Err(error) = statistics.read(true, &mut Tally::default()) {
                let why = Error::unavailable(error.to_string(), "");
                leave_out(name, &why, &mut context.remarks);
                missed.push(name);
                continue;
            }
            let columns = ["ReadMB", "WriteMB"].map(|column| format!("{prefix}{column}"));
            parts.push(Part { statistics, tally: Tally::default(), columns });
            names.push(name);
        }
        let mut source = Self {
            parts,
            seconds_since_thorough: 0.0,
            mountinfo: KernelFile::new(context.path("/proc/self/mountinfo")),
            seconds_since_mount_check: 0.0,
            known: names.iter().copied().chain(missed).map(String::from).collect(),
        };
        source.name_other_mounts(&mut context.remarks);
        // Programs also reach DAOS through its library, with nothing mounted.
        if context.path("/run/daos_agent").exists() && !source.known.contains(&"DAOS".into()) {
            let why =
                Error::unavailable("its agent is here, and perfrig reads no counters of it", "");
            leave_out("DAOS", &why, &mut context.remarks);
            source.known.push("DAOS".into());
        }
        let parts = &source.parts;
        if parts.is_empty() {
            return Err(match context.remarks.unavailable.first() {
                Some(first) => Error::unavailable(
                    format!("there are no readable statistics of {}", source.known.join(", ")),
                    &first.remedy,
                ),
                None => Error::unavailable(
                    "there are no readable statistics of Lustre, NFS, SMB or a disk",
                    "in a container, mount the node's /sys",
                ),
            });
        }
        let mut table = table().covers(names.join(", "));
        for name in parts.iter().flat_map(|part| &part.columns).filter(|_| parts.len() > 1) {
            table = table.column(Column::total(name, "MiB", "A part of ReadMB or WriteMB"));
        }
        context.set_tables([table]);
        Ok(source)
    }

    fn sample(&mut self, sample: &mut Sample) -> Result<()> {
        self.seconds_since_thorough += sample.seconds();
        let thorough = sample.is_first() || sample.is_last() || self.seconds_since_thorough > 0.9;
        if thorough {
            self.seconds_since_thorough = 0.0;
        }
        self.seconds_since_mount_check += sample.seconds();
        if sample.is_last() || self.seconds_since_mount_check > SECONDS_BETWEEN_MOUNT_CHECKS {
            self.name_other_mounts(&mut sample.remarks);
        }
        let several = self.parts.len() > 1;
        let mut total = Some([0u64; 4]);
        for part in &mut self.parts {
            if part.statistics.read(thorough, &mut part.tally).is_err() {
                total = None;
                continue;
            }
            let io = part.tally.end_round();
            total = total.map(|sum| std::array::from_fn(|at| sum[at].saturating_add(io[at])));
            if several {
                sample.set(&part.columns[0], io[1] as f64 / MIB);
                sample.set(&part.columns[1], io[3] as f64 / MIB);
            }
            part.tally.caveat().into_iter().for_each(|caveat| sample.remarks.caveat(caveat));
        }
        if let Some([reads, read, writes, written]) = total {
            sample.set("Reads", reads);
            sample.set("ReadMB", read as f64 / MIB);
            sample.set("Writes", writes);
            sample.set("WriteMB", written as f64 / MIB);
        }
        Ok(())
    }
}

fn table() -> Table {
    Table::new("Filesystem", Scope::Node)
        .column(Column::total("Reads", "", "Read operations").integer())
        .column(Column::total("ReadMB", "MiB", "Data read"))
        .column(Column::total("Writes", "", "Write operations").integer())
        .column(Column::total("WriteMB", "MiB", "Data written"))
}

fn plugin() -> Plugin {
    Plugin::new(
        "filesystem",
        env!("CARGO_PKG_VERSION"),
        "The node's I/O on Lustre, NFS, SMB and disks",
    )
    .source::<Filesystem>([table()])
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests;
