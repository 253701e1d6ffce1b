//! The object file that is linked into each program and library.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempPath};

static DYNAMIC: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hooks.o"));
static STATIC: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hooks-static.o"));

/// Gives its path, and its owner if it had to be a temporary file.
pub fn object_file(
    is_static: bool,
    cache: Option<&Path>,
) -> io::Result<(PathBuf, Option<TempPath>)> {
    let content = if is_static { STATIC } else { DYNAMIC };
    if let Some(path) = cache.and_then(|cache| cached(content, cache).ok()) {
        return Ok((path, None));
    }
    let temporary = draft(content, &std::env::temp_dir())?.into_temp_path();
    Ok((temporary.to_path_buf(), Some(temporary)))
}

fn draft(content: &[u8], directory: &Path) -> io::Result<NamedTempFile> {
    let mut file = Builder::new().prefix("perfrig-hooks-").suffix(".o").tempfile_in(directory)?;
    file.write_all(content).map(|()| file)
}

fn cached(content: &[u8], cache: &Path) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    let path = cache.join(format!("perfrig-hooks-{:016x}.o", hasher.finish()));
    if !fs::read(&path).is_ok_and(|found| found == content) {
        fs::create_dir_all(cache)?;
        draft(content, cache)?.persist(&path)?;
    }
    Ok(path)
}
