//! The files of the instrumented programs and libraries, and the answers that they wait for.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Release;

use perfrig_sdk::OsText;
use serde::{Deserialize, Serialize};

use crate::excluded::WithBuiltIn;
use crate::memory::{Memory, Records};
use perfrig_runtime::layout::{Module, Name, answer};
use perfrig_symbols::{Binary, Function, Selection, Stamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Note {
    pub path: OsText,
    pub stamp: Option<Stamp>,
    /// The file name of the process's executable.
    pub program: String,
    pub arguments: usize,
}

impl Note {
    pub fn of(module: &Module, memory: &Memory) -> Option<Self> {
        serde_json::from_slice(&memory.read(module.note.get(), module.note_length.get()).ok()?).ok()
    }
}

/// Kept open from the start, since a script may delete or rebuild a program after running it.
#[derive(Default)]
pub struct Files(HashMap<Stamp, File>);

impl Files {
    /// Within the usual limit of 1024 descriptors.
    const KEPT_OPEN: usize = 256;

    pub fn binary(&self, note: &Note) -> Option<Binary> {
        let stamp = note.stamp?;
        let read = |file: &File| {
            Binary::with_names(file, note.path.as_path()).filter(|_| Stamp::of(file) == Some(stamp))
        };
        self.0.get(&stamp).map_or_else(|| read(&File::open(note.path.as_path()).ok()?), read)
    }
}

pub struct Answers {
    pub files: Files,
    selection: Option<Box<dyn Selection>>,
    /// The offset and number of each file's filtered ranges.
    filtered: HashMap<Stamp, (u64, u64)>,
    next_free: u64,
}

impl Answers {
    pub fn new(memory: &Memory, selection: Option<Box<dyn Selection>>) -> Self {
        Self {
            files: Files::default(),
            selection,
            filtered: HashMap::new(),
            next_free: memory.first_free(),
        }
    }

    /// Lets the program go on, whatever could be found out.
    pub fn give(&mut self, module: &Module, pid: u32, memory: &Memory) {
        let _ = self.fill_in(module, pid, memory);
        module.answered.0.store(1, Release);
    }

    /// Tells the program whether a region that it names itself is filtered.
    pub fn judge(&self, name: &Name, records: &Records) {
        let is_filtered =
            self.selection.as_ref().zip(records.frame(name)).is_some_and(|(selection, frame)| {
                let (name, mangled_name, file) = (frame.name, frame.mangled_name, frame.file);
                selection.excludes(&Function { name, mangled_name, file, ..Function::default() })
            });
        name.answer.0.store(if is_filtered { answer::FILTERED } else { answer::MEASURED }, Release);
    }

    fn fill_in(&mut self, module: &Module, pid: u32, memory: &Memory) -> io::Result<()> {
        let path = mapped_file(pid, module.start.get())?;
        let executable = format!("/proc/{pid}/exe");
        let program = fs::read_link(&executable)?;
        let file = if program == path { File::open(executable) } else { File::open(&path) }.ok();
        let stamp = file.as_ref().and_then(Stamp::of);
        let words =
            fs::read(format!("/proc/{pid}/cmdline"))?.iter().filter(|byte| **byte == 0).count();
        let program = program.file_name().unwrap_or_default().to_string_lossy();
        let program = program.trim_end_matches(" (deleted)").into();
        let note = Note { path: path.into(), stamp, program, arguments: words.saturating_sub(1) };
        let text = serde_json::to_vec(&note)?;
        module.note.set(self.append(&text, memory)?);
        module.note_length.set(text.len() as u64);

        let Some((stamp, file)) = stamp.zip(file) else { return Ok(()) };
        if !self.filtered.contains_key(&stamp)
            && let Some(selection) = WithBuiltIn::of(&file, self.selection.as_deref())
        {
            let ranges = Binary::with_names(&file, note.path.as_path())
                .map(|binary| binary.excluded(note.path.as_path(), &selection))
                .unwrap_or_default();
            let bytes: Vec<u8> =
                ranges.as_flattened().iter().flat_map(|address| address.to_ne_bytes()).collect();
            let offset = self.append(&bytes, memory)?;
            self.filtered.insert(stamp, (offset, ranges.len() as u64));
        }
        let (offset, count) = self.filtered.get(&stamp).copied().unwrap_or_default();
        module.filtered.set(offset);
        module.filtered_count.set(count);
        if self.files.0.len() < Files::KEPT_OPEN {
            self.files.0.insert(stamp, file);
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8], memory: &Memory) -> io::Result<u64> {
        let offset = self.next_free;
        memory.file.write_all_at(bytes, offset)?;
        self.next_free += (bytes.len() as u64).next_multiple_of(16);
        Ok(offset)
    }
}

fn mapped_file(pid: u32, address: u64) -> io::Result<PathBuf> {
    let maps = fs::read(format!("/proc/{pid}/maps"))?;
    let holding = |line: &[u8]| {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let path = fields.nth(4).filter(|_| range.contains(&address))?;
        Some(PathBuf::from(OsStr::from_bytes(path.trim_ascii_start())))
    };
    maps.split(|byte| *byte == b'\n').find_map(holding).ok_or(io::ErrorKind::NotFound.into())
}
