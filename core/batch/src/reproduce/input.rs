//! The lines of `reproduce.sh` that give the repetition the standard input of the run.

use perfrig_experiment::{INPUT_FILE, Input};
use perfrig_sdk::OsText;
use perfrig_settings::format::shell_word;

fn naming(path: &OsText) -> Vec<u8> {
    [b"    perfrig_file=", &shell_word(path.as_os_str())[..], b"\n"].concat()
}

/// Opens the file itself, if it is still the same.
fn in_place(path: &OsText, offset: u64, state: &str) -> Vec<u8> {
    let check = format!(
        r#"    if [ "$(command -p stat -L -c '%s %.9Y' -- "$perfrig_file" 2>/dev/null | command -p tr , .)" != '{state}' ]; then
        perfrig_say "the run's standard input, $perfrig_file, has changed or is gone; name the file to read in PERFRIG_INPUT"
        exit 2
    fi
    exec <"$perfrig_file"
"#
    );
    let skip = format!("    command -p dd bs=1 skip={offset} count=0 2>/dev/null\n");
    [naming(path), check.into(), if offset > 0 { skip.into() } else { Vec::new() }].concat()
}

pub fn lines(input: Option<&Input>, is_copied: bool) -> Vec<u8> {
    const UNUSED: &[u8] = b"    [ ! -f /dev/stdin ] || perfrig_say \"reading the run's own standard input; name another file in PERFRIG_INPUT\"\n";
    const LOST: &[u8] = b"    [ ! -c /dev/stdin ] || perfrig_say \"the run's standard input came from a pipe or the like, and was not kept; if the program reads it, give it again\"\n";
    // Only its owner can read the copy.
    let path = format!("\"$perfrig_inputs\"/{INPUT_FILE}");
    let (test, open) = (format!("elif [ -r {path} ]; then\n"), format!("    exec <{path}\n"));
    let copy = if is_copied { [test.as_bytes(), UNUSED, open.as_bytes()].concat() } else { vec![] };
    let own = match input {
        Some(Input::File { path: Some(path), offset, size, modified }) => {
            [UNUSED, &in_place(path, *offset, &format!("{size} {modified}"))].concat()
        }
        Some(Input::Device { path }) => {
            [UNUSED, &naming(path), b"    exec <\"$perfrig_file\"\n"].concat()
        }
        Some(_) => LOST.into(),
        None => Vec::new(),
    };
    let otherwise: &[u8] = if own.is_empty() { b"" } else { b"else\n" };
    let given = b"if [ -n \"${PERFRIG_INPUT-}\" ]; then\n    exec <\"$PERFRIG_INPUT\"\n";
    [given, &copy[..], otherwise, &own, b"fi\nunset PERFRIG_INPUT\n"].concat()
}
