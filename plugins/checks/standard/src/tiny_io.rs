//! Reads or writes of a few bytes each, as when each record is flushed.

use perfrig_sdk::Options;
use perfrig_sdk::account::{FileCallPath, FileOperation, FileUse, Place};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{counted, quantity};

use crate::file_calls::{Calls, file_name, files_of, finding, place_with_call};
use crate::python::is_python;
use crate::times::Times;
use crate::words::{is_own_code, place};

export_check!(TinyIo, "tiny_io", "Tiny reads or writes");

/// Copying more takes about as long as the call itself.
const LARGEST_CALL: f64 = 1024.0;
/// For each time that the file is opened. A small file is read in few calls however large the buffer.
const FEWEST_FOR_AN_OPEN: u64 = 20;
const FEWEST_CALLS: f64 = 500.0;
const LONGEST_WITHOUT_WAIT: f64 = 5e-6;

/// The kernel's own files and most devices give one record for each call.
fn can_take_more(path: &str) -> bool {
    let is_special = ["/proc/", "/sys/", "/dev/"].iter().any(|start| path.starts_with(start));
    let plain = ["/dev/null", "/dev/zero", "/dev/urandom", "/dev/shm/"];
    !is_special || plain.iter().any(|start| path.starts_with(start))
}

fn is_tiny(path: &FileCallPath, file: &FileUse) -> bool {
    let is_data = matches!(path.operation, FileOperation::Read | FileOperation::Write);
    let (all, opens) = (file.calls_of(path.operation), file.calls_of(FileOperation::Open).count);
    let is_often = all.count >= opens.saturating_mul(FEWEST_FOR_AN_OPEN);
    // Calls that move next to nothing only ask whether there is more.
    is_data
        && (0.5..LARGEST_CALL).contains(&path.calls.mean_bytes())
        && is_often
        && can_take_more(&file.path)
}

fn flushes(at: &Place) -> bool {
    at.call.contains("flush") || at.call.contains("endl")
}

fn advice(main: &FileCallPath, at: &Place, is_scattered: bool) -> String {
    let (line, call, is_write) =
        (place(at), at.call.as_str(), main.operation == FileOperation::Write);
    let is_stream =
        ["printf", "put", "fwrite", "fread", "get", "scanf"].iter().any(|it| call.contains(it));
    match () {
        _ if at.program == "dd" => "Give dd a larger block size, such as bs=1M.".into(),
        _ if call.starts_with("MPI_File") => format!(
            "In {line}, move each rank's data in one large piece, with MPI_File_{}_at_all.",
            main.operation.noun()
        ),
        _ if is_scattered => format!(
            "In {line}, go through the file in order and in blocks of 64 KiB or more, or keep it in \
             memory, as with mmap."
        ),
        _ if !is_own_code(at) => {
            format!("Have {line} use a buffer or larger blocks, if it has an option for that.")
        }
        _ if is_python(at) && is_write => format!(
            "In {line}, write to a buffered file and do not flush each record: leave out flush, \
             buffering=0 and python -u, and unset PYTHONUNBUFFERED."
        ),
        _ if is_python(at) => {
            format!("In {line}, read from a buffered file, as open(name, 'rb') gives.")
        }
        _ if flushes(at) && call.contains("std::") => {
            format!(
                "In {line}, end lines with '\\n' instead of std::endl, and flush only at the end."
            )
        }
        _ if flushes(at) => {
            format!("Take the flush in {line} out of the loop, and flush only at the end.")
        }
        _ if call.starts_with("_gfortran") => format!(
            "In {line}, move whole arrays in one statement, on a unit that is opened on a file. Unset \
             GFORTRAN_UNBUFFERED_ALL."
        ),
        _ if call.contains("istream") && is_write => format!(
            "Each read from std::cin in {line} flushes std::cout. Call std::cin.tie(nullptr) first."
        ),
        _ if call.contains("std::") && is_write => format!(
            "The stream in {line} is flushed after each piece, as std::cerr is. Write to std::cout or \
             a std::ofstream instead, without std::unitbuf and std::endl."
        ),
        _ if call.contains("std::") => {
            format!("In {line}, read from a std::ifstream that keeps its buffer.")
        }
        _ if is_stream => format!(
            "The stream in {line} has no buffer, or empties it for each line, as stderr does. Give it a \
             full buffer with setvbuf, or use a file of its own."
        ),
        _ => format!(
            "In {line}, use a buffer of 64 KiB or more, or f{} on a FILE, which has one.",
            main.operation.noun()
        ),
    }
}

