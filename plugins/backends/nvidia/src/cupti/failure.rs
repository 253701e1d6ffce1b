//! Turns a failure in `c/` into its cause and remedy.

use perfrig_sdk::Error;

const NAME_ANOTHER: &str = "load a CUDA module, or name one with --set nvidia.cupti=DIR";

pub fn no_rights() -> Error {
    Error::unavailable(
        "only administrators may read this GPU's counters (ERR_NVGPUCTRPERM)",
        "an administrator can set the nvidia module's option \
         NVreg_RestrictProfilingToAdminUsers=0, or grant CAP_PERFMON",
    )
}

pub fn another_profiler(sign: &str) -> Error {
    Error::unavailable(
        format!("another profiler is in the process ({sign})"),
        "run without Nsight, Score-P's CUDA support or the framework's own profiler",
    )
}

/// `report` has the code, CUPTI's version, the function and the code's name. `None` if all is well.
pub fn explain(report: &str) -> Option<Error> {
    let [code, version, function, name] = *report.split(' ').collect::<Vec<_>>() else {
        return Some(Error::failed("CUPTI's answer cannot be read"));
    };
    let failed = format!("{function} failed with {name}");
    let (reason, remedy) = match code {
        "0" => return None,
        "35" | "40" => return Some(no_rights()),
        "36" | "39" => return Some(another_profiler("CUPTI serves one at a time")),
        "1" | "17" if function == "cuptiProfilerHostConfigAddMetrics" => {
            return Some(Error::invalid(
                "this GPU lacks one of the metrics; -e lists those it has",
            ));
        }
        "-1" => ("no CUPTI that fits was found (libcupti.so.12 or .13)".into(), NAME_ANOTHER),
        "-2" => (
            format!("CUPTI's version {version} is not supported, only those of CUDA 12 and 13"),
            NAME_ANOTHER,
        ),
        "-3" => (
            format!(
                "CUPTI's version {version} lacks {function}; counters need CUDA 12.6.2 or later"
            ),
            NAME_ANOTHER,
        ),
        "-4" => ("there was no memory for CUPTI's data".into(), "leave the program more"),
        "-5" => (
            "from CUDA 13.2 on, CUPTI does not work without NVIDIA's driver".into(),
            "use a node with a GPU, or name an older one with --set nvidia.cupti=DIR",
        ),
        "9" | "26" => (
            format!("the GPU's counters are in use or out of order ({failed})"),
            "stop other profilers on the node; 'dcgmi profile --pause' pauses DCGM",
        ),
        _ if ["14", "15", "34", "46"].contains(&code) || function == "cuptiSubscribe" => (
            format!("CUPTI's version {version} does not fit this driver or GPU ({failed})"),
            "name that of the driver's CUDA version with --set nvidia.cupti=DIR",
        ),
        "27" | "33" | "41" | "42" | "43" | "44" | "45" => (
            format!("CUPTI does not support this GPU as it is set up ({failed})"),
            "use a whole GPU of the Turing generation or later",
        ),
        _ => (
            failed,
            "the GPU may be lost, a kernel may have failed, or another profiler may hold the \
             counters; see nvidia-smi",
        ),
    };
    Some(Error::unavailable(reason, remedy))
}
