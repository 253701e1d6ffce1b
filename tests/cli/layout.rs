//! Imports between modules form no circle, and dependencies between crates point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::checkout;

/// The segments of a path. That of a module starts with `crate`.
type ItemPath = Vec<String>;

fn segments(path: &str) -> ItemPath {
    path.split("::").map(|segment| segment.trim().to_owned()).collect()
}

/// Turns `a::{b, c::{d, e}}` into one text for each name.
fn flatten(tree: &str) -> Vec<String> {
    let Some(close) = tree.find('}') else {
        return tree.split(',').map(|path| path.trim().to_owned()).collect();
    };
    let open = tree[..close].rfind('{').unwrap();
    let start = tree[..open].rfind(['{', ',']).map_or(0, |index| index + 1);
    let names = tree[open + 1..close].split(',').map(str::trim).filter(|name| !name.is_empty());
    let paths: Vec<String> = names.map(|name| format!("{}{name}", &tree[start..open])).collect();
    flatten(&format!("{}{}{}", &tree[..start], paths.join(","), &tree[close + 1..]))
}

#[derive(Default)]
struct Module {
    imports: BTreeMap<String, ItemPath>,
    /// The paths that its code needs. What it only re-exports is not among them.
    uses: Vec<ItemPath>,
}

/// Relies on rustfmt, which starts a line with each `use`, and leaves out the unit tests at the end of a file.
fn parse(source: &str) -> Module {
    let mut module = Module::default();
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut lines = source.lines().map(|line| line.split("//").next().unwrap().trim());
    while let Some(line) = lines.next() {
        let visibility = line.split_once("use ").map(|(before, _)| before);
        let Some(visibility @ ("" | "pub " | "pub(crate) " | "pub(super) ")) = visibility else {
            let words =
                line.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
            // A lone word in lower case may be a variable that has the name of a module.
            module.uses.extend(
                words
                    .filter(|word| word.contains("::") || word.starts_with(char::is_uppercase))
                    .map(segments),
            );
            continue;
        };
        let mut tree = line[visibility.len() + "use ".len()..].to_owned();
        while !tree.ends_with(';') {
            tree += lines.next().unwrap();
        }
        for import in flatten(tree.trim_end_matches(';')) {
            let (path, alias) = import.split_once(" as ").unzip();
            let path = segments(path.unwrap_or(&import).trim_end_matches("::self"));
            let name = alias.unwrap_or(path.last().unwrap());
            if visibility.is_empty() || source.contains(&format!(" {name}(")) {
                module.uses.push(path.clone());
            }
            module.imports.insert(name.to_owned(), path.clone());
        }
    }
    module
}

type Modules = BTreeMap<ItemPath, Module>;

/// The module that defines what `path` names in `module`, unless another crate does.
fn definition(modules: &Modules, module: &[String], path: &[String]) -> Option<ItemPath> {
    let mut current = module.to_vec();
    for (index, segment) in path.iter().enumerate() {
        let child = [&current[..], &path[index..=index]].concat();
        match (segment.as_str(), modules.get(&current)?.imports.get(segment)) {
            ("crate", _) => current.truncate(1),
            ("super", _) => current.truncate(current.len() - 1),
            ("self", _) => {}
            _ if modules.contains_key(&child) => current = child,
            (_, Some(import)) if import[0] == *segment => return None,
            (_, Some(import)) => {
                return definition(modules, &current, &[import, &path[index + 1..]].concat());
            }
            _ => return (index > 0).then_some(current),
        }
    }
    Some(current)
}

/// Each import that lies on a circle. A folder counts as one module among its siblings, and its `mod.rs` as one among its children.
fn circles(modules: &Modules) -> Vec<String> {
    let mut edges = BTreeMap::<_, BTreeSet<String>>::new();
    for (user, module) in modules {
        for path in &module.uses {
            let Some(used) = definition(modules, user, path).filter(|used| used != user) else {
                continue;
            };
            let common = user.iter().zip(&used).take_while(|(left, right)| left == right).count();
            let node = |path: &[String]| {
                format!(
                    "{}::{}",
                    path[..common].join("::"),
                    path.get(common).map_or("self", String::as_str)
                )
            };
            edges
                .entry((node(user), node(&used)))
                .or_default()
                .insert(path.last().unwrap().clone());
        }
    }
    let reaches = |start: &String, goal: &String| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(node) = open.pop() {
            open.extend(
                edges.keys().filter(|(from, to)| from == node && seen.insert(to)).map(|(_, to)| to),
            );
        }
        seen.contains(goal)
    };
    edges
        .iter()
        .filter(|((from, to), _)| reaches(to, from))
        .map(|((from, to), names)| format!("{from} -> {to} {names:?}"))
        .collect()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The folders of the product's crates, relative to the checkout.
