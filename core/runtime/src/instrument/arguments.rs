//! What a compiler's arguments ask it to do.

use std::ffi::OsString;
use std::path::Path;

/// Flags whose value is the next argument.
const WITH_VALUE: &str = "-o -x -I -L -D -U -B -T -u -z -e -J -A -MF -MT -MQ -MJ -include -imacros \
    -isystem -iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore -isysroot -imultilib \
    -include-pch -Xlinker -Xassembler -Xpreprocessor -Xclang -mllvm -target --param --sysroot \
    -specs -wrapper -dumpbase -dumpbase-ext -dumpdir -aux-info -fintrinsic-modules-path -rpath \
    --serialize-diagnostics";
const WITHOUT_CODE: [&str; 4] = ["-E", "-M", "-MM", "-fsyntax-only"];
const WITHOUT_LINKING: [&str; 4] = ["-c", "-S", "-r", "--precompile"];
const SOURCES: &str = "c i cc cp cpp cxx c++ ii cppm m mm cu f for ftn fpp f90 f95 f03 f08";
const HEADERS: &str = "h hh hp hpp hxx h++ tcc";
/// Response files may name others.
const MAX_NESTING: usize = 16;

#[derive(Debug, Default, PartialEq)]
pub struct Job {
    /// Whether it makes code from source.
    pub compiles: bool,
    /// Whether it reads source, if only to preprocess it.
    pub has_source: bool,
    pub links: bool,
    pub is_library: bool,
    pub is_static: bool,
    pub is_32_bit: bool,
    pub chooses_debug_level: bool,
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

impl Job {
    pub fn of(arguments: &[OsString]) -> Self {
        let words = expand(arguments.iter().map(|word| word.to_string_lossy().into()).collect(), 0);
        let (mut job, mut has_input, mut stops_early) = (Self::default(), false, false);
        let (mut words, mut language) = (words.iter().map(String::as_str), "none");
        let mut makes_code = true;
        while let Some(word) = words.next() {
            match word {
                "-x" => language = words.next().unwrap_or(language),
                _ if is_in(WITH_VALUE, word) => drop(words.next()),
                _ if word.starts_with("--showme") => return Self::default(),
                _ if WITHOUT_CODE.contains(&word) => makes_code = false,
                "-shared" | "--shared" | "-Wl,-shared" | "-Wl,--shared" => job.is_library = true,
                _ if WITHOUT_LINKING.contains(&word) => stops_early = true,
                "-static" | "--static" | "-static-pie" => job.is_static = true,
                "-m32" | "-mx32" | "-m16" | "-m64" => job.is_32_bit = word != "-m64",
                _ if word.starts_with("-x") => language = &word[2..],
                _ if word.starts_with("-l") => has_input = true,
                _ if word.starts_with("-g") => job.chooses_debug_level |= is_debug_level(word),
                _ if word.starts_with('-') && word != "-" => {}
                _ => {
                    let extension = Path::new(word)
                        .extension()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .to_lowercase();
                    let (is_header, is_source) = match language {
                        "none" => (is_in(HEADERS, &extension), is_in(SOURCES, &extension)),
                        _ => (language.ends_with("-header"), !language.starts_with("assembler")),
                    };
                    job.has_source |= is_source || is_header;
                    has_input |= !is_header;
                }
            }
        }
        Self {
            compiles: makes_code && job.has_source,
            links: makes_code && has_input && !stops_early,
            ..job
        }
    }
}

/// A level that leaves no line tables counts too: the user has asked for that.
fn is_debug_level(flag: &str) -> bool {
    let level = flag.trim_end_matches(|last: char| last.is_ascii_digit());
    ["-g", "-ggdb", "-gdwarf", "-gdwarf-", "-gline-tables-only", "-gmlt"].contains(&level)
}

/// Replaces each `@file` by its words, as the compiler will.
fn expand(words: Vec<String>, nesting: usize) -> Vec<String> {
    let expand = |word: String| {
        let file = word
            .strip_prefix('@')
            .map(Path::new)
            .filter(|path| path.is_file() && nesting < MAX_NESTING);
        match file.and_then(|path| std::fs::read(path).ok()) {
            Some(text) => expand(split(&perfrig_settings::decode_lossy(&text)), nesting + 1),
            None => vec![word],
        }
    };
    words.into_iter().flat_map(expand).collect()
}

fn split(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.get_or_insert_default().extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => {
                (quote, _) = (Some(character), word.get_or_insert_default())
            }
            _ if quote.is_none() && character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn commands_are_told_apart() {
        for (line, compiles, links) in [
            ("-O2 a.c -o a", true, true),
            ("-c a.F90 -J mods", true, false),
            ("a.o b.o -o a.c -lm", false, true),
            ("-shared -Wl,-soname,x a.o", false, true),
            ("-r a.o b.o -o c.o", false, false),
            ("-x c - -o a", true, true),
            ("-c start.S", false, false),
            ("all.hpp -o all.gch", true, false),
            ("-x c++-header all -o all.gch", true, false),
            ("-E a.c", false, false),
            ("-MM a.c", false, false),
            ("-MD -MT a.o -MF a.d -c a.c", true, false),
            ("--version", false, false),
            ("-v -I include", false, false),
        ] {
            let job = Job::of(&line.split(' ').map(Into::into).collect::<Vec<_>>());
            assert_eq!((job.compiles, job.links), (compiles, links), "{line}");
        }
    }

    proptest! {
        #[test]
        fn quoted_words_come_back(words in prop::collection::vec("[a \\\\\"'é\t]{0,5}", 0..5)) {
            let quoted = |word: &String| format!("\"{}\"\r\n", word.replace('\\', "\\\\").replace('"', "\\\""));
            prop_assert_eq!(split(&words.iter().map(quoted).collect::<String>()), words);
        }
    }
}
