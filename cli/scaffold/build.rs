//! Lists the SDK's files for `include_str!`.

use std::path::{Path, PathBuf};

fn sources(directory: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = directory.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    entries.sort();
    entries.into_iter().flat_map(|it| if it.is_dir() { sources(&it) } else { vec![it] }).collect()
}

fn main() {
    println!("cargo::rerun-if-changed=../../sdk/src");
    let sdk = Path::new("../../sdk");
    let files = sources(&sdk.join("src"))
        .into_iter()
        .filter(|it| it.extension().is_some_and(|it| it == "rs"));
    let entry = |file: PathBuf| {
        let name = file.strip_prefix(sdk).unwrap();
        format!(
            "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?}))),\n"
        )
    };
    let list = format!("&[{}]", files.map(entry).collect::<String>());
    std::fs::write(Path::new(&std::env::var_os("OUT_DIR").unwrap()).join("sdk.rs"), list).unwrap();
}
