use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use perfrig_sdk::OsText;

/// What a program gets on top of perfrig's own environment.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub variables: BTreeMap<String, OsText>,
    pub list_entries: BTreeMap<String, Vec<OsText>>,
}

impl Environment {
    /// Replaces the user's value, and one that was set earlier.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<OsText>) {
        self.variables.insert(name.into(), value.into());
    }

    /// Adds to a list with colons, such as `LD_PRELOAD`. Entries keep the order in which they were
    /// given, and all come before the value that the variable would have without them.
    pub fn prepend(&mut self, name: impl Into<String>, entry: impl Into<OsText>) {
        let (entries, entry) = (self.list_entries.entry(name.into()).or_default(), entry.into());
        if !entries.contains(&entry) {
            entries.push(entry);
        }
    }

    /// The program's whole environment: the `inherited` variables that stay, and then the others.
    pub(crate) fn over(
        &self,
        inherited: impl Iterator<Item = (OsString, OsString)>,
    ) -> Vec<(OsString, OsString)> {
        let mut all: Vec<_> = inherited.collect();
        let mut replace = |name: &str, value: &dyn Fn(Option<&OsStr>) -> OsString| {
            let earlier = all.iter().find(|(known, _)| known == name);
            let value = value(earlier.map(|(_, value)| value.as_os_str()));
            all.retain(|(known, _)| known != name);
            all.push((name.into(), value));
        };
        for (name, value) in &self.variables {
            replace(name, &|_| value.as_os_str().into());
        }
        for (name, entries) in &self.list_entries {
            replace(name, &|earlier| {
                let earlier = earlier.filter(|value| !value.is_empty());
                let list = entries.iter().map(OsText::as_os_str).chain(earlier);
                Vec::from_iter(list).join(OsStr::new(":"))
            });
        }
        all
    }
}

impl Extend<(String, OsText)> for Environment {
    /// Sets each variable.
    fn extend<T: IntoIterator<Item = (String, OsText)>>(&mut self, variables: T) {
        self.variables.extend(variables);
    }
}

impl From<BTreeMap<String, OsText>> for Environment {
    fn from(variables: BTreeMap<String, OsText>) -> Self {
        Self { variables, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn list_entries_come_before_the_value_that_was_there() {
        let mut environment = Environment::default();
        for (name, entry) in [("A", "1"), ("A", "2"), ("A", "1"), ("B", "1"), ("C", "1")] {
            environment.prepend(name, entry);
        }
        environment.set("C", "set");
        let owned = |(name, value): (&str, &str)| (name.into(), value.into());
        let inherited = [("A", "own"), ("B", ""), ("C", "own"), ("D", "own")].map(owned);
        let expected = [("D", "own"), ("A", "1:2:own"), ("B", "1"), ("C", "1:set")].map(owned);
        assert_eq!(environment.over(inherited.into_iter()), expected);
    }
}
