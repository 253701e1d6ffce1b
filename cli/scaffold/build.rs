//! Lists the SDK's files for `include_str!`.

use std::path::{Path, PathBuf};

fn sources(directory: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> =
        directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
        .into_iter()
        .flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] })
        .collect()
}

fn main() {
    println!("cargo::rerun-if-changed=../../sdk/src");
    let sdk = Path::new("../../sdk");
    let files = sources(&sdk.join("src"))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|end| end == "rs"));
    let entry = |file: PathBuf| {
        let name = file.strip_prefix(sdk).unwrap();
        format!(
            "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?}))),\n"
        )
    };
    let list = format!("&[{}]", files.map(entry).collect::<String>());
    std::fs::write(Path::new(&std::env::var_os("OUT_DIR").unwrap()).join("sdk.rs"), list).unwrap();
}
