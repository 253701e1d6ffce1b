//! The modules that Python code is going to import, as far as its text shows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use perfrig_machine::entries;

/// Enough for the largest packages, and little for a parallel file system.
const MOST_FILES: usize = 2000;

/// Names as they are written: `from .a import b` gives `.a` and `.a.b`.
///
/// An installed package may use MPI in some function that is never called, so with `only_top` those
/// imports count that its own import runs.
fn imported_by(code: &str, only_top: bool) -> Vec<String> {
    let (mut names, mut is_in_try, mut is_in_text) = (Vec::new(), false, false);
    let code = code.replace("\\\n", " ");
    let mut lines = code.lines();
    while let Some(line) = lines.next() {
        let quotes = line.matches("\"\"\"").count() + line.matches("'''").count();
        let was_in_text = is_in_text;
        is_in_text ^= quotes % 2 == 1;
        let without_comment = |line: &str| line.split('#').next().unwrap_or_default().to_owned();
        let mut line = without_comment(line);
        if was_in_text || line.trim().is_empty() {
            continue;
        }
        if !line.starts_with([' ', '\t']) {
            is_in_try = line.starts_with("try:");
        } else if only_top && !is_in_try {
            continue;
        }
        if line.contains("import (") && !line.contains(')') {
            for next in lines.by_ref().map(without_comment) {
                line += &next;
                if next.contains(')') {
                    break;
                }
            }
        }
        for statement in line.split([';', ':']).map(str::trim) {
            let (package, list) = match statement.strip_prefix("from ") {
                Some(rest) => rest.split_once(" import").unwrap_or_default(),
                None => ("", statement.strip_prefix("import ").unwrap_or_default()),
            };
            let package = package.trim();
            let dot = if package.is_empty() || package.ends_with('.') { "" } else { "." };
            names.extend(Some(package.to_owned()).filter(|name| !name.is_empty()));
            let items = list.split([',', '(', ')']).flat_map(|item| item.split_whitespace().next());
            names.extend(items.map(|item| format!("{package}{dot}{item}")));
        }
    }
    let is_plain = |letter: char| letter.is_alphanumeric() || "._".contains(letter);
    names.retain(|name| name.chars().all(is_plain));
    names
}

pub fn read_text(file: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into()
}

/// All that some code reaches, outside the standard library.
#[derive(Default)]
pub struct Imports {
    /// Python's `sys.path`, without the standard library.
    path: Vec<PathBuf>,
    seen: BTreeSet<PathBuf>,
    /// Without the extensions that have been found.
    listings: BTreeMap<PathBuf, Vec<(String, PathBuf)>>,
    /// The files that are yet to be read.
    open: Vec<PathBuf>,
    pub has_mpi4py: bool,
    /// The compiled modules.
    pub extensions: Vec<PathBuf>,
    /// The text of all code that is not installed.
    pub own_code: String,
}

impl Imports {
    pub fn along(path: Vec<PathBuf>) -> Self {
        Self { path, ..Self::default() }
    }

    /// Follows the imports of the code that is run, which comes from `file` if it has one.
    pub fn follow(&mut self, code: &str, file: Option<&Path>) {
        self.read(code, file);
        while let Some(file) = self.open.pop().filter(|_| self.seen.len() < MOST_FILES) {
            self.read(&read_text(&file), Some(&file));
        }
    }

    fn read(&mut self, code: &str, file: Option<&Path>) {
        let parts = || file.into_iter().flat_map(Path::iter);
        let is_installed = parts().any(|part| part == "site-packages" || part == "dist-packages");
        if !is_installed {
            self.own_code += code;
        }
        for name in imported_by(code, is_installed) {
            let absolute = name.trim_start_matches('.');
            let folders = match name.len() - absolute.len() {
                0 => self.path.clone(),
                up => Vec::from_iter(file.and_then(|it| it.ancestors().nth(up)).map(Into::into)),
            };
            // Importing mpi4py alone loads no MPI, and packages do so to read its version.
            let is_mpi = |rest: &str| rest.starts_with('.') || rest.is_empty() && !is_installed;
            self.has_mpi4py |= name.strip_prefix("mpi4py").is_some_and(is_mpi);
            if absolute.split('.').next() != Some("mpi4py") {
                self.find(absolute, folders);
            }
        }
    }

