//! The node's cards, and what ROCm sees of them.

use std::path::{Path, PathBuf};

use perfrig_machine::{entries, read_line};
use rustix::fs::{Access, access};

const AMD: &str = "0x1002";
/// The PCI ids of the MI250X and the MI250.
const TWO_DIES: [&str; 2] = ["0x7408", "0x740c"];
const MI300A: &str = "0x74a0";

/// One PCI device, with its sensors.
pub struct Card {
    /// Its position among all of the node's, in the order of their addresses.
    pub number: usize,
    pub directory: PathBuf,
    address: Address,
    pub devices: Vec<Device>,
}

/// What ROCm calls a GPU: a card, or a partition of one.
#[derive(Clone, Default)]
pub struct Device {
    /// Its position among those that this process may use.
    pub index: usize,
    /// The driver's name for it in each process's files.
    pub id: u64,
    /// 0 if it has none.
    pub unique_id: u64,
    /// 90010 is gfx90a.
    pub architecture: u64,
}

/// The domain; and the bus, slot and function in 16 bits.
type Address = (u64, u64);

/// `0000:c1:00.0`
fn parse_address(text: &str) -> Option<Address> {
    let parts = text.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok());
    let [domain, bus, slot, function] = parts.collect::<Option<Vec<_>>>()?[..] else { return None };
    Some((domain.into(), u64::from(bus) << 8 | u64::from(slot) << 3 | u64::from(function)))
}

fn property(properties: &str, name: &str) -> Option<u64> {
    properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

/// Opening a GPU would wake it. This asks the job's control group too.
fn may_use(path: PathBuf) -> bool {
    access(path, Access::READ_OK | Access::WRITE_OK).is_ok()
}

/// Every run asks this, so it only looks for one file.
pub fn has_driver(root: &Path) -> bool {
    root.join("sys/class/kfd").exists()
}

pub fn has_nvidia_driver(root: &Path) -> bool {
    ["proc/driver/nvidia", "dev/nvidiactl"].iter().any(|file| root.join(file).exists())
}

/// All of the node's. One that is closed to this process has no devices.
pub fn cards(root: &Path) -> Vec<Card> {
    let card = |(name, path): (String, PathBuf)| {
        name.strip_prefix("card")?.parse::<u32>().ok()?;
        let directory = path.join("device").canonicalize().ok()?;
        let address = parse_address(directory.file_name()?.to_str()?)?;
        (read_line(directory.join("vendor"))? == AMD).then_some(())?;
        Some(Card { number: 0, directory, address, devices: Vec::new() })
    };
    let mut cards: Vec<_> =
        entries(root.join("sys/class/drm")).into_iter().filter_map(card).collect();
    cards.sort_by_key(|card| card.address);
    cards.iter_mut().enumerate().for_each(|(number, card)| card.number = number);

    let mut nodes = entries(root.join("sys/class/kfd/kfd/topology/nodes"));
    nodes.retain(|_| may_use(root.join("dev/kfd")));
    nodes.sort_by_key(|(name, _)| name.parse::<u32>().ok());
    let devices = nodes.iter().filter_map(|(_, node)| device(root, node));
    for (index, (address, device)) in devices.enumerate() {
        // A partition has its number in place of the function.
        let at = |address| cards.iter().position(|card| card.address == address);
        if let Some(card) = at(address).or_else(|| at((address.0, address.1 & !7))) {
            cards[card].devices.push(Device { index, ..device });
        }
    }
    cards
}

/// `None` for a CPU, and for a GPU that is closed to this process. ROCm counts neither.
fn device(root: &Path, node: &Path) -> Option<(Address, Device)> {
    let properties = read_line(node.join("properties"))?;
    let number = |name| property(&properties, name);
    number("simd_count").filter(|count| *count > 0)?;
    may_use(root.join(format!("dev/dri/renderD{}", number("drm_render_minor")?))).then_some(())?;
    let device = Device {
        index: 0,
        id: read_line(node.join("gpu_id"))?.parse().ok()?,
        unique_id: number("unique_id").unwrap_or(0),
        architecture: number("gfx_target_version").unwrap_or(0),
    };
    Some(((number("domain").unwrap_or(0), number("location_id")? & 0xffff), device))
}

impl Card {
    fn text(&self, file: &str) -> String {
        read_line(self.directory.join(file)).unwrap_or_default()
    }

    pub fn model(&self) -> String {
        let name = Some(self.text("product_name")).filter(|name| !name.is_empty());
        name.unwrap_or_else(|| format!("AMD GPU {}", self.text("device")).trim_end().into())
    }

    pub fn hwmon(&self) -> PathBuf {
        let all = self.directory.join("hwmon");
        entries(&all).into_iter().next().map_or(all, |(_, path)| path)
    }

    pub fn is_partitioned(&self) -> bool {
        let mode = self.text("current_compute_partition");
        self.devices.len() > 1 || ["DPX", "TPX", "QPX", "CPX"].contains(&mode.as_str())
    }

    pub fn is_one_of_two_dies(&self) -> bool {
        TWO_DIES.contains(&self.text("device").as_str())
    }

    /// Whether it shares its package and its memory with CPUs. Only those have a northbridge.
    pub fn is_apu(&self) -> bool {
        self.text("device") == MI300A
            || read_line(self.hwmon().join("in1_label")).is_some_and(|label| label == "vddnb")
    }

    /// The unit of energy is documented only from the MI200 on, and not for Radeons.
    pub fn counts_energy(&self) -> bool {
        self.devices.iter().any(|it| matches!(it.architecture, 90010 | 90400..100_000))
    }
}
