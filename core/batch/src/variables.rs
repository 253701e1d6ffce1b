//! The variables that a command sets itself, in its launcher's options or after `env`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::launcher_words;

/// The launchers' options that take `NAME=value`, without their dashes.
const SETTING: [&str; 6] = ["x", "env", "genv", "e", "E", "environment-override"];

/// The value that the command gives the variable.
pub fn assigned<'a>(command: impl IntoIterator<Item = &'a OsStr>, name: &str) -> Option<&'a OsStr> {
    let words: Vec<&OsStr> = command.into_iter().collect();
    let after_env = assignment_after_env(&words, name).and_then(|at| value_in(words[at], name));
    after_env.or_else(|| {
        let options = launcher_words(&words)?..words.len();
        options.rev().find_map(|at| given_by_option(&words[at..], name))
    })
}

/// The position of the word that has the last say on the variable, as in `env NAME=value ./app`.
pub fn assignment_after_env(words: &[&OsStr], name: &str) -> Option<usize> {
    let (mut is_for_env, mut found) = (false, None);
    for (at, word) in words.iter().enumerate() {
        let is_option_or_assignment = || {
            word.as_bytes().starts_with(b"-")
                || word.as_bytes().contains(&b'=')
                || ["-u", "--unset", "-C", "--chdir"].map(OsStr::new).contains(&words[at - 1])
        };
        is_for_env = is_for_env && is_option_or_assignment()
            || Path::new(word).file_name() == Some("env".as_ref());
        if is_for_env && value_in(word, name).is_some() {
            found = Some(at);
        }
    }
    found
}

fn value_in<'a>(word: &'a OsStr, name: &str) -> Option<&'a OsStr> {
    let value = word.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
    Some(OsStr::from_bytes(value))
}

fn given_by_option<'a>(words: &[&'a OsStr], name: &str) -> Option<&'a OsStr> {
    let option = words[0].as_bytes().strip_prefix(b"-")?;
    let mut halves = option.strip_prefix(b"-").unwrap_or(option).splitn(2, |byte| *byte == b'=');
    let option = str::from_utf8(halves.next()?).ok()?;
    let argument = halves.next().map(OsStr::from_bytes).or(words.get(1).copied())?;
    match option {
        "export" => {
            let mut list = argument.as_bytes().split(|byte| *byte == b',');
            list.find_map(|entry| value_in(OsStr::from_bytes(entry), name))
        }
        // Hydra's are two words.
        "env" | "genv" if argument == name && words[0] != "--env" => words.get(2).copied(),
        _ => value_in(argument, name).filter(|_| SETTING.contains(&option)),
    }
}
