//! A made-up node: the files that the amdgpu driver would show.

use std::fmt::Display;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

/// Its PCI id, and its architecture as the driver writes it.
pub type Model = (&'static str, u32);
pub const MI210: Model = ("0x740f", 90010);
pub const MI250: Model = ("0x740c", 90010);
pub const MI300X: Model = ("0x74a1", 90402);
pub const MI300A: Model = ("0x74a0", 90402);
pub const RADEON: Model = ("0x744c", 110000);

/// Shell functions for the program. `put FILE TEXT` replaces a file in one step, `uses N BYTES`
/// makes the program a user of device N, and `burns N` lets card N's counter advance by 100 J.
const HELPERS: &str = r#"put() { echo $2 >$1.new; mv $1.new $1; }
uses() { own=root/sys/class/kfd/kfd/proc/$$; mkdir -p $own/queues/$1; put $own/queues/$1/gpuid 100$1; put $own/vram_100$1 $2; }
burns() { mv card$1/later_metrics card$1/gpu_metrics; }
"#;

pub struct Node {
    pub sandbox: Sandbox,
}

fn bus(card: usize) -> usize {
    0x10 * (card + 1)
}

fn metrics(joules: u64) -> Vec<u8> {
    let mut table = vec![0xff; 120];
    table[..4].copy_from_slice(&[120, 0, 1, 3]);
    table[24..32].copy_from_slice(&(joules << 16).to_ne_bytes());
    table
}

impl Node {
    /// `cardN` in the sandbox leads to the files of the Nth card by address. The kernel's own
    /// numbers for the cards run the other way, and its first card is a server's display chip.
    pub fn new(models: &[Model]) -> Self {
        let node = Self { sandbox: Sandbox::new() };
        node.put("dev/kfd", "");
        node.put("sys/module/amdgpu/initstate", "live");
        node.put("sys/class/kfd/kfd/topology/nodes/0/gpu_id", 0);
        node.put(
            "sys/class/kfd/kfd/topology/nodes/0/properties",
            "cpu_cores_count 8\nsimd_count 0",
        );
        node.sandbox
            .sh("cd root/sys/class; mkdir -p drm kfd/kfd/proc kfd/kfd/topology/nodes/0/io_links");
        node.link("card0", "0000:03:00.0");
        node.put("sys/devices/pci/0000:03:00.0/vendor", "0x1a03");
        for (card, model) in models.iter().enumerate() {
            let address = format!("0000:{:02x}:00.0", bus(card));
            node.link(&format!("card{} renderD{}", models.len() - card, 200 + card), &address);
            node.sandbox.sh(&format!("ln -s root/sys/devices/pci/{address} card{card}"));
            node.add_sensors(card, *model);
            node.add_device(card, card, 0, *model);
        }
        node
    }

    fn link(&self, names: &str, address: &str) {
        let own = format!("devices/pci/{address}/drm");
        self.sandbox.sh(&format!(
            "cd root/sys; for name in {names}; do mkdir -p {own}/$name bus/pci/drivers/amdgpu
            ln -s ../../../{address} {own}/$name/device; ln -s ../../{own}/$name class/drm/$name; done"
        ));
    }

    fn add_sensors(&self, card: usize, (id, _): Model) {
        let put = |file: &str, text: &dyn Display| {
            self.sandbox.put(&format!("card{card}/{file}"), text);
        };
        put("vendor", &"0x1002");
        put("device", &id);
        put("vbios_version", &"113-D67301-063");
        put("power/runtime_status", &"active");
        put("gpu_busy_percent", &(70 + card));
        put("mem_busy_percent", &(30 + card));
        put("mem_info_vram_used", &((5000 + card) << 20));
        put("mem_info_vram_total", &(64u64 << 30));
        for (file, text) in [
            ("name", "amdgpu".to_owned()),
            ("power1_average", format!("25{card}000000")),
            ("temp1_label", "edge".into()),
            ("temp1_input", format!("6{card}000")),
            ("temp2_label", "junction".into()),
            ("temp2_input", format!("8{card}000")),
            ("in0_label", "vddgfx".into()),
            ("freq1_input", "1700000000".into()),
            ("freq2_input", "1600000000".into()),
        ] {
            put(&format!("hwmon/hwmon4/{file}"), &text);
        }
        for (file, joules) in [("gpu_metrics", 9000), ("later_metrics", 9100)] {
            std::fs::write(self.sandbox.path(&format!("card{card}/{file}")), metrics(joules))
                .unwrap();
        }
    }

    /// What ROCm counts as device `number`, with the id `100<number>`.
    pub fn add_device(&self, number: usize, card: usize, partition: usize, model: Model) {
        let (location, minor, architecture) = (bus(card) << 8 | partition, 200 + number, model.1);
        let directory = format!("sys/class/kfd/kfd/topology/nodes/{}", 8 + number);
        self.put(&format!("{directory}/gpu_id"), format!("100{number}"));
        self.put(&format!("{directory}/name"), "gpu");
        self.put(
            &format!("{directory}/properties"),
            format!(
                "cpu_cores_count 0\nsimd_count 416\ngfx_target_version {architecture}\n\
                 location_id {location}\ndomain 0\ndrm_render_minor {minor}\nhive_id 0\n\
                 array_count 8\nsimd_arrays_per_engine 1\ncu_per_simd_array 13\nunique_id {}",
                0xabc0 + number
            ),
        );
        self.sandbox.sh(&format!("mkdir root/{directory}/io_links"));
        self.put(&format!("dev/dri/renderD{minor}"), "");
    }

    pub fn put(&self, path: &str, text: impl Display) {
        self.sandbox.put(&format!("root/{path}"), text);
    }

    /// `variables` are separated by spaces, as in `ROCR=0,1 SLURM_GPUS_ON_NODE=2`. A name without
    /// `_` gets `_VISIBLE_DEVICES`.
    pub fn perfrig(&self, variables: &str, words: &str) -> Command {
        let mut command = self.sandbox.perfrig(words);
        for (name, value) in variables.split(' ').filter_map(|pair| pair.split_once('=')) {
            let ending = if name.contains('_') { "" } else { "_VISIBLE_DEVICES" };
            command.env(format!("{name}{ending}"), value);
        }
        command.env("PERFRIG_SYSROOT", self.sandbox.path("root"));
        command
    }

    pub fn run(&self, variables: &str, script: &str) -> Measured {
        self.measure(self.perfrig(variables, "run -o out --interval 0.1 --"), script)
    }

    /// `command` lacks only its program.
    pub fn measure(&self, mut command: Command, script: &str) -> Measured {
        self.sandbox.sh("rm -rf out");
        self.sandbox.put("program", format!("{HELPERS}{script}"));
        self.read(command.args(["sh", "program"]).expect(0))
    }

    pub fn read(&self, ran: Ran) -> Measured {
        let experiment = self.sandbox.read_json("out/experiment.json");
        let all = |value: &Value, key: &str| value[key].as_array().cloned().unwrap_or_default();
        let ranks = all(&experiment["passes"][0], "ranks");
        let outcomes = ranks.iter().flat_map(|rank| all(rank, "outcomes"));
        let tables = outcomes.flat_map(|outcome| all(&outcome, "series")).collect();
        assert!(ran.warnings().is_empty(), "{}", ran.stderr);
        Measured { tables, summary: Vec::from_iter(ran.stderr.split_whitespace()).join(" ") }
    }
}

pub struct Measured {
    /// Those of all ranks.
    tables: Vec<Value>,
    /// With each run of spaces as one.
    pub summary: String,
}

impl Measured {
    pub fn gpus(&self) -> Vec<&str> {
        let names = self.tables.iter().filter_map(|table| table["name"].as_str());
        let mut names = Vec::from_iter(names.filter(|name| name.starts_with("GPU")));
        names.sort();
        names
    }

    pub fn column(&self, table: &str, name: &str) -> &Value {
        let table = self.tables.iter().find(|it| it["name"] == table).unwrap();
        let mut columns = table["columns"].as_array().unwrap().iter();
        columns.find(|column| column["name"] == name).unwrap_or(&Value::Null)
    }

    /// `expected` has columns and their values. `-` stands for one that was not measured.
    #[track_caller]
    pub fn assert_table(&self, table: &str, expected: &str) {
        for pair in Vec::from_iter(expected.split(' ')).chunks(2) {
            let found = self.column(table, pair[0])["value"].as_f64();
            let rounded = found.map(|value| (value * 1e6).round() / 1e6);
            assert_eq!(rounded, pair[1].parse().ok(), "{table}.{}: {}", pair[0], self.summary);
        }
    }

    #[track_caller]
    pub fn assert_silent(&self) {
        let is_silent = !self.summary.to_lowercase().contains("gpu");
        assert!(self.gpus().is_empty() && is_silent, "{}", self.summary);
    }
}
