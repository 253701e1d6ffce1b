//! Prints the passes that `run --dry-run` finds.

use perfrig_experiment::Masked;
use perfrig_experiment::privacy::mask_command;
use perfrig_host::PlannedPass;
use perfrig_sdk::OsText;
use perfrig_settings::format::shell_word;

use crate::output::{self, Failure, Format};

fn word(text: &OsText) -> String {
    String::from_utf8_lossy(&shell_word(text.as_os_str())).into()
}

pub fn print(mut passes: Vec<PlannedPass>, format: Format) -> Result<(), Failure> {
    Masked::default().apply(passes.iter_mut().map(|planned| &mut planned.pass));
    for PlannedPass { command, .. } in &mut passes {
        *command = mask_command(command.iter().map(OsText::as_os_str));
    }
    let describe = |(PlannedPass { pass, command }, number): (&PlannedPass, usize)| {
        let variables =
            pass.environment.iter().map(|(name, value)| format!("{name}={}", word(value)));
        let filter =
            pass.filter.as_deref().and_then(|text| perfrig_profile::Filter::parse(text).ok());
        let rows = [
            ("command", command.iter().map(word).collect::<Vec<_>>().join(" ")),
            ("processes", pass.processes.to_string()),
            ("threads", pass.threads.map(|it| it.to_string()).unwrap_or_default()),
            ("environment", variables.collect::<Vec<_>>().join(" ")),
            ("sources", pass.sources.join(", ")),
            ("interval", format!("{} s", pass.interval)),
            ("groups", pass.groups.join(", ")),
            (
                "stack samples",
                pass.stack_rate.map(|it| format!("{it} a second")).unwrap_or_default(),
            ),
            ("throttling", if pass.throttle { "on" } else { "off" }.into()),
            ("excluded", pass.exclude.join(", ")),
            (
                "filter patterns",
                filter.map(|it| it.pattern_count().to_string()).unwrap_or_default(),
            ),
            (
                "timeline",
                pass.trace_bytes.map(|it| format!("at most {it} bytes")).unwrap_or_default(),
            ),
        ];
        let rows: Vec<_> = rows
            .into_iter()
            .filter(|row| !row.1.is_empty())
            .map(|(name, value)| vec![name.into(), value])
            .collect();
        let heading = output::table(
            "",
            &[vec![format!("Pass {number} of {}", passes.len()), pass.label.clone()]],
        );
        heading + &output::table("  ", &rows)
    };
    output::result(
        format,
        &passes,
        &passes.iter().zip(1..).map(describe).collect::<Vec<_>>().join("\n"),
    )
}
