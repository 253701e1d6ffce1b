//! Writes `remapping.spec`, from which CubeLib's `cube_remap2` makes a hierarchy of metrics.
//!
//! The unique names are those that Score-P's and Scalasca's specifications have, so that scripts
//! find them. A metric that the specification does not name would be lost, so it names all.

use std::io::{Result, Write};
use std::ops::Range;

use super::spelling::Escaped;
use crate::model::{Definitions, Metric};

pub(super) const MEMBER: &str = "remapping.spec";

enum Source {
    /// Its sum with the metrics below it.
    Sum,
    /// The time of the regions that have this paradigm and meet this condition, unless they fit a
    /// later row too. What is empty always holds.
    Where(&'static str, &'static str),
    /// It is shown only if the profile has it.
    Stored,
    /// `cube_remap2 -s` fills it in.
    Idle,
}
use Source::{Idle, Stored, Sum, Where};

/// Each with its depth under `time`, its unique name and its title.
const UNDER_TIME: &[(usize, &str, &str, Source)] = &[
    (1, "execution", "Execution", Sum),
    (2, "comp", "Computation", Where("", "")),
    (2, "mpi", "MPI", Where("mpi", "")),
    (3, "mpi_management", "Management", Where("mpi", "${role} =~ /function/")),
    (3, "mpi_synchronization", "Synchronisation", Sum),
    (4, "mpi_sync_collective", "Barriers", Where("mpi", "${role} =~ /barrier/")),
    (5, "mpi_barrier_wait", "Wait at barrier", Stored),
    (5, "mpi_barrier_completion", "Barrier completion", Stored),
    (3, "mpi_communication", "Communication", Sum),
    (
        4,
        "mpi_point2point",
        "Point-to-point",
        Where("mpi", "(${role} =~ /point2/) or (${name} =~ /^MPI_(Wait|Test)/)"),
    ),
    (5, "mpi_latesender", "Late sender", Stored),
    (5, "mpi_latereceiver", "Late receiver", Stored),
    (4, "mpi_collective", "Collective", Where("mpi", "${role} =~ /2all|all2|collective/")),
    (5, "mpi_earlyreduce", "Early reduce", Stored),
    (5, "mpi_earlyscan", "Early scan", Stored),
    (5, "mpi_latebroadcast", "Late broadcast", Stored),
    (5, "mpi_wait_nxn", "Wait at N x N", Stored),
    (5, "mpi_nxn_completion", "N x N completion", Stored),
    (4, "mpi_rma_communication", "One-sided", Where("mpi", "${role} =~ /^rma/")),
    (3, "mpi_io", "File I/O", Where("mpi", "${name} =~ /^MPI_File_/")),
    (2, "omp_time", "OpenMP", Where("openmp", "${name} =~ /omp runtime/")),
    (
        3,
        "omp_synchronization",
        "Synchronisation",
        Where("openmp", "${name} =~ /^(..omp (critical|taskwait|ordered|lock)|omp_.*lock)/"),
    ),
    (4, "omp_barrier", "Barriers", Where("openmp", "${name} =~ /^..omp (implicit )?barrier/")),
    (2, "pthread_time", "POSIX threads", Where("pthread", "")),
    (1, "omp_idle_threads", "Idle threads", Idle),
    (2, "omp_limited_parallelism", "Limited parallelism", Idle),
];

/// Whether it has the results of a trace's analysis.
pub fn has_wait_states(definitions: &Definitions) -> bool {
    UNDER_TIME
        .iter()
        .any(|(_, name, _, source)| matches!(source, Stored) && stored(definitions, name).is_some())
}

fn stored<'a>(definitions: &'a Definitions, name: &str) -> Option<&'a Metric> {
    definitions.metrics.iter().find(|metric| metric.name == name)
}

pub(super) fn write(out: &mut dyn Write, definitions: &Definitions) -> Result<()> {
    writeln!(out, "<doc>\n<mirrors>\n</mirrors>\n</doc>\n<metrics>")?;
    let mut placed = Vec::new();
    if let Some(time) = stored(definitions, Metric::TIME) {
        open_copy(out, time)?;
        write_children(out, 0..UNDER_TIME.len(), definitions, &mut placed)?;
        writeln!(out, "</metric>")?;
        placed.push(Metric::TIME);
    }
    for metric in
        definitions.metrics.iter().filter(|metric| !placed.contains(&metric.name.as_str()))
    {
        open_copy(out, metric)?;
        writeln!(out, "</metric>")?;
    }
    writeln!(out, "</metrics>")
}

