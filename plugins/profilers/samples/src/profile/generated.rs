//! Names the frames in generated code, and says how to get the names that are missing.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use perfrig_symbols::generated::Part;
use perfrig_symbols::{Function, Lines};

use super::names::{Code, Codes, GENERATED};
use super::paths::Paths;
use crate::gather::generated::{Name, Runtime, Site};
use crate::gather::{Frame, Stacks};
use crate::library::Library;

fn code_of(site: &Site) -> (Code<'_>, Lines, Part) {
    let found = match &site.name {
        Name::Unknown => None,
        Name::Listed(code, offset) => Some(code.at(*offset)),
        Name::Described(described) => Some((**described).clone()),
    };
    // Frames without a name that follow each other count as one.
    let (name, mangled_name) = (GENERATED.into(), GENERATED.into());
    let mut code = Code {
        function: Function { name, mangled_name, is_part: true, ..Function::default() },
        module: site.module,
        path: Path::new(GENERATED),
        library: Library::Other,
        is_in_program: false,
        is_beside_python: false,
        is_entry_point: false,
        has_symbol: found.is_some(),
    };
    let Some((described, lines)) = found else { return (code, Lines::default(), Part::Body) };
    // Only Julia's own sources have such paths.
    let is_relative =
        described.function.file.ends_with(".jl") && !described.function.file.starts_with('/');
    // That keeps it from being taken for the user's own.
    if let Some(host) = &site.host
        && (described.is_runtimes || host.runtime == Runtime::Julia && is_relative)
    {
        code.path = &host.path;
    }
    code.function = described.function;
    (code, lines, described.part)
}

/// A frame that is left without an entry is not shown.
pub fn add_names<'a>(stacks: &'a Stacks, codes: &mut Codes<'a>) {
    let [mut met, mut wrappers, mut hidden] = [(); 3].map(|()| HashSet::new());
    for (_, node) in stacks.tree.iter() {
        let Frame::Generated { site, is_python_stub } = node.frame else { continue };
        if met.insert(node.frame) {
            let (code, lines, part) = code_of(stacks.generated.site(site));
            wrappers.extend((part == Part::Wrapper).then_some(node.frame));
            if code.has_symbol || !is_python_stub {
                codes.functions.insert(node.frame, code);
                codes.lines.insert((node.frame, 0), lines);
            }
        }
        let caller = node.parent.map(|parent| stacks.tree[parent].frame);
        let name = |frame| codes.functions.get(frame).map(|code| &code.function.name);
        if let Some(caller) = caller.filter(|it| wrappers.contains(it))
            && caller != node.frame
            && name(&caller) == name(&node.frame)
        {
            hidden.insert(caller);
        }
    }
    codes.functions.retain(|frame, _| !hidden.contains(frame));
}

/// Each is about more than the share `notable` of the time.
pub fn caveats(stacks: &Stacks, paths: &Paths, notable: f64) -> Vec<String> {
    let threads = stacks.times.processes.values().flat_map(|process| &process.threads);
    let (mut nameless, mut cut_java) = (BTreeMap::<Option<Runtime>, u64>::new(), 0);
    let mut has_names = HashSet::new();
    for (node, time) in threads.chain([&stacks.times.others]).flat_map(|thread| &thread.nanoseconds)
    {
        let Frame::Generated { site, .. } = stacks.tree[*node].frame else { continue };
        let host = stacks.generated.site(site).host.as_ref();
        let runtime = host.map(|host| host.runtime);
        if paths.tree.frame_of(paths.positions[*node as usize].path).name == GENERATED {
            *nameless.entry(runtime).or_default() += time;
            continue;
        }
        has_names.insert(runtime);
        if host.is_some_and(|it| it.runtime == Runtime::Java && !it.keeps_frame_pointers) {
            cut_java += time;
        }
    }
    let is_notable = |time: u64| time as f64 / 1e9 > notable * stacks.seconds;
    let heaviest = nameless.iter().max_by_key(|(_, time)| **time);
    let names = heaviest.filter(|_| is_notable(nameless.values().sum())).map(|(runtime, _)| {
        let refusals = Vec::from_iter(stacks.generated.refusals()).join(", and ");
        let why = if refusals.is_empty() { refusals } else { format!(" ({refusals})") };
        // Then the runtime has been asked already.
        let remedy = match has_names.contains(runtime) || stacks.generated.is_full() {
            true => String::new(),
            false => format!("; {}", Runtime::remedy(*runtime)),
        };
        format!("some generated code has no names{why}{remedy}")
    });
    let callers = is_notable(cut_java)
        .then(|| "Java's methods have callers only with -XX:+PreserveFramePointer".into());
    names.into_iter().chain(callers).collect()
}
