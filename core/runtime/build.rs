//! Builds what perfrig carries for other programs: the hooks to link, and the libraries to load.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const HEADERS: &str = "../../sdk/marker/include";

fn main() {
    for sources in ["hooks", "injected/src", "preload", "python/src", "../python/src", HEADERS] {
        println!("cargo::rerun-if-changed={sources}");
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    // The hooks run with the program's registers live, so CFLAGS must not reach them.
    let compiler = cc::Build::new().get_compiler().path().to_owned();
    build_hooks(&compiler, &out.join("hooks.o"), &["hooks/hooks.c"]);
    build_hooks(&compiler, &out.join("hooks-static.o"), &["hooks/hooks.c", "-DSTATIC_PROGRAM"]);
    build_hooks(&compiler, &out.join("user.o"), &["hooks/user.c", "-I", HEADERS]);
    build_hooks(&compiler, &out.join("start.o"), &["hooks/start.c", "-fno-builtin"]);
    build_runtime(&compiler, &out.join("runtime.so"));
    build_preloaded(&compiler, &out.join("pin.so"), "pin");
    build_preloaded(
        &compiler,
        &out.join("markers.so"),
        "symbols regions counters descriptors relay",
    );
    build_following(
        &compiler,
        &out.join("timers.so"),
        &["timers", "files"],
        build_python_reader(&out),
    );
    let mut loadable = cc::Build::new();
    loadable
        .file("preload/follow/loadable.c")
        .define("_GNU_SOURCE", None)
        .define("IN_PERFRIG", None);
    loadable.std("gnu11").extra_warnings(false).compile("loadable");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}

fn build_hooks(compiler: &Path, output: &Path, flags: &[&str]) {
    let mut command = Command::new(compiler);
    command.args(["-c", "-O2", "-fPIC", "-fno-stack-protector", "-U_FORTIFY_SOURCE"]).args(flags);
    // GCC before 9 refuses the C library's inline `atof` where it may use no vector register.
    let (needed, hardening): (&[&str], _) = match variable("CARGO_CFG_TARGET_ARCH").as_str() {
        "x86_64" => (&["-mgeneral-regs-only", "-D__NO_INLINE__"], Some("-fcf-protection=full")),
        "aarch64" => (&[], Some("-mbranch-protection=standard")),
        _ => (&[], None),
    };
    let is_known = |flag: &&str| cc::Build::new().is_flag_supported(flag).unwrap_or(false);
    command.args(needed).args(hardening.filter(is_known));
    run(command.arg("-o").arg(output));
}

fn build_preloaded(compiler: &Path, output: &Path, sources: &str) {
    link_preloaded(compiler, output, sources.split(' ').map(|name| format!("preload/{name}.c")));
}

/// A library that follows a program into those that it starts.
fn build_following(compiler: &Path, output: &Path, folders: &[&str], object: PathBuf) {
    let list = |folder: &&str| {
        fs::read_dir(Path::new("preload").join(folder)).expect("it is in the crate")
    };
    let files =
        list(&"follow").chain(folders.iter().flat_map(list)).flatten().map(|entry| entry.path());
    let mut sources: Vec<_> = files.filter(|file| file.extension() == Some("c".as_ref())).collect();
    sources.sort();
    sources.push(object);
    // The wrappers pass on null pointers that the headers rule out.
    let flags = [
        "-fno-delete-null-pointer-checks",
        "-U_FORTIFY_SOURCE",
        "-Wl,-z,defs,--gc-sections,--exclude-libs,ALL",
    ];
    link_preloaded(compiler, output, sources.into_iter().chain(flags.map(PathBuf::from)));
}

fn link_preloaded(compiler: &Path, output: &Path, inputs: impl Iterator<Item: AsRef<OsStr>>) {
    let mut command = Command::new(compiler);
    command.args("-std=gnu11 -O2 -s -shared -fPIC -fvisibility=hidden -pthread".split(' '));
    run(command.args(inputs).args(["-D_GNU_SOURCE", "-Wl,-z,now", "-ldl", "-o"]).arg(output));
}

/// What runs inside a program is optimised whatever the profile, and takes no RUSTFLAGS.
fn rustc(kind: &str, name: &str) -> Command {
    let mut command = Command::new(variable("RUSTC"));
    command.args(["--edition=2024", "--crate-type", kind, "--crate-name", name]);
    command.args(["--target", &variable("TARGET"), "--cap-lints=allow"]);
    for option in ["opt-level=3", "panic=abort", "lto=fat", "codegen-units=1", "strip=symbols"] {
        command.args(["-C", option]);
    }
    command
}

/// One object, since Rust's archive has its own copy of libgcc's functions, which need `std`.
fn build_python_reader(out: &Path) -> PathBuf {
    let (library, object) = (out.join("libperfrig_python.rlib"), out.join("python_frames.o"));
    run(rustc("rlib", "perfrig_python").arg("../python/src/lib.rs").arg("-o").arg(&library));
    let mut command = rustc("staticlib", "perfrig_preloaded_python");
    command.arg("--extern").arg(format!("perfrig_python={}", library.display()));
    // Only when it links does rustc put the library's code into the object.
    command.arg(format!("--emit=link,obj={}", object.display()));
    run(command.args(["python/src/lib.rs", "--out-dir"]).arg(out));
    object
}

fn build_runtime(compiler: &Path, output: &Path) {
    let descriptors = output.with_file_name("descriptors.o");
    let flags =
        "-c -std=gnu11 -O2 -fPIC -fvisibility=hidden -D_GNU_SOURCE preload/descriptors.c -o";
    run(Command::new(compiler).args(flags.split(' ')).arg(&descriptors));
    let mut command = rustc("cdylib", "perfrig_injected");
    // Exceptions pass through its wrappers, and no hook may be the first to bind a symbol.
    command.args(["-Cforce-unwind-tables=yes", "-Clink-arg=-Wl,-z,defs,-z,now,-z,nodelete"]);
    command.arg(format!("-Clink-arg={}", descriptors.display()));
    command.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    run(command.arg("injected/src/lib.rs").arg("-o").arg(output));
}
