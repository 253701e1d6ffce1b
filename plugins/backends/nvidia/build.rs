//! Builds the library that CUDA loads into a program, and the part that perfrig calls itself.

use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=c");
    let mut build = cc::Build::new();
    build.std("gnu11").define("_GNU_SOURCE", None).flag("-fvisibility=hidden");
    build.files(["c/catalog.c", "c/library.c"]).compile("perfrig_cupti");

    // It is optimised whatever the profile. CUPTI calls into it until the process ends.
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let mut command = Command::new(build.get_compiler().path());
    command.args("-std=gnu11 -O2 -s -shared -fPIC -fvisibility=hidden -pthread".split(' '));
    command.args(["-D_GNU_SOURCE", "-Wl,-z,now,-z,nodelete"]);
    let sources = "inject log activity origins nvtx ranges rivals library".split(' ');
    command.args(sources.map(|name| format!("c/{name}.c")));
    let status = command.args(["-ldl", "-o"]).arg(out.join("inject.so")).status();
    assert!(status.is_ok_and(|status| status.success()), "{command:?} failed");
}
