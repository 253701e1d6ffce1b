//! Which devices a job was given, by ROCm's rules for its variables.

use crate::topology::Device;

#[derive(Default)]
pub struct Lists {
    /// For all of ROCm.
    runtime: Option<String>,
    /// For HIP, which chooses among what the first has left.
    hip: Option<String>,
}

fn has_uuid(device: &Device, start: &str) -> bool {
    let uuid = format!("gpu-{:016x}", device.unique_id);
    device.unique_id != 0 && start.len() > "gpu-".len() && uuid.starts_with(start)
}

/// The list ends at the first entry that names no device, or several.
fn choose<'a>(list: &str, devices: &[&'a Device], ends_at_repeat: bool) -> Vec<&'a Device> {
    let mut chosen: Vec<&Device> = Vec::new();
    for word in list.split(',').map(|word| word.trim().to_ascii_lowercase()) {
        let is_named =
            |(at, it): &(usize, &&Device)| word.parse() == Ok(*at) || has_uuid(it, &word);
        let named = Vec::from_iter(devices.iter().enumerate().filter(is_named));
        let [(_, device)] = named[..] else { break };
        if chosen.iter().all(|known| known.index != device.index) {
            chosen.push(device);
        } else if ends_at_repeat {
            break;
        }
    }
    chosen
}

impl Lists {
    pub fn from_environment() -> Self {
        Self::from(|name| std::env::var(name).ok())
    }

    fn from(variable: impl Fn(&str) -> Option<String>) -> Self {
        // To HIP an empty list is no list.
        let names = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];
        let hip = names.into_iter().filter_map(&variable).find(|list| !list.is_empty());
        Self { runtime: variable("ROCR_VISIBLE_DEVICES"), hip }
    }

    /// Whether a GPU of AMD's was asked for.
    pub fn names_any(&self) -> bool {
        let is_name = |word: &str| word.parse::<u32>().is_ok() || word.starts_with("GPU-");
        self.runtime.as_ref().is_some_and(|list| list.split(',').next().is_some_and(is_name))
    }

    /// Their indices. `None` if no variable says, so that only use will tell.
    pub fn given<'a>(&self, devices: impl Iterator<Item = &'a Device>) -> Option<Vec<usize>> {
        self.runtime.as_ref().or(self.hip.as_ref())?;
        let mut left = Vec::from_iter(devices);
        left.sort_by_key(|device| device.index);
        for (list, ends_at_repeat) in [(&self.runtime, true), (&self.hip, false)] {
            left = list.as_ref().map(|list| choose(list, &left, ends_at_repeat)).unwrap_or(left);
        }
        Some(left.iter().map(|device| device.index).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(variables: &str) -> Option<Vec<usize>> {
        let device = |(index, unique_id)| Device { index, unique_id, ..Device::default() };
        let ids = [0xab01 << 48, 0xab02 << 48, 0xc, 0];
        let devices = Vec::from_iter(ids.into_iter().enumerate().map(device));
        let value = |name: &str| {
            let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            let mut found = pairs.filter(|(start, _)| name == format!("{start}_VISIBLE_DEVICES"));
            found.next().map(|(_, list)| list.to_owned())
        };
        Lists::from(value).given(devices.iter().rev())
    }

    #[test]
    fn hip_chooses_among_what_the_runtime_has_left() {
        for (variables, expected) in [
            ("ROCR=3,1", &[3, 1][..]),
            ("ROCR=3,1 HIP=1", &[1]),
            ("ROCR=3,1 CUDA=0", &[3]),
            ("ROCR=2,3 CUDA=2,3", &[]),
            ("HIP=2 CUDA=1", &[2]),
            ("HIP= CUDA=1", &[1]),
            ("ROCR=", &[]),
            ("CUDA=NoDevFiles", &[]),
        ] {
            assert_eq!(given(variables).as_deref(), Some(expected), "{variables}");
        }
        assert_eq!([given(""), given("HIP= CUDA=")], [None, None]);
    }

    #[test]
    fn a_list_ends_at_its_first_bad_entry() {
        for (variables, expected) in [
            ("ROCR=0,-1,1", &[0][..]),
            ("ROCR=1,4,0", &[1]),
            ("ROCR=1,1,0", &[1]),
            ("HIP=1,1,0", &[1, 0]),
            ("ROCR=GPU-AB02,GPU-000000000000000c,0", &[1, 2, 0]),
            ("ROCR=3,GPU-ab,0", &[3]),
            ("ROCR=GPU-0000000000000000", &[]),
            ("ROCR=GPU-", &[]),
        ] {
            assert_eq!(given(variables).as_deref(), Some(expected), "{variables}");
        }
    }
}
