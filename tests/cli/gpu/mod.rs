//! The `nvidia` plugin without a GPU: against NVIDIA's real CUPTI and headers, what an H100
//! has answered, and stand-ins for the rest.

mod abi;
mod catalog;
mod counters;
mod kernels;
mod lines;
mod recorded;
mod sampling;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;

use crate::support::*;

/// The directory with `include` and `lib` that `tests/rigs/nvidia-wheels` has made for a version.
fn wheel(version: &str) -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("nvidia").join(version);
    let found = ["cu13", "cuda_cupti"]
        .iter()
        .map(|name| root.join("nvidia").join(name))
        .find(|path| path.exists());
    needs(&format!("Python package nvidia-* for {version}"), found.is_some());
    found.filter(|_| have("c++"))
}

/// Holds `libnvidia-ml.so.1`, one library that is both `libcuda.so.1` and CUPTI, and the programs.
fn stand_ins() -> Option<&'static Path> {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    let (real, nvtx) = (wheel("13.0")?, wheel("nvtx")?);
    Some(BUILT.get_or_init(|| {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gpu");
        let script = r#"mkdir -p "$1" && cd "$1" &&
            cc -w -shared -fPIC -I"$2/include" "$3/nvml.c" -o libnvidia-ml.so.1 &&
            c++ -w -shared -fPIC -I"$2/include" -DREAL="\"$2/lib\"" "$3/cuda.cpp" \
                "$3/driver.cpp" -ldl -Wl,-Bsymbolic,-soname,libcuda.so.1 -o libcuda.so.1 &&
            ln -sf libcuda.so.1 libcupti.so.13 &&
            cc -pthread "$3/app.c" libcuda.so.1 -o app &&
            cc -w -g -O1 -I"$2/include" -I"$4/include" "$3/steps.c" libcuda.so.1 -ldl -Wl,-z,now -o steps &&
            cc -w -I"$2/include" "$3/own_profiler.c" libcuda.so.1 -ldl -o tool &&
            cc -w -shared -fPIC -I"$2/include" "$3/own_profiler.c" libcuda.so.1 -ldl -Wl,-z,now -o libown.so &&
            cc -L. -lown -Wl,-rpath-link,. -o own_profiler &&
            mkdir -p recorded &&
            cc -w -shared -fPIC -I"$2/include" "$3/nvml_recorded.c" -ldl -o recorded/libnvidia-ml.so.1"#;
        let sources = checkout().join("tests/programs/gpu");
        Sandbox::new().shell(script).arg("sh").args([&directory, &real, &sources, &nvtx]).expect(0);
        directory
    }))
}

/// A node with four cards, of which NVML shows those in `gpus`; `nvml.c` explains the letters.
struct Node {
    sandbox: Sandbox,
    libraries: &'static Path,
    gpus: &'static str,
}

impl Node {
    fn new(gpus: &'static str) -> Option<Self> {
        let (libraries, sandbox) = (stand_ins()?, Sandbox::new());
        for card in 0..4 {
            sandbox.put(&format!("root/proc/driver/nvidia/gpus/0000:{card}a:00.0/information"), "");
        }
        for program in ["app", "steps", "own_profiler", "tool"] {
            std::os::unix::fs::symlink(libraries.join(program), sandbox.path(program)).unwrap();
        }
        Some(Self { sandbox, libraries, gpus })
    }

    fn perfrig(&self, words: &str) -> Command {
        self.command(PERFRIG, words)
    }

    fn command(&self, program: &str, words: &str) -> Command {
        let mut command = self.sandbox.command(program);
        command.args(words.split_whitespace());
        command.env("LD_LIBRARY_PATH", self.libraries).env("GPUS", self.gpus);
        command.env("PERFRIG_SYSROOT", self.sandbox.path("root"));
        command
    }

    /// What the plugin gave in the first pass of the experiment `out`, by rank.
    fn outcomes(&self, out: &str) -> Vec<Value> {
        let experiment = self.sandbox.read_json(&format!("{out}/experiment.json"));
        let ranks = experiment["passes"][0]["ranks"].as_array().unwrap().iter();
        let outcomes = ranks.flat_map(|rank| rank["outcomes"].as_array().unwrap());
        outcomes.filter(|outcome| outcome["plugin"] == "nvidia").cloned().collect()
    }
}

/// The element of a list that has this name, or null.
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array()
        .into_iter()
        .flatten()
        .find(|entry| entry["name"] == name)
        .unwrap_or(&Value::Null)
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().map(|entry| entry["name"].as_str().unwrap()).collect()
}
