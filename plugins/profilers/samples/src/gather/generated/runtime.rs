//! Whose generated code a process has.

use std::path::{Path, PathBuf};

use crate::gather::space::Space;

/// Where a process has several, the first counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Runtime {
    Java,
    Julia,
    Node,
    Numba,
}

/// A process's runtime.
pub struct Host {
    pub runtime: Runtime,
    pub path: PathBuf,
    pub keeps_frame_pointers: bool,
}

impl Runtime {
    pub fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.as_encoded_bytes();
        Some(match name.split(|byte| b".-".contains(byte)).next()? {
            b"libjvm" => Self::Java,
            b"libjulia" => Self::Julia,
            b"node" | b"nodejs" | b"libnode" => Self::Node,
            b"libllvmlite" => Self::Numba,
            _ => return None,
        })
    }

    /// What makes a runtime name its code.
    pub fn remedy(runtime: Option<Self>) -> &'static str {
        match runtime {
            Some(Self::Java) => {
                "give java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit \
                 -XX:+PreserveFramePointer, and let it end by itself"
            }
            Some(Self::Julia) => {
                "set ENABLE_JITPROFILING=1, or ENABLE_GDBLISTENER=1 for more lines"
            }
            Some(Self::Node) => "give node --perf-basic-prof --interpreted-frames-native-stack",
            Some(Self::Numba) => {
                "Numba's are read from the program's memory, which needs the right to trace it and \
                 an llvmlite that is not stripped"
            }
            None => "have its compiler write /tmp/perf-PID.map or a jitdump file",
        }
    }
}

/// Without that flag the register may still hold an outer frame's pointer, and callers would be
/// left out unnoticed.
fn java_keeps_frame_pointers(pid: u32) -> bool {
    let read = |name| std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
    let (arguments, environment) = (read("cmdline"), read("environ"));
    let (arguments, environment) =
        (String::from_utf8_lossy(&arguments), String::from_utf8_lossy(&environment));
    let variables = environment.split('\0').filter_map(|entry| entry.split_once('='));
    let is_read = |name| ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"].contains(&name);
    let options = variables.filter(|(name, _)| is_read(name)).flat_map(|(_, it)| it.split(' '));
    let words = Vec::from_iter(arguments.split('\0').chain(options));
    words.contains(&"-XX:+PreserveFramePointer") && !words.contains(&"-XX:-PreserveFramePointer")
}

impl Host {
    pub fn of(pid: u32, space: &Space) -> Option<Self> {
        let all = space.paths().filter_map(|path| Some((Runtime::of_file(path)?, path)));
        let (runtime, path) = all.min()?;
        let keeps_frame_pointers = match runtime {
            Runtime::Java => java_keeps_frame_pointers(pid),
            Runtime::Julia | Runtime::Node => true,
            Runtime::Numba => false,
        };
        Some(Self { runtime, path: path.into(), keeps_frame_pointers })
    }
}