fn find(times: &Times, tiny: &Calls, seeks: &Calls) -> Option<Finding> {
    let mut all = tiny.clone();
    let is_beside = |seek: &FileCallPath| tiny.paths.iter().any(|path| path.path == seek.path);
    all.paths.extend(seeks.filter(is_beside).paths);
    let main = tiny.main().filter(|_| tiny.count_for_each_start(times) >= FEWEST_CALLS)?;
    let (stake, file) = (all.stake(times)?, all.file(main)?);
    let (at, noun) = (place_with_call(main, &stake.1), main.operation.noun());
    let alike =
        tiny.filter(|path| (&path.path, path.operation) == (&main.path, main.operation)).sum();
    let size = quantity(alike.mean_bytes(), "B");
    let mut what = format!("It makes {} of {size} on average", counted(alike.count, noun));
    let rest = all.sum().count - alike.count;
    if rest > alike.count / 10 {
        what += &format!(", and {} as small", counted(rest, "other call"));
    }
    let title = match flushes(&at) {
        true => format!("The program flushes {} after each record", file_name(file)),
        false => format!("The program {noun}s {} in pieces of {size}", file_name(file)),
    };
    let jumps = file.calls_of(FileOperation::Seek).count > alike.count / 2
        || at.call.contains("pread")
        || at.call.contains("pwrite");
    Some(finding(times, stake, main, [title, what, advice(main, &at, jumps && !flushes(&at))]))
}

struct TinyIo;

impl Check for TinyIo {
    const ORDER: u32 = 38;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        let files = files_of(&times)?;
        // Where a pipe is read as it is written, the pieces may be questions and their answers.
        let on_pipes = Calls::select(files, |_, file| file.path == FileUse::PIPES);
        let programs = |operation| {
            let own = on_pipes
                .filter(|it| it.operation == operation && it.calls.count as f64 >= FEWEST_CALLS);
            Vec::from_iter(own.paths.into_iter().map(|path| &path.place.program))
        };
        let readers = programs(FileOperation::Read);
        let talks = programs(FileOperation::Write).iter().any(|writer| readers.contains(writer));
        let tiny = Calls::select(files, |path, file| {
            // A reader that waits gets only what there is.
            let waits = path.calls.seconds > LONGEST_WITHOUT_WAIT * path.calls.count as f64;
            let is_excused = talks || waits && path.operation == FileOperation::Read;
            is_tiny(path, file) && !(file.path == FileUse::PIPES && is_excused)
        });
        let seeks = Calls::select(files, |path, _| path.operation == FileOperation::Seek);
        Ok(Vec::from_iter(find(&times, &tiny, &seeks)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file_calls::planted::with_calls;
    use crate::planted::{findings, only};

    #[test]
    fn the_remedy_suits_the_call() {
        for (call, remedy) in [
            ("std::istream::operator>>(int&)", "cin.tie"),
            ("std::basic_ostream<char>& std::__ostream_insert<char>()", "in a C++ stream, called"),
            ("fprintf", "setvbuf"),
        ] {
            let evidence = with_calls("/data/log", call, &[(FileOperation::Write, 20_000_000)]);
            let (share, words) = only(plugin, &evidence);
            assert!(share == 60.0 && words.contains(remedy), "{words}");
        }
    }

    #[test]
    fn a_reader_of_a_pipe_that_waits_for_each_piece_cannot_take_more() {
        let with = |count| with_calls(FileUse::PIPES, "read", &[(FileOperation::Read, count)]);
        assert_eq!(only(plugin, &with(60_000_000)).0, 60.0);
        assert_eq!(findings(plugin, &with(60_000)), []);
    }
}
