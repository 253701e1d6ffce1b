//! Sensors in `/sys/class/hwmon`. Nothing there says which of them overlap, so only those of
//! known meaning are added up.

use std::io::ErrorKind;
use std::path::PathBuf;

use perfrig_machine::{KernelFile, entries, read_line};
use perfrig_sdk::{Context, Error, Result};

use crate::zone::{Meter, Sensor, Zone, column_name};

/// What a sensor sees, the widest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Node,
    Module,
    Socket,
    Unknown,
    /// A graphics card, a battery or a single core: never taken for the node.
    Part,
}

#[derive(Clone)]
struct Channel {
    /// Such as `hwmon2/power1`.
    id: String,
    chip: String,
    reach: Reach,
    path: PathBuf,
    is_power: bool,
    /// How old its value may be, or over how long it is averaged.
    seconds: f64,
}

fn reach(chip: &str, label: &str) -> Reach {
    const DEVICES: [&str; 7] = ["amdgpu", "radeon", "nouveau", "i915", "xe", "BAT", "nvme"];
    let label = label.to_ascii_lowercase();
    let labelled = |prefixes: &[&str]| prefixes.iter().any(|prefix| label.starts_with(prefix));
    if DEVICES.iter().any(|device| chip.starts_with(device)) || labelled(&["ecore"]) {
        Reach::Part
    } else if ["system", "node"].contains(&label.as_str())
        || (chip == "power_meter" && !label.contains("socket"))
    {
        Reach::Node
    } else if labelled(&["module power socket"]) {
        Reach::Module
    } else if labelled(&["esocket", "grace power socket"]) || chip == "amd_hsmp_hwmon" {
        Reach::Socket
    } else {
        Reach::Unknown
    }
}

fn channels(context: &Context) -> Vec<Channel> {
    let mut channels: Vec<Channel> = Vec::new();
    for (hwmon, top) in entries(context.path("/sys/class/hwmon")) {
        // Older drivers, ACPI's power meter among them, keep their files in `device`.
        let directories = [top.clone(), top.join("device")];
        let chip = directories.iter().find_map(|folder| read_line(folder.join("name")));
        let chip = chip.unwrap_or_default();
        let mut files: Vec<_> = directories.iter().flat_map(entries).collect();
        // The present value is better than an average.
        files.sort_by_key(|(file, _)| file.ends_with("_average"));
        for (file, path) in files {
            let Some((name, kind @ ("input" | "average"))) = file.split_once('_') else { continue };
            let (id, is_power) = (format!("{hwmon}/{name}"), name.starts_with("power"));
            if (is_power || name.starts_with("energy"))
                && channels.iter().all(|known| known.id != id)
            {
                let beside = |suffix| read_line(path.with_file_name(format!("{name}_{suffix}")));
                let label = beside("label").or_else(|| beside("oem_info")).unwrap_or_default();
                let reach = reach(&chip, &label);
                let window = beside("average_interval").filter(|_| kind == "average");
                let window = window.and_then(|milliseconds| milliseconds.parse::<u32>().ok());
                // Other drivers do not say how fresh their values are.
                let usual = if is_power { 1.0 } else { 0.1 };
                let seconds = (f64::from(window.unwrap_or(0)) / 1e3).max(usual);
                channels.push(Channel { id, chip: chip.clone(), reach, path, is_power, seconds });
            }
        }
    }
    channels
}

fn ids<'a>(channels: impl IntoIterator<Item = &'a Channel>) -> String {
    let described =
        channels.into_iter().map(|channel| format!("{} of {}", channel.id, channel.chip));
    described.collect::<Vec<_>>().join(", ")
}

/// The channels that see the most without overlap, and what they cover.
fn choose(mut channels: Vec<Channel>) -> Result<Option<(Vec<Channel>, String)>> {
    // An energy counter is better than a power reading of the same thing, and a quick sensor of
    // the sockets better than a slow one of the node.
    let rank = |channel: &Channel| {
        let is_slow = channel.seconds > 1.0;
        let reach = if is_slow { channel.reach.max(Reach::Socket) } else { channel.reach };
        (reach, is_slow, channel.reach, channel.is_power)
    };
    let Some(best) = channels.iter().map(rank).min() else { return Ok(None) };
    let unknown = channels.iter().filter(|channel| channel.reach == Reach::Unknown);
    if best.0 == Reach::Unknown && unknown.clone().count() > 1 {
        return Err(Error::unavailable(
            format!("the hwmon sensors {} may overlap", ids(unknown)),
            "name those to add up with --set energy.hwmon=hwmonN/powerN,...",
        ));
    }
    let chip =
        channels.iter().find(|channel| rank(channel) == best).map(|channel| channel.chip.clone());
    channels.retain(|channel| rank(channel) == best && Some(&channel.chip) == chip.as_ref());
    let covers = match best.2 {
        Reach::Node => {
            channels.truncate(1);
            "the node".into()
        }
        Reach::Module => "CPU and GPU modules".into(),
        Reach::Socket => "CPU sockets".into(),
        Reach::Unknown => format!("sensor {}", ids(&channels)),
        Reach::Part => return Ok(None),
    };
    Ok(Some((channels, covers)))
}

fn named(mut channels: Vec<Channel>, list: &str) -> Result<(Vec<Channel>, String)> {
    let wanted: Vec<&str> = list.split(',').map(str::trim).collect();
    if let Some(id) = wanted.iter().find(|id| channels.iter().all(|known| known.id != **id)) {
        let remedy = format!("set energy.hwmon to some of: {}", ids(&channels));
        return Err(Error::unavailable(format!("there is no hwmon sensor '{id}'"), remedy));
    }
    channels.retain(|channel| wanted.contains(&channel.id.as_str()));
    let covers = format!("sensor {}", ids(&channels));
    Ok((channels, covers))
}

fn open(channels: &[Channel], covers: &str) -> Result<Meter> {
    let open = |Channel { id, path, is_power, .. }: &Channel| {
        let sensor = match is_power {
            true => Sensor::Power(KernelFile::new(path)),
            false => Sensor::energy(path.clone(), 1e-6, None),
        };
        Zone::open(column_name(id), sensor).map_err(|error| {
            let is_closed = error.kind() == ErrorKind::PermissionDenied;
            let remedy = if is_closed { "an administrator can let a group read it" } else { "" };
            Error::unavailable(format!("{id}: {error}"), remedy)
        })
    };
    Ok(Meter {
        zones: channels.iter().map(open).collect::<Result<_>>()?,
        covers: format!("{covers} (hwmon)"),
        update_seconds: channels.iter().map(|channel| channel.seconds).fold(0.0, f64::max),
        power: None,
    })
}

pub fn find(context: &Context) -> Result<Option<Meter>> {
    let mut left = channels(context);
    if let Some(list) = context.options().optional::<String>("hwmon")? {
        let (channels, covers) = named(left, &list)?;
        return open(&channels, &covers).map(Some);
    }
    let mut first_obstacle = None;
    while let Some((chosen, covers)) = choose(left.clone())? {
        match open(&chosen, &covers) {
            Ok(meter) => return Ok(Some(meter)),
            Err(obstacle) => first_obstacle = first_obstacle.or(Some(obstacle)),
        }
        left.retain(|channel| chosen.iter().all(|failed| failed.id != channel.id));
    }
    first_obstacle.map_or(Ok(None), Err)
}
