//! Builds the two libraries that perfrig carries. They are optimised whatever the profile.

use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=c");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let compiler = cc::Build::new().get_compiler().path().to_owned();
    for (library, sources) in [
        (
            "markers.so",
            &["c/symbols.c", "c/regions.c", "c/counters.c", "c/descriptors.c", "c/relay.c"][..],
        ),
        ("pin.so", &["c/pin.c"]),
    ] {
        let mut command = Command::new(&compiler);
        command.args("-std=gnu11 -O2 -s -shared -fPIC -fvisibility=hidden -pthread".split(' '));
        command.args(["-D_GNU_SOURCE", "-Wl,-z,now"]).args(sources).args(["-ldl", "-o"]);
        let status = command.arg(out.join(library)).status();
        assert!(status.is_ok_and(|status| status.success()), "{command:?} failed");
    }
}
