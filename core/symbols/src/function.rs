use std::path::Path;

use perfrig_sdk::profile::{Frame, FrameKind, Profile};

/// A function that a compiler has made of an OpenMP construct's body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlined {
    Task,
    /// GCC's names do not say which construct it is.
    Any,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    /// Without the suffix of a compiler's copy.
    pub mangled_name: String,
    /// Set if it has no symbol.
    pub address: Option<u64>,
    /// Empty if it is not known.
    pub file: String,
    pub line: Option<u32>,
    pub outlined: Option<Outlined>,
    /// Whether this is what GCC has split off from the function of that name.
    pub is_part: bool,
}

impl Function {
    /// With `is_parallel`, that of the OpenMP parallel region whose body it is.
    pub fn frame(&self, module: &Path, is_parallel: bool) -> Frame {
        let Self { name, mangled_name, address, file, line, .. } = self.clone();
        let place = match (Path::new(&file).file_name(), line) {
            (Some(file), Some(line)) => format!("{}:{line}", file.display()),
            _ => name.clone(),
        };
        let mut frame = match self.outlined {
            _ if is_parallel => {
                Frame::named(&format!("!$omp parallel @{place}"), "openmp", "parallel")
            }
            Some(_) => Frame::native(&format!("omp construct @{place}")),
            None => Frame::native(&name),
        };
        if !is_parallel {
            frame.mangled_name = mangled_name;
        }
        frame.module = module.to_string_lossy().into();
        (frame.address, frame.file, frame.line) = (address, file, line);
        frame
    }
}

/// Where in the source an instruction comes from.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    /// In the function that holds it.
    pub line: Option<u32>,
    /// The functions that are inlined there, outermost first, each with its line.
    pub inlined: Vec<(Function, Option<u32>)>,
}

impl Lines {
    /// The path of that instruction in `frame`.
    pub fn enter(&self, profile: &mut Profile, caller: Option<u32>, frame: &Frame) -> u32 {
        let outer = profile.enter(caller, frame, self.line);
        self.inlined.iter().fold(outer, |caller, (function, line)| {
            let mut inlined = function.frame(frame.module.as_ref(), false);
            inlined.kind = FrameKind::Inlined;
            profile.enter(Some(caller), &inlined, *line)
        })
    }
}

/// Decides which functions are filtered.
pub trait Selection: Send + Sync {
    /// Whether [`Self::excludes`] looks at the source file, which is slow to find.
    fn needs_files(&self) -> bool;
    fn excludes(&self, function: &Function) -> bool;
    /// The names that it knows one by one. Those of a stripped file's functions tell their addresses.
    fn literal_names(&self) -> Vec<&str>;
}
