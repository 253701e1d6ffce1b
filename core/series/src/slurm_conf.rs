//! The one setting that is read from Slurm's configuration.

use std::path::{Path, PathBuf};

use perfrig_settings::{decode_lossy, plain_lines};

use crate::Error;

const KEY: &str = "ProfileHDF5Dir";
/// Where packages, a build from source, and a node without its own copy keep it.
const USUAL_DIRECTORIES: [&str; 4] =
    ["/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf"];
const MAX_BYTES: u64 = 1 << 20;
/// Files that `Include` brings in.
const MAX_FILES: usize = 32;

/// `ProfileHDF5Dir` from the `acct_gather.conf` that lies beside `slurm_conf`, or in a usual place.
pub fn profile_directory(slurm_conf: Option<&Path>) -> Result<Option<PathBuf>, Error> {
    let places = match slurm_conf {
        Some(file) => vec![file.with_file_name("acct_gather.conf")],
        None => USUAL_DIRECTORIES.map(|folder| Path::new(folder).join("acct_gather.conf")).into(),
    };
    places.iter().find(|file| file.exists()).map_or(Ok(None), |file| setting(file, &mut 0))
}

fn setting(file: &Path, files: &mut usize) -> Result<Option<PathBuf>, Error> {
    let refuse =
        |why: &str| Error::read(file, format!("{why}; or name the profile directory yourself"));
    *files += 1;
    if *files > MAX_FILES {
        return Err(refuse(&format!("more than {MAX_FILES} files are included; end the circle")));
    }
    if !file.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES) {
        return Err(refuse("it must be an ordinary file of at most 1 MiB"));
    }
    let bytes = std::fs::read(file).map_err(|error| refuse(&error.to_string()))?;
    let text = decode_lossy(&bytes);
    if text.contains('\0') {
        return Err(refuse("it is not text in UTF-8; save it as UTF-8"));
    }
    let mut found = None;
    for line in lines(&text) {
        match line.split_once(char::is_whitespace) {
            Some((word, name)) if word.eq_ignore_ascii_case("include") => {
                let included = file.parent().unwrap_or(file).join(name.trim().trim_matches('"'));
                found = setting(&included, files)?.or(found);
            }
            _ => found = value(&line).map(PathBuf::from).or(found),
        }
    }
    Ok(found)
}

/// Without comments, and joined where they end in a backslash.
fn lines(text: &str) -> Vec<String> {
    let mut lines = vec![String::new()];
    for line in plain_lines(text).split('\n') {
        let comment = line.match_indices('#').find(|(at, _)| !line[..*at].ends_with('\\'));
        let line = line[..comment.map_or(line.len(), |(at, _)| at)].replace("\\#", "#");
        let (line, last) = (line.trim_end(), lines.len() - 1);
        lines[last] += line.strip_suffix('\\').unwrap_or(line);
        if !line.ends_with('\\') {
            lines[last] = lines[last].trim().into();
            lines.push(String::new());
        }
    }
    lines
}

/// A line may hold several `Key=value`.
fn value(mut line: &str) -> Option<&str> {
    let mut found = None;
    while let Some((key, rest)) = line.split_once('=') {
        let (rest, value) = (rest.trim_start(), &mut "");
        (*value, line) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
            None => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
        };
        if key.trim().eq_ignore_ascii_case(KEY) && !value.is_empty() {
            found = Some(*value);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &[u8]) -> Result<Option<PathBuf>, Error> {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("acct_gather.conf"), text).unwrap();
        std::fs::write(directory.path().join("more.conf"), "ProfileHDF5Dir=/a/b").unwrap();
        profile_directory(Some(&directory.path().join("slurm.conf")))
    }

    #[test]
    fn files_are_read_as_people_save_them() {
        for text in [
            "ProfileHDF5Dir=/a/b",
            "\u{feff}profilehdf5dir\t=\t/a/b \r\nProfileHDF5Default=All\r\n",
            "# ProfileHDF5Dir=/old\rA=1 PROFILEHDF5DIR=\"/a/b\" B=2 # here",
            "ProfileHDF5Dir=/old\nProfileHDF5Dir=/a\\\n/b\n",
            "Include more.conf\n",
        ] {
            assert_eq!(read(text.as_bytes()).unwrap(), Some("/a/b".into()), "{text:?}");
        }
        assert_eq!(read(b"#ProfileHDF5Dir=/a\xe9").unwrap(), None);
        assert!(read(b"P\0r\0").unwrap_err().to_string().contains("save it as UTF-8"));
        assert!(read(b"include acct_gather.conf").unwrap_err().to_string().contains("circle"));
    }

    proptest! {
        #[test]
        fn other_lines_do_not_hide_the_setting(noise in "[ -~\té]{0,30}[a-z]", path in "/[a-z/=_.]{1,20}") {
            let lines = lines(&format!("{noise}\nProfileHDF5Dir={path}\n"));
            prop_assert_eq!(lines.iter().filter_map(|line| value(line)).next_back(), Some(&path[..]));
        }
    }
}
