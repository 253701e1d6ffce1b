//! A new job script, from the site's template or perfrig's.

use std::path::Path;

use super::{Resources, check_interpreter, directives_end, header_end, quote};
use crate::jobs::Error;

const USUAL: &str = "#!/bin/bash\n{{directives}}\n\n{{modules}}\n{{run}}\n";
const PLACEHOLDERS: [&str; 3] = ["directives", "modules", "run"];

pub struct Template(String);

impl Default for Template {
    fn default() -> Self {
        Self(USUAL.into())
    }
}

/// The word between the braces, if the line holds such a pair.
fn placeholder(line: &str) -> Option<String> {
    let name = line.split_once("{{")?.1.split_once("}}")?.0.trim();
    name.chars()
        .all(|letter| letter.is_ascii_alphabetic() || letter == '_')
        .then(|| name.to_ascii_lowercase())
}

impl Template {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = super::read(path)?;
        check_interpreter(&text, path)?;
        let (mut seen, mut has_commands) = (Vec::new(), false);
        for (line, number) in text.lines().zip(1..) {
            let wrong =
                |why: &str| Error::Invalid(format!("{}, line {number}: {why}", path.display()));
            let line = line.trim();
            let is_remark = line.starts_with('#') && !line.starts_with("#SBATCH");
            let Some(name) = placeholder(line).filter(|_| !is_remark) else {
                has_commands |= !line.is_empty() && !line.starts_with('#');
                continue;
            };
            if !PLACEHOLDERS.contains(&&*name) {
                let hint = perfrig_settings::suggest(&name, PLACEHOLDERS);
                return Err(wrong(&format!("there is no {{{{{name}}}}}; {hint}")));
            } else if !line.starts_with("{{") || line.find("}}") != Some(line.len() - 2) {
                return Err(wrong(&format!("give {{{{{name}}}}} a line of its own")));
            } else if seen.contains(&name) {
                return Err(wrong(&format!("this is the second {{{{{name}}}}}; remove one")));
            } else if name == "directives" && has_commands {
                return Err(wrong("sbatch stops reading at the first command; move this up"));
            }
            has_commands |= name != "directives";
            seen.push(name);
        }
        match PLACEHOLDERS.iter().find(|wanted| !seen.iter().any(|name| name == *wanted)) {
            Some(name) => {
                Err(Error::Invalid(format!("{}: add a line with {{{{{name}}}}}", path.display())))
            }
            None => Ok(Self(text)),
        }
    }

    /// `tracking` are the lines that note its start and end. `run` measures, in `directory`.
    pub fn fill(
        &self,
        resources: &Resources,
        tracking: &str,
        directory: &Path,
        run: &str,
    ) -> Result<String, Error> {
        let mut modules = String::new();
        if !resources.modules.is_empty() {
            modules += "command -v module >/dev/null || . /etc/profile\n";
        }
        for module in &resources.modules {
            modules += &format!("module load {} || exit\n", quote(module)?);
        }
        // What follows in the template must not hide a failure.
        let run = format!("cd {} || exit\n{run}\nperfrig_status=$?\n", quote(directory)?);
        let directives = resources.directives();
        let filled = |line: &str| match placeholder(line).filter(|_| line.trim().starts_with("{{"))
        {
            Some(name) if name == "directives" => directives.clone(),
            Some(name) if name == "modules" => modules.clone(),
            Some(_) => run.clone(),
            None => format!("{line}\n"),
        };
        let mut script: String = self.0.lines().map(filled).collect();
        match script.trim_end().strip_suffix("perfrig_status=$?") {
            Some(before) => script.truncate(before.len()),
            None => script += "exit \"${perfrig_status:-1}\"\n",
        }
        let at = directives_end(&script);
        let gap = if header_end(&script) > at { "" } else { "\n" };
        script.insert_str(at, &format!("\n{tracking}{gap}"));
        Ok(script)
    }
}
