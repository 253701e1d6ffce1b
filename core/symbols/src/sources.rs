//! Source files and lines, from DWARF.

use std::borrow::Cow;
use std::path::{Component, PathBuf};

use addr2line::Context;
use addr2line::gimli::{self, AttributeValue, EndianSlice, RunTimeEndian, UnitOffset, UnitRef};
use object::{Object, ObjectSection};

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

#[derive(Default)]
pub struct SourceLine {
    pub file: String,
    pub line: Option<u32>,
}

/// One of the functions that an instruction comes from.
pub struct Level {
    /// Mangled, where the language has that.
    pub name: String,
    pub defined: SourceLine,
    pub at: SourceLine,
}

pub struct Sources<'a>(Option<Context<Slice<'a>>>);

impl Sources<'_> {
    pub const NONE: Self = Self(None);

    pub fn with<T>(object: &object::File, work: impl FnOnce(&Sources) -> T) -> T {
        let endian =
            if object.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let load = |section: gimli::SectionId| {
            let data = object
                .section_by_name(section.name())
                .and_then(|found| found.uncompressed_data().ok());
            Ok::<_, std::convert::Infallible>(data.unwrap_or(Cow::Borrowed(&[])))
        };
        let Ok(sections) = gimli::DwarfSections::load(load);
        let dwarf = sections.borrow(|data| EndianSlice::new(data, endian));
        work(&Sources(Context::from_dwarf(dwarf).ok()))
    }

    /// The line that an instruction comes from.
    pub fn line_of(&self, address: u64) -> Option<SourceLine> {
        let location = self.0.as_ref()?.find_location(address).ok()??;
        Some(SourceLine { file: tidy(location.file?.into()), line: location.line })
    }

    /// The innermost comes first.
    pub fn levels(&self, address: u64) -> Vec<Level> {
        let Some(context) = &self.0 else { return Vec::new() };
        let Ok(mut frames) = context.find_frames(address).skip_all_loads() else {
            return Vec::new();
        };
        let unit = context.find_dwarf_and_unit(address).skip_all_loads();
        let level = |frame: addr2line::Frame<Slice>| {
            let name = frame.function.and_then(|name| Some(name.raw_name().ok()?.into_owned()));
            let defined =
                unit.zip(frame.dw_die_offset).and_then(|(unit, entry)| declaration(unit, entry));
            let at = frame.location.and_then(|location| {
                Some(SourceLine {
                    file: tidy(location.file?.into()),
                    line: location.line.filter(|line| *line > 0),
                })
            });
            Level {
                name: name.unwrap_or_default(),
                defined: defined.unwrap_or_default(),
                at: at.unwrap_or_default(),
            }
        };
        std::iter::from_fn(|| frames.next().ok()?).map(level).collect()
    }

    /// The file whose compilation has made an instruction, and what the compiler says of itself.
    pub fn unit(&self, address: u64) -> Option<(String, String)> {
        let unit = self.0.as_ref()?.find_dwarf_and_unit(address).skip_all_loads()?;
        let text = |text: Slice| text.to_string_lossy().into_owned();
        let mut entries = unit.entries();
        let producer = entries.next_dfs().ok()??.1.attr_value(gimli::DW_AT_producer).ok()?;
        let producer = producer.and_then(|value| unit.attr_string(value).ok());
        let path =
            PathBuf::from_iter([unit.comp_dir, Some(unit.name?)].into_iter().flatten().map(text));
        Some((tidy(path), producer.map(text).unwrap_or_default()))
    }

    /// Where the function that starts at `address` is defined.
    pub fn function_at(&self, address: u64) -> Option<SourceLine> {
        let context = self.0.as_ref()?;
        let mut frames = context.find_frames(address).skip_all_loads().ok()?;
        let outermost = std::iter::from_fn(|| frames.next().ok()?).last()?;
        let unit = context.find_dwarf_and_unit(address).skip_all_loads();
        let declared =
            unit.zip(outermost.dw_die_offset).and_then(|(unit, entry)| declaration(unit, entry));
        declared.or_else(|| {
            let location = outermost.location?;
            Some(SourceLine { file: tidy(location.file?.into()), line: location.line })
        })
    }
}

/// A copy of a function refers to the original for what the two share.
fn declaration(unit: UnitRef<Slice>, mut offset: UnitOffset) -> Option<SourceLine> {
    let (mut file, mut line) = (None, None);
    for _ in 0..4 {
        let entry = unit.entry(offset).ok()?;
        let value = |name| entry.attr_value(name).ok().flatten();
        line = line.or_else(|| value(gimli::DW_AT_decl_line)?.udata_value());
        if let (None, Some(AttributeValue::FileIndex(index))) =
            (file, value(gimli::DW_AT_decl_file))
        {
            file = Some(index);
        }
        match value(gimli::DW_AT_abstract_origin).or_else(|| value(gimli::DW_AT_specification)) {
            Some(AttributeValue::UnitRef(next)) if file.zip(line).is_none() => offset = next,
            _ => break,
        }
    }
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(file?)?;
    let text =
        |value| unit.attr_string(value).ok().map(|text: Slice| text.to_string_lossy().into_owned());
    let mut path = PathBuf::from(
        unit.comp_dir.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default(),
    );
    path.extend(file.directory(header).and_then(text));
    path.push(text(file.path_name())?);
    Some(SourceLine { file: tidy(path), line: u32::try_from(line?).ok() })
}

/// Without `.` and `..`, so that a header has one name wherever it was included from.
fn tidy(path: PathBuf) -> String {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            Component::CurDir => {}
            part => tidy.push(part),
        }
    }
    tidy.to_string_lossy().into()
}
