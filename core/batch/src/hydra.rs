//! The process by which MPICH's launcher starts a node's ranks. It knows what they are not told.

use perfrig_machine::process::Stat;

/// How many shells and wrappers may stand between it and a rank.
const MOST_ANCESTORS: usize = 16;

pub struct Proxy(u32);

impl Proxy {
    pub fn above() -> Option<Self> {
        let parent = |(_, stat): &(u32, Stat)| Some((stat.parent, Stat::of(stat.parent)?));
        let own = std::process::id();
        let mut ancestors =
            std::iter::successors(Some((own, Stat::of(own)?)), parent).take(MOST_ANCESTORS);
        ancestors.find(|(_, stat)| stat.name().ends_with("pmi_proxy")).map(|(pid, _)| Self(pid))
    }

    fn words(&self, file: &str) -> Vec<String> {
        let bytes = std::fs::read(format!("/proc/{}/{file}", self.0)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split('\0').map(Into::into).collect()
    }

    /// The host and port of the `mpirun` that started it.
    pub fn control_port(&self) -> Option<String> {
        self.words("cmdline").into_iter().skip_while(|word| word != "--control-port").nth(1)
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let value = |word: &String| Some(word.strip_prefix(name)?.strip_prefix('=')?.into());
        self.words("environ").iter().find_map(value)
    }
}
