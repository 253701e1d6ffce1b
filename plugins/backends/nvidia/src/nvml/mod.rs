//! The node's GPUs, as NVIDIA's management library shows them.

mod gpm;
mod meter;
mod owners;
mod pcie;
mod usage;
mod visible;

use std::path::Path;
use std::sync::OnceLock;

use nvml_wrapper::error::{NvmlError, nvml_try};
use nvml_wrapper::{Device, Nvml};
use perfrig_machine::{entries, read_line};
use perfrig_sdk::{Error, Result};

pub use self::meter::{Meter, table};
pub use self::owners::{Owner, Owners, PASS_VARIABLE};
pub use self::usage::Usage;
pub use self::visible::{Identity, Selection};

const NVIDIA_VENDOR: &str = "0x10de";
const DISPLAY_CLASS: &str = "0x03";

/// What CUDA calls a device: a GPU, or a MIG instance of one.
pub struct Gpu {
    pub identity: Identity,
    /// As `nvidia-smi` numbers the card when it sees the whole node.
    pub number: u32,
    pub device: Device<'static>,
    pub card: Device<'static>,
}

/// Every run asks this, so it only looks for two files.
pub fn has_driver(sysroot: &Path) -> bool {
    ["proc/driver/nvidia", "dev/nvidiactl"].iter().any(|file| sysroot.join(file).exists())
}

pub fn why_no_driver(sysroot: &Path) -> Error {
    let is_gpu = |(_, device): &(String, std::path::PathBuf)| {
        read_line(device.join("vendor")).as_deref() == Some(NVIDIA_VENDOR)
            && read_line(device.join("class")).is_some_and(|class| class.starts_with(DISPLAY_CLASS))
    };
    if entries(sysroot.join("sys/bus/pci/devices")).iter().any(is_gpu) {
        let reason = "there is an NVIDIA GPU, but no GPU driver is loaded";
        return Error::unavailable(reason, "install NVIDIA's driver");
    }
    Error::unavailable("there is no NVIDIA GPU and no GPU driver", "use a node that has one")
}

/// It stays open, because opening it can take seconds.
pub fn library() -> Result<&'static Nvml> {
    static NVML: OnceLock<Result<Nvml>> = OnceLock::new();
    let explain = |error| {
        let (reason, remedy): (String, _) = match error {
            NvmlError::LibloadingError(_) => (
                "NVIDIA's driver is loaded, but its libnvidia-ml.so.1 is not found".into(),
                "add its directory to LD_LIBRARY_PATH, or start the container with --nv or --gpus",
            ),
            NvmlError::LibRmVersionMismatch => (
                "libnvidia-ml.so.1 is of another version than the loaded driver".into(),
                "an administrator can restart the node",
            ),
            other => (format!("NVML does not start: {other}"), "see what nvidia-smi says"),
        };
        Error::unavailable(reason, remedy)
    };
    NVML.get_or_init(|| Nvml::init().map_err(explain)).as_ref().map_err(Error::clone)
}

/// The major version of the newest CUDA that the driver runs.
pub fn cuda_major(sysroot: &Path) -> Option<i32> {
    let nvml = has_driver(sysroot).then(library)?.ok()?;
    nvml.sys_cuda_driver_version().ok().map(|version| version / 1000)
}

/// The driver lists all of the node's cards, even where a job may use only some.
pub fn number_at(sysroot: &Path, pci_address: &str) -> Option<u32> {
    // The domain has four digits or eight.
    let parts = |text: &str| -> Option<Vec<u32>> {
        text.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect()
    };
    let cards = entries(sysroot.join("proc/driver/nvidia/gpus"));
    let mut cards: Vec<_> = cards.iter().filter_map(|(address, _)| parts(address)).collect();
    cards.sort();
    cards.binary_search(&parts(pci_address)?).ok().map(|number| number as u32)
}

#[allow(unsafe_code)]
fn instance_id(device: &Device) -> Option<u32> {
    let (get, mut id) = (device.nvml().lib().nvmlDeviceGetGpuInstanceId.as_ref().ok()?, 0);
    // SAFETY: the handle is valid while NVML is open, and the function writes one number.
    nvml_try(unsafe { get(device.handle(), &mut id) }).ok().map(|()| id)
}

/// Those that this process may use, in the order of their PCI addresses.
pub fn gpus(sysroot: &Path) -> Result<Vec<Gpu>> {
    let (nvml, mut gpus) = (library()?, Vec::new());
    let mut is_complete = true;
    for index in 0..nvml.device_count()? {
        let (card, uuid) =
            match nvml.device_by_index(index).and_then(|card| Ok((card.uuid()?, card))) {
                Ok((uuid, card)) => (card, uuid),
                // CUDA does not count one that is closed to the job, but may count one that is lost.
                Err(error) => {
                    is_complete &= matches!(error, NvmlError::NoPermission);
                    continue;
                }
            };
        let number = card.pci_info().ok().and_then(|pci| number_at(sysroot, &pci.bus_id));
        let mut add = |device: Device<'static>, instance: Option<(u32, String)>| {
            let model = device.name().unwrap_or_default();
            let identity = Identity { uuid: uuid.clone(), model, instance, is_in_order: true };
            let card = nvml.device_by_index(index).ok()?;
            gpus.push(Gpu { identity, number: number.unwrap_or(index), device, card });
            Some(())
        };
        if !card.mig_mode().is_ok_and(|mode| mode.current != 0) {
            add(card, None);
            continue;
        }
        is_complete = false;
        let slots = 0..card.mig_device_count().unwrap_or(0);
        for device in slots.filter_map(|slot| card.mig_device_by_index(slot).ok()) {
            if let Some(instance) = instance_id(&device).zip(device.uuid().ok()) {
                add(device, Some(instance));
            }
        }
    }
    gpus.iter_mut().for_each(|gpu| gpu.identity.is_in_order = is_complete);
    gpus.sort_by_key(|gpu| gpu.number);
    Ok(gpus)
}

impl Gpu {
    pub fn table_name(&self) -> String {
        match &self.identity.instance {
            Some((id, _)) => format!("GPU{}_MIG{id}", self.number),
            None => format!("GPU{}", self.number),
        }
    }

    /// CUPTI's name for a chip of its kind. Only a process that has started CUDA can ask for it.
    pub fn chip(&self) -> Option<&'static str> {
        let capability = self.card.cuda_compute_capability().ok()?;
        Some(match (capability.major, capability.minor) {
            (7, 0) => "GV100",
            (7, 5) => "TU102",
            (8, 0) => "GA100",
            (8, 6) => "GA102",
            (8, 9) => "AD102",
            (9, 0) => "GH100",
            (10, 0) => "GB100",
            (10, 3) => "GB110",
            (12, 0) => "GB202",
            _ => return None,
        })
    }
}
