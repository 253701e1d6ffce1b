//! The text of the files that users save.

use std::borrow::Cow;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;

/// UTF-8, or what a byte order mark says. The error holds the text with U+FFFD for each bad byte.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed { Err(text) } else { Ok(text) }
}

/// For files whose comments may be in any encoding.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    decode(bytes).unwrap_or_else(|text| text)
}

/// With LF for each line end, and without the byte order marks that files keep when they are joined.
pub fn plain_lines(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{feff}')).collect()
}

/// A small file, with plain line ends. Errors are whole messages.
pub fn read_text(path: &Path) -> Result<String, String> {
    read_with_own_line_ends(path).map(|text| plain_lines(&text))
}

pub fn read_with_own_line_ends(path: &Path) -> Result<String, String> {
    let named = |problem: &str| format!("{}: {problem}", path.display());
    let mut bytes = Vec::new();
    let is_special = path.metadata().is_ok_and(|metadata| !metadata.is_file());
    let opened = if is_special { Err(ErrorKind::InvalidInput.into()) } else { File::open(path) };
    opened
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| named(&format!("{error}; it must be a readable file")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(named("it is larger than 1 MiB; shorten it"));
    }
    match decode(&bytes) {
        Ok(text) if !text.contains('\0') => Ok(text.into()),
        _ => Err(named("it is not text in UTF-8; save it as UTF-8")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_as_editors_save_it() {
        for saved in [&b"\xef\xbb\xbfa\r\n\xc3\xbc\r"[..], b"\xff\xfea\0\n\0\xfc\0\n\0"] {
            assert_eq!(plain_lines(&decode(saved).unwrap()), "a\nü\n");
        }
        assert_eq!(decode(b"\xfe\xff\0a"), Ok("a".into()));
        assert_eq!(decode(b"a\xfc"), Err("a\u{fffd}".into()));
    }
}
