//! Which GPUs are the job's, by the rules of `CUDA_VISIBLE_DEVICES`.

#[derive(Clone)]
pub struct Identity {
    /// The card's.
    pub uuid: String,
    pub model: String,
    /// A MIG instance's number and UUID.
    pub instance: Option<(u32, String)>,
    /// False on a node where CUDA may count devices that NVML does not, or the other way round.
    pub is_in_order: bool,
}

#[derive(Debug, PartialEq)]
pub enum Selection {
    /// Their positions, in CUDA's order.
    Given(Vec<usize>),
    /// Only use will tell.
    Unknown,
}

impl Identity {
    fn answers_to(&self, word: &str) -> bool {
        let starts = |whole: &str, start| whole.to_ascii_lowercase().starts_with(start);
        match (&self.instance, &word.split('/').collect::<Vec<_>>()[..]) {
            (None, _) => starts(&self.uuid, word),
            // The older form: MIG-<card>/<GPU instance>/<compute instance>.
            (Some((id, _)), [card, instance, _]) => {
                card.strip_prefix("mig-").is_some_and(|card| starts(&self.uuid, card))
                    && instance.parse() == Ok(*id)
            }
            (Some((_, uuid)), _) => starts(uuid, word) || starts(&self.uuid, word),
        }
    }
}

impl Selection {
    pub fn from_environment(gpus: &[Identity]) -> Self {
        let variable = |name| std::env::var(name).ok();
        let by_address = variable("CUDA_DEVICE_ORDER").is_some_and(|order| order == "PCI_BUS_ID");
        variable("CUDA_VISIBLE_DEVICES")
            .map_or(Self::Unknown, |list| Self::of(&list, by_address, gpus))
    }

    /// Whether that is clear without asking NVML. Slurm spells it `NoDevFiles`.
    pub fn hides_all() -> bool {
        let list = std::env::var("CUDA_VISIBLE_DEVICES");
        list.is_ok_and(|list| matches!(list.trim(), "" | "-1" | "NoDevFiles"))
    }

    /// `gpus` are in the order of their PCI addresses.
    fn of(list: &str, by_address: bool, gpus: &[Identity]) -> Self {
        // Unless told otherwise, CUDA puts the fastest first, by a rule that is not published.
        let is_known =
            |gpu: &Identity| gpu.is_in_order && (by_address || gpu.model == gpus[0].model);
        let mut given = Vec::new();
        for word in list.split(',').map(|word| word.trim().to_ascii_lowercase()) {
            let found: Vec<_> = match word.parse::<usize>() {
                Ok(_) if !gpus.iter().all(is_known) => return Self::Unknown,
                Ok(index) => (index < gpus.len()).then_some(index).into_iter().collect(),
                Err(_) if word.starts_with("gpu-") || word.starts_with("mig-") => {
                    (0..gpus.len()).filter(|at| gpus[*at].answers_to(&word)).collect()
                }
                Err(_) if word.starts_with(|letter: char| letter.is_ascii_digit()) => {
                    return Self::Unknown;
                }
                Err(_) => Vec::new(),
            };
            match found[..] {
                // CUDA stops at the first entry that names no device.
                [] => break,
                [one] if !given.contains(&one) => given.push(one),
                _ => return Self::Unknown,
            }
        }
        Self::Given(given)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Selection::{Given, Unknown};
    use super::*;

    fn node(models: &[&str]) -> Vec<Identity> {
        let gpu = |(at, model): (usize, &&str)| Identity {
            uuid: format!("GPU-a{at}00-ff"),
            model: model.to_string(),
            instance: None,
            is_in_order: true,
        };
        models.iter().enumerate().map(gpu).collect()
    }

    #[test]
    fn indices_and_uuids_count_up_to_the_first_bad_entry() {
        let gpus = node(&["A100"; 3]);
        for (list, expected) in [
            ("2,1", Given(vec![2, 1])),
            ("0,2,-1,1", Given(vec![0, 2])),
            ("1,7,0", Given(vec![1])),
            ("GPU-A2, GPU-a000-ff", Given(vec![2, 0])),
            ("GPU-b", Given(vec![])),
            ("", Given(vec![])),
            ("GPU-a", Unknown),
            ("1,1", Unknown),
        ] {
            assert_eq!(Selection::of(list, false, &gpus), expected, "{list}");
        }
    }

    #[test]
    fn among_mixed_models_an_index_needs_the_order_of_addresses() {
        let gpus = node(&["T400", "A100"]);
        assert_eq!(Selection::of("0", false, &gpus), Unknown);
        assert_eq!(Selection::of("0", true, &gpus), Given(vec![0]));
        assert_eq!(Selection::of("GPU-a1", false, &gpus), Given(vec![1]));
    }

    #[test]
    fn an_instance_is_named_in_either_form() {
        let instance = |id: u32| Identity {
            instance: Some((id, format!("MIG-c{id}"))),
            is_in_order: false,
            ..node(&["A100"])[0].clone()
        };
        let gpus = [instance(3), instance(5)];
        assert_eq!(Selection::of("MIG-c5", false, &gpus), Given(vec![1]));
        assert_eq!(Selection::of("MIG-GPU-a000-ff/3/0", false, &gpus), Given(vec![0]));
        assert_eq!(Selection::of("0", true, &gpus), Unknown);
    }

    proptest! {
        #[test]
        fn any_list_names_each_gpu_at_most_once(list in "(([0-4]|GPU-a[0-3]?|\\PC{0,3}),?){0,5}") {
            if let Given(given) = Selection::of(&list, false, &node(&["A100"; 3])) {
                let distinct: std::collections::BTreeSet<_> = given.iter().filter(|at| **at < 3).collect();
                prop_assert_eq!(distinct.len(), given.len());
            }
        }
    }
}
