//! The samples in the user's own compiled functions.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use perfrig_sdk::account::Activity;
use perfrig_symbols::loops::Hit;

use crate::gather::{Frame, Stacks};
use crate::library::{Library, is_installed};
use crate::profile::locations::Builder;
use crate::profile::names::is_python_package;
use crate::watch::{Doing, Sum};

/// A function with less of the time on a CPU is not read. Without inlining, there are many small ones.
const LEAST_SHARE: f64 = 0.002;
const MOST_FUNCTIONS: usize = 200;
/// Package managers leave these in the folder that holds a package's `bin` and `lib`.
const PACKAGE_MARKS: [&str; 2] = [".spack", "easybuild"];

pub struct Sampled {
    pub hit: Hit,
    pub doing: Doing,
    /// That of the function, which is above the sample's if that is in libm.
    pub node: u32,
    pub samples: u64,
}

/// By module, each function's address and samples.
pub type Functions = BTreeMap<u32, Vec<(u64, Vec<Sampled>)>>;

fn is_users(path: &Path) -> bool {
    let is_package = |prefix: &Path| PACKAGE_MARKS.iter().any(|mark| prefix.join(mark).is_dir());
    let folders = ["/usr/local/lib", "/site-packages/", "/dist-packages/"];
    path.is_absolute()
        && !is_installed(path)
        && !is_python_package(path)
        && !folders.iter().any(|folder| path.to_string_lossy().contains(folder))
        && !path.ancestors().nth(2).is_some_and(is_package)
}

fn is_in_libm(stacks: &Stacks, node: u32) -> bool {
    let Frame::Code { module, .. } = stacks.tree[node].frame else { return false };
    let name = stacks.modules.list[module as usize].path.file_name().unwrap_or_default();
    name.to_string_lossy().split(['.', '-']).next() == Some("libm")
}

pub fn hottest(builder: &Builder, sums: &[(Doing, Sum)]) -> Functions {
    let stacks = builder.stacks;
    let mut functions = HashMap::<_, Vec<Sampled>>::new();
    let computing = sums.iter().filter(|(doing, _)| doing.activity == Activity::Computing);
    for (doing, sum) in computing.clone() {
        let mut outward = std::iter::successors(doing.node, |inner| stacks.tree[*inner].parent);
        let Some(node) = outward.find(|node| !is_in_libm(stacks, *node)) else { continue };
        let (at, position) = (stacks.tree[node], builder.from.positions[node as usize]);
        if let Frame::Code { module, address: Some(start), is_function: true } = at.frame
            && let Some(address) = at.instruction.filter(|_| position.is_own)
            && builder.codes.functions.get(&at.frame).is_some_and(|code| code.has_symbol)
        {
            let hit = Hit { address, seconds: sum.seconds, is_math_call: doing.node != Some(node) };
            let sampled = Sampled { hit, doing: *doing, node, samples: sum.samples };
            functions.entry((module, start)).or_default().push(sampled);
        }
    }
    let seconds = |all: &[Sampled]| all.iter().map(|it| it.hit.seconds).sum::<f64>();
    let least = LEAST_SHARE * computing.map(|(_, sum)| sum.seconds).sum::<f64>();
    let mut hot = Vec::from_iter(functions.into_iter().filter(|(_, all)| seconds(all) > least));
    hot.sort_by(|a, b| seconds(&b.1).total_cmp(&seconds(&a.1)));
    let mut modules = Functions::new();
    for ((module, start), all) in hot.into_iter().take(MOST_FUNCTIONS) {
        modules.entry(module).or_default().push((start, all));
    }
    modules.retain(|number, _| {
        let module = &stacks.modules.list[*number as usize];
        module.library == Library::Other && !module.is_python_file && is_users(&module.path)
    });
    modules
}