fn write_children(
    out: &mut dyn Write,
    mut rows: Range<usize>,
    definitions: &Definitions,
    placed: &mut Vec<&str>,
) -> Result<()> {
    while let Some(row) = rows.next() {
        let (depth, name, title, source) = &UNDER_TIME[row];
        let end = rows.clone().find(|later| UNDER_TIME[*later].0 <= *depth).unwrap_or(rows.end);
        rows.start = end;
        let seconds = |description: &str| Metric {
            name: (*name).into(),
            display_name: (*title).into(),
            description: description.into(),
            ..Metric::time()
        };
        match (source, stored(definitions, name)) {
            // Waits are wall-clock times, and so no part of sampled CPU time.
            (Stored, Some(metric)) if definitions.samples().is_none() => {
                open_copy(out, metric)?;
                placed.push(name);
            }
            (Idle, _) => {
                open_copy(out, &seconds("Time for which OpenMP's threads had no work"))?;
                placed.push(name);
            }
            (Stored, _) | (_, Some(_)) => continue,
            (Sum | Where(..), None) => {
                writeln!(out, r#"<metric type="PREDERIVED_EXCLUSIVE">"#)?;
                describe(out, &seconds("A part of the time, by the kind of region"))?;
                let kind = "${perfrig_kind}[${calculation::callpath::id}]";
                let time = "(metric::time(e) - metric::omp_idle_threads(e))";
                writeln!(
                    out,
                    "<cubepl>{{ ${{share}} = 0; if (({kind} >= {row}) and ({end} > {kind})) {{ ${{share}} = 1; }}; return ${{share}} * {time}; }}</cubepl>"
                )?;
                if row == 0 {
                    writeln!(out, "<cubeplinit>{}</cubeplinit>", classification())?;
                }
            }
        }
        write_children(out, row + 1..end, definitions, placed)?;
        writeln!(out, "</metric>")?;
    }
    Ok(())
}

/// Gives each call path the row of its metric. What samples found inside MPI belongs to that call.
fn classification() -> String {
    let test = |(row, (.., source)): (usize, &(_, _, _, Source))| {
        let Where(paradigm, condition) = source else { return None };
        let condition = if condition.is_empty() { "1 == 1" } else { condition };
        Some(format!(
            "  if ((${{paradigm}} =~ /^{paradigm}/) and ({condition})) {{ ${{perfrig_kind}}[${{path}}] = {row}; }};\n"
        ))
    };
    let tests = String::from_iter(UNDER_TIME.iter().enumerate().filter_map(test));
    format!(
        r#"{{
global(perfrig_kind);
${{path}} = 0;
while (${{cube::#callpaths}} > ${{path}}) {{
  ${{region}} = ${{cube::callpath::calleeid}}[${{path}}];
  ${{caller}} = ${{cube::callpath::parent::id}}[${{path}}];
  ${{paradigm}} = ${{cube::region::paradigm}}[${{region}}];
  ${{role}} = ${{cube::region::role}}[${{region}}];
  ${{name}} = ${{cube::region::name}}[${{region}}];
{tests}  ${{in_mpi}}[${{path}}] = 0;
  if (${{paradigm}} eq "mpi") {{ ${{in_mpi}}[${{path}}] = 1; }};
  if (${{caller}} >= 0) {{
    if (${{in_mpi}}[${{caller}}] == 1) {{ ${{in_mpi}}[${{path}}] = 1; ${{perfrig_kind}}[${{path}}] = ${{perfrig_kind}}[${{caller}}]; }};
  }};
  ${{path}} = ${{path}} + 1;
}};
return 0;
}}"#
    )
}

fn open_copy(out: &mut dyn Write, metric: &Metric) -> Result<()> {
    writeln!(out, "<metric>")?;
    describe(out, metric)
}

fn describe(out: &mut dyn Write, metric: &Metric) -> Result<()> {
    let title = if metric.display_name.is_empty() { &metric.name } else { &metric.display_name };
    let elements = [
        ("disp_name", title),
        ("uniq_name", &metric.name),
        ("dtype", &metric.value_type.to_string()),
        ("uom", &metric.unit),
        ("url", &String::new()),
        ("descr", &metric.description),
    ];
    elements.iter().try_for_each(|(tag, text)| writeln!(out, "<{tag}>{}</{tag}>", Escaped(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The unique names from the top down to that metric.
    fn ancestry(definitions: &Definitions, wanted: &str) -> String {
        let (mut text, mut open) = (Vec::new(), Vec::new());
        write(&mut text, definitions).unwrap();
        for line in str::from_utf8(&text).unwrap().lines() {
            open.extend(
                line.strip_prefix("<uniq_name>").and_then(|rest| rest.strip_suffix("</uniq_name>")),
            );
            if line == "</metric>" && open.pop_if(|name| *name != wanted).is_none() {
                break;
            }
        }
        open.join("/")
    }

    #[test]
    fn wait_states_are_parts_of_wall_clock_time_alone() {
        let named = |name: &str| Metric { name: name.into(), ..Metric::default() };
        let metrics = ["time", "mpi_latesender", "mpi_wait_nxn", "critical_path"].map(named).into();
        let mut definitions = Definitions { metrics, ..Definitions::default() };
        let communication = "time/execution/mpi/mpi_communication";
        for (name, expected) in [
            ("mpi_latesender", format!("{communication}/mpi_point2point/mpi_latesender")),
            ("mpi_wait_nxn", format!("{communication}/mpi_collective/mpi_wait_nxn")),
            ("critical_path", "critical_path".into()),
            ("mpi_latereceiver", String::new()),
        ] {
            assert_eq!(ancestry(&definitions, name), expected);
        }
        definitions.attributes.insert(crate::marks::SAMPLED.into(), "9".into());
        assert_eq!(ancestry(&definitions, "mpi_latesender"), "mpi_latesender");
        assert!(has_wait_states(&definitions) && !has_wait_states(&Definitions::default()));
    }
}
