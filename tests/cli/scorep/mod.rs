//! Score-P's and Scalasca's commands, annotations, variables and files.

mod building;
mod direct;
mod meeting;
mod regions;
mod scalasca;

use std::process::Command;

use crate::calls::{Tree, WithMpi, installed_mpis, measure, with_sources};
use crate::support::*;

/// A sandbox that has the links under `bin`, and the programs under `src`.
fn with_links() -> Sandbox {
    let sandbox = with_sources();
    sandbox.sh(
        r#"cp "$0"/tests/programs/scorep/* src && mkdir bin &&
        for link in scorep scorep-gcc scorep-g++ scorep-gfortran scorep-config scan square scalasca; do
            ln -s "$PERFRIG" bin/$link
        done"#,
    );
    sandbox
}

/// The same, after `scorep` has run with these words.
fn built(words: &str) -> Sandbox {
    let sandbox = with_links();
    assert_eq!(script(&sandbox, &format!("scorep {words}")).expect(0).stderr, "");
    sandbox
}

fn script(sandbox: &Sandbox, lines: &str) -> Command {
    let mut command = sandbox.shell(&format!("PATH=$PWD/bin:$PATH; {lines}"));
    command.with_mpi().env("OMPI_MCA_rmaps_base_oversubscribe", "1");
    command
}

fn put_filter(sandbox: &Sandbox, name: &str, patterns: &str) {
    sandbox.put(
        name,
        format!("SCOREP_REGION_NAMES_BEGIN\nEXCLUDE {patterns}\nSCOREP_REGION_NAMES_END"),
    );
}

fn starting_with(sandbox: &Sandbox, start: &str) -> Vec<String> {
    sandbox.list(".").into_iter().filter(|name| name.starts_with(start)).collect()
}
