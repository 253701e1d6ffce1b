//! Where CUPTI may be. Toolkits keep it out of the loader's way.

use std::env::{split_paths, var_os};
use std::path::PathBuf;

use perfrig_machine::{entries, find_program};

const MAJORS: [i32; 2] = [13, 12];

fn directories() -> Vec<PathBuf> {
    let variable = |name| var_os(name).map(PathBuf::from);
    let mut directories: Vec<_> =
        split_paths(&var_os("LD_LIBRARY_PATH").unwrap_or_default()).collect();
    for environment in ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable) {
        let pythons = entries(environment.join("lib"))
            .into_iter()
            .filter(|(name, _)| name.starts_with("python"));
        for wheels in pythons.map(|(_, path)| path.join("site-packages/nvidia")) {
            directories.extend(["cu13/lib", "cuda_cupti/lib"].map(|folder| wheels.join(folder)));
        }
        directories.push(environment.join("lib"));
    }
    let nvcc = find_program("nvcc".as_ref()).and_then(|path| path.canonicalize().ok());
    let toolkits = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"].into_iter().filter_map(variable);
    let toolkits = toolkits.chain(nvcc.and_then(|nvcc| Some(nvcc.parent()?.parent()?.to_owned())));
    for toolkit in toolkits.chain(["/usr/local/cuda".into()]) {
        directories
            .extend(["extras/CUPTI/lib64", "lib64", "lib"].map(|folder| toolkit.join(folder)));
    }
    directories.retain(|path| path.is_absolute());
    directories
}

/// The files to try, separated by colons. `newest` is the major version that the driver runs.
pub fn files(named: Option<PathBuf>, newest: Option<i32>) -> String {
    let majors = MAJORS.iter().filter(|major| newest.is_none_or(|newest| **major <= newest));
    let names: Vec<_> = majors.map(|major| PathBuf::from(format!("libcupti.so.{major}"))).collect();
    let within = |directory: PathBuf| names.iter().map(move |name| directory.join(name));
    let files: Vec<PathBuf> = match named.and_then(|path| std::path::absolute(path).ok()) {
        Some(directory) if directory.is_dir() => within(directory).collect(),
        Some(file) => vec![file],
        None => {
            let found = directories().into_iter().flat_map(within).filter(|file| file.exists());
            found.chain(names.clone()).collect()
        }
    };
    let texts =
        files.iter().filter_map(|file| file.to_str()).filter(|text| !text.contains([':', '\n']));
    texts.collect::<Vec<_>>().join(":")
}
