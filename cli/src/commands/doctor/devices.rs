//! What the backends for GPUs say of this machine.

use perfrig_experiment::Settings;
use perfrig_host::Plugins;
use perfrig_host::counting::Devices;
use perfrig_sdk::Error;

use super::{Check, State};

fn refused(what: &str, why: &Error) -> Check {
    let remedy = Some(why.remedy().to_owned()).filter(|it| !it.is_empty());
    Check { remedy, ..Check::new(what, State::Unavailable, why.reason().into()) }
}

fn check(mut devices: Devices) -> Check {
    let what = format!("{}: kernels and counters", devices.plugin);
    let hardware = match devices.hardware.clone() {
        Ok(hardware) => hardware,
        Err(why) => return refused(&what, &why),
    };
    let first = devices.catalog().ok().and_then(|it| it.groups.into_iter().next());
    let group = first.and_then(|it| devices.resolve(&it.name).ok());
    if let Some(why) = group.iter().flat_map(|it| &it.events).find_map(|it| it.absent.as_ref()) {
        return Check { state: State::Partly, ..refused(&what, why) };
    }
    let details = hardware.details.iter().map(|(label, value)| format!("; {label}: {value}"));
    Check::new(&what, State::Works, hardware.name + &details.collect::<String>())
}

pub fn checks(plugins: &Plugins, settings: (&Settings, &[String])) -> Vec<Check> {
    Devices::all(plugins, settings, None, &[]).into_iter().map(check).collect()
}