    /// Notes the module and each package on the way to it.
    fn find(&mut self, name: &str, mut folders: Vec<PathBuf>) {
        for part in name.split('.').filter(|part| !part.is_empty()) {
            let source = |folder: &PathBuf| {
                let files = [format!("{part}/__init__.py"), format!("{part}.py")];
                files.map(|file| folder.join(file)).into_iter().find(|file| file.is_file())
            };
            let Some(file) = folders.iter().find_map(source) else {
                folders.iter().for_each(|folder| self.find_extension(folder, part));
                // A package needs no `__init__.py`.
                folders.iter_mut().for_each(|folder| folder.push(part));
                folders.retain(|folder| folder.is_dir());
                continue;
            };
            let is_package = file.ends_with("__init__.py");
            folders = Vec::from_iter(file.parent().filter(|_| is_package).map(Into::into));
            if self.seen.insert(file.clone()) {
                self.open.push(file);
            }
        }
    }

    fn find_extension(&mut self, folder: &Path, module: &str) {
        let listing = self.listings.entry(folder.into()).or_insert_with(|| entries(folder));
        let is_its = |name: &str| name.ends_with(".so") && name.split('.').next() == Some(module);
        let found = listing.extract_if(.., |(name, _)| is_its(name));
        self.extensions.extend(found.map(|(_, file)| file));
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::testkit::put;

    use super::*;

    #[test]
    fn imports_are_read_in_all_their_forms() {
        let code = "import a, b.c as d  # import e\nfrom . import f\nfrom ..g import (\n  h as i, # j\n  k)\n\
            '''\nimport quoted\n'''\ntry:\n    from l import \\\n *\nexcept: import m; import n\n\
            def f():\n    import late\nimportant = 'from o'";
        let top = "a b.c . .f ..g ..g.h ..g.k l m n";
        assert_eq!(imported_by(code, true).join(" "), top);
        assert_eq!(imported_by(code, false).join(" "), format!("{top} late"));
    }

    #[test]
    fn mpi4py_is_found_through_modules_unless_a_package_only_might_use_it() {
        let root = tempfile::tempdir().unwrap();
        for (file, code) in [
            ("own.py", "def start():\n  import circle\n  from mpi4py import MPI"),
            ("circle.py", "import own"),
            ("site-packages/solver/__init__.py", "from .parallel import world"),
            ("site-packages/solver/parallel.py", "import mpi4py.MPI"),
            ("site-packages/maybe.py", "import mpi4py\ndef f():\n  from mpi4py import MPI"),
            ("site-packages/space/fast.cpython-312-x86_64-linux-gnu.so", ""),
        ] {
            put(root.path(), file, code).unwrap();
        }
        let reached = |code| {
            let mut imports =
                Imports::along(vec![root.path().into(), root.path().join("site-packages")]);
            imports.follow(code, None);
            (imports.has_mpi4py, imports.extensions.len())
        };
        assert_eq!(reached("import circle"), (true, 0));
        assert_eq!(reached("from solver import solve"), (true, 0));
        assert_eq!(reached("import maybe, missing, mpi4pyish\nfrom space import fast"), (false, 1));
    }

    proptest::proptest! {
        #[test]
        fn any_text_gives_only_names(code in r#"(import |from |try:|[a.é,();#\\ \n]|""")*"#) {
            for name in imported_by(&code, false) {
                assert!(!name.is_empty() && !name.contains(['/', ' ', '(']), "{name:?}");
            }
        }
    }
}