fn crates() -> Vec<PathBuf> {
    let all =
        ["cli", "core", "plugins", "sdk"].into_iter().flat_map(|top| files(&checkout().join(top)));
    let manifests =
        all.filter(|file| file.ends_with("Cargo.toml") && file.with_file_name("src").is_dir());
    manifests
        .map(|manifest| manifest.parent().unwrap().strip_prefix(checkout()).unwrap().to_owned())
        .collect()
}

fn modules_of(folder: &Path) -> Modules {
    let sources = checkout().join(folder).join("src");
    let mut modules = Modules::new();
    for file in files(&sources) {
        let Some(name) = file.strip_prefix(&sources).unwrap().to_str().unwrap().strip_suffix(".rs")
        else {
            continue;
        };
        let path = format!("crate/{name}")
            .trim_end_matches("/mod")
            .trim_end_matches("/lib")
            .replace('/', "::");
        if !name.ends_with("tests") {
            modules.insert(segments(&path), parse(&fs::read_to_string(&file).unwrap()));
        }
    }
    modules
}

#[test]
fn modules_import_in_no_circle() {
    let of_crate = |folder: PathBuf| {
        circles(&modules_of(&folder))
            .into_iter()
            .map(move |edge| format!("{}: {edge}\n", folder.display()))
    };
    let found: String = crates().into_iter().flat_map(of_crate).collect();
    assert!(found.is_empty(), "move what these modules share into a module of its own:\n{found}");
}

#[test]
fn circles_are_found_through_re_exports_folders_and_parents() {
    let count = |root: &str, inner: &str, second: &str| {
        let sources = [
            ("crate", root),
            ("crate::a", "pub use inner::A;"),
            ("crate::a::inner", inner),
            ("crate::b", second),
        ];
        circles(
            &sources.into_iter().map(|(path, source)| (segments(path), parse(source))).collect(),
        )
        .len()
    };
    let root = "pub use a::A;\npub use b::{\n    B as Renamed,\n};";
    assert_eq!(count(root, "use crate::Renamed;", "// crate::A"), 0);
    assert_eq!(count(root, "use crate::Renamed;", "use crate::{a::{self}, c::C};"), 2);
    assert_eq!(count(root, "fn f(_: super::super::Renamed) {}", "use super::A;"), 2);
    assert_eq!(count("pub use b::B;\npub struct Own;", "", "use crate::Own;"), 0);
    assert_eq!(count("pub use b::B;\npub struct Own(B);", "", "use crate::Own;"), 2);
}

#[test]
fn dependencies_between_crates_point_one_way() {
    // The first that fits counts. A crate may use those of its own layer and of lower ones, but no plugin may use the host.
    let layers = [("sdk", 0), ("core/host", 3), ("core", 1), ("plugins", 2), ("cli", 4)];
    let layer = |folder: &Path| layers.iter().find(|(top, _)| folder.starts_with(top)).unwrap().1;
    let manifest =
        |folder: &Path| fs::read_to_string(checkout().join(folder).join("Cargo.toml")).unwrap();
    let name = |folder: &Path| {
        manifest(folder).split("name = \"").nth(1).unwrap().split('"').next().unwrap().to_owned()
    };
    let folders: BTreeMap<String, PathBuf> =
        crates().into_iter().map(|folder| (name(&folder), folder)).collect();
    assert!(folders.contains_key("perfrig-host"));
    for user in folders.values() {
        for used in
            manifest(user).lines().filter_map(|line| folders.get(line.split(['.', ' ']).next()?))
        {
            let allowed = match layer(user) {
                0 => false,
                3 => layer(used) <= 1,
                own => layer(used) <= own,
            };
            assert!(allowed, "{} must not depend on {}", user.display(), used.display());
        }
    }
}
