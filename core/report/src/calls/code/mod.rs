//! The heaviest functions, lines and call paths, for the page's list, source, flame graph and tree.

mod costs;
mod shape;

use std::collections::{BTreeSet, HashMap};

use perfrig_profile::{Error, OwnFrames, Profile, Stacks};
use perfrig_sdk::account::Place;
use perfrig_sdk::profile::{self as model, FrameKind, Metric, Numbered};
use serde::Serialize;

use self::shape::{Groups, Shape, Sum};
use super::sums::Activity;
use crate::format::shortened;
use crate::script_json::json;
use crate::series::brief;

const MOST_PATHS: usize = 5000;
const MOST_FUNCTIONS: usize = 5000;
const MOST_LINES: usize = 3000;
const MOST_PLACES: usize = 300;
const LONGEST_PATH: usize = 1000;
const LEAST_SHARE_OF_LINE: f64 = 0.0005;
/// A call is said to be on a line only if that has so much of it.
const LEAST_SHARE_OF_CALL: f64 = 0.9;
const LONGEST_NAME: usize = 400;
/// As the page holds them.
const MOST_BYTES_OF_NAMES: usize = 1_000_000;

/// For each metric that has a value: its number, and the cost without and with callees.
type Costs = Vec<(usize, f32, f32)>;

#[derive(Serialize)]
struct Offer {
    name: String,
    title: String,
    unit: String,
    total: f64,
}

#[derive(Default, Serialize)]
struct Function {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    /// The name of its library, if it has no source file.
    #[serde(skip_serializing_if = "String::is_empty")]
    module: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<&'static str>,
    costs: Costs,
    #[serde(skip_serializing_if = "Option::is_none")]
    visits: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<(u32, Costs)>,
}

/// Its caller, its function, its activity, its caller's line, its costs and its visits.
type Path = (Option<usize>, usize, Activity, Option<u32>, Costs, Option<f64>);

/// A line of the user's own, whose text the page would show.
pub struct HotLine {
    /// Its position in [`Code::files`].
    pub file: u32,
    pub line: u32,
    /// The programs and libraries that were built from it. Empty for a script.
    pub modules: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Code {
    metrics: Vec<Offer>,
    functions: Vec<Function>,
    /// A caller comes before its callees.
    paths: Vec<Path>,
    pub files: Vec<String>,
    /// The most important first.
    #[serde(skip)]
    pub hot_lines: Vec<HotLine>,
    #[serde(skip)]
    pub paths_left_out: usize,
    #[serde(skip)]
    pub functions_left_out: usize,
}

/// The costs of functions, of lines or of the tree's nodes.
struct Table {
    costs: Vec<Costs>,
    visits: Vec<Option<f64>>,
    /// Their shares of all metrics, added up.
    weights: Vec<f64>,
}

impl Table {
    /// The sort is stable, so a node never comes before its caller.
    fn heaviest(&self) -> Vec<usize> {
        let mut all: Vec<usize> = (0..self.weights.len()).collect();
        all.sort_by(|a, b| self.weights[*b].total_cmp(&self.weights[*a]));
        all
    }
}

fn offer(metric: &Metric, total: f64, is_sampled: bool) -> Offer {
    let title = match metric.name.as_str() {
        Metric::TIME if is_sampled => "CPU time",
        Metric::TIME => "Time",
        _ => &metric.title,
    };
    let unit = match metric.unit.as_str() {
        "sec" => "s",
        "bytes" => "B",
        "occ" | "#" => "",
        other => other,
    };
    let [name, title, unit] = [&metric.name, title, unit].map(|text| shortened(text, 60));
    Offer { name, title, unit, total }
}

struct Builder<'a> {
    model: &'a model::Profile,
    shape: Shape<'a>,
    /// By path, as in a [`Table`].
    weights: Vec<f64>,
    functions: Table,
    lines: Table,
    nodes: Table,
    /// The position in the code of each function that is shown.
    shown: HashMap<u32, usize>,
}

impl<'a> Builder<'a> {
    fn new(model: &'a model::Profile, is_sampled: bool) -> (Self, Vec<Offer>) {
        let owners = OwnFrames::new(model);
        let (shape, helpers) = (Shape::new(model, &owners), costs::helpers(model, &owners));
        let groups = [&shape.by_function, &shape.by_line, &shape.by_node];
        let (mut all, mut offers) = (groups.map(|it| vec![Costs::new(); it.count]), Vec::new());
        let mut shares: Vec<Sum> = vec![[0.0; 2]; helpers.len()];
        for number in costs::offered(model) {
            let metric = &model.metrics[number];
            let left_out = if metric.name == Metric::WAIT_TIME { &helpers[..] } else { &[] };
            let (sums, total) = costs::by_path(model, number, left_out);
            for (groups, costs) in groups.iter().zip(&mut all) {
                let rows = groups.sums(&sums).into_iter().zip(costs).filter(|row| row.0[1] > 0.0);
                rows.for_each(|(sum, row)| row.push((offers.len(), brief(sum[0]), brief(sum[1]))));
            }
            for (share, sum) in shares.iter_mut().zip(sums).filter(|_| total > 0.0) {
                share[1] += sum[1] / total;
            }
            offers.push(offer(metric, total, is_sampled));
        }
        let visits = model.metric_named(Metric::VISITS);
        let visits = visits.map(|it| costs::by_path(model, it, &[]).0).unwrap_or_default();
        let mut all = all.into_iter();
        let table = |groups: &Groups| Table {
            costs: all.next().unwrap_or_default(),
            visits: groups
                .sums(&visits)
                .iter()
                .map(|it| Some(it[0]).filter(|n| *n > 0.0))
                .collect(),
            weights: groups.sums(&shares).iter().map(|sum| sum[1]).collect(),
        };
        let [functions, lines, nodes] = groups.map(table);
        let weights = shares.iter().map(|share| share[1]).collect();
        (Self { model, shape, weights, functions, lines, nodes, shown: HashMap::new() }, offers)
    }

    fn add_functions(&mut self, code: &mut Code, throttled: &BTreeSet<&str>) {
        let (mut files, mut bytes) = (Numbered::default(), 0);
        for at in self.functions.heaviest().into_iter().take(MOST_FUNCTIONS) {
            let shape::Function { frame, is_always_inlined, .. } = self.shape.functions[at];
            let name = shortened(&frame.name, LONGEST_NAME);
            let is_new = files.find(&frame.file).is_none();
            bytes += json(&name).len() + if is_new { json(&frame.file).len() } else { 0 };
            if bytes > MOST_BYTES_OF_NAMES {
                break;
            }
            let file = (!frame.file.is_empty()).then(|| files.number(&frame.file));
            let module = frame.module.rsplit('/').next().filter(|_| file.is_none());
            let tags =
                [("inlined", is_always_inlined), ("throttled", throttled.contains(&*frame.name))];
            self.shown.insert(at as u32, code.functions.len());
            code.functions.push(Function {
                name,
                file,
                line: frame.line,
                module: shortened(module.unwrap_or_default(), 60),
                tags: tags.into_iter().filter_map(|(tag, is)| is.then_some(tag)).collect(),
                costs: std::mem::take(&mut self.functions.costs[at]),
                visits: self.functions.visits[at],
                lines: Vec::new(),
            });
        }
        code.files = files.list().into();
        code.functions_left_out = self.shape.functions.len() - code.functions.len();
    }

    fn add_lines(&mut self, code: &mut Code) {
        for at in self.lines.heaviest().into_iter().take(MOST_LINES) {
            let (function, Some(line)) = self.shape.lines[at as u32] else { continue };
            let shown =
                self.shown.get(&function).filter(|_| self.lines.weights[at] >= LEAST_SHARE_OF_LINE);
            let Some(shown) = shown.map(|shown| &mut code.functions[*shown]) else { continue };
            shown.lines.push((line, std::mem::take(&mut self.lines.costs[at])));
            let shape::Function { frame, is_own, modules, .. } =
                &self.shape.functions[function as usize];
            let is_built =
                |module: &&&str| !module.is_empty() && frame.kind != FrameKind::Interpreted;
            let modules = modules.iter().filter(is_built).map(|it| it.to_string()).collect();
            code.hot_lines.extend(shown.file.filter(|_| *is_own).map(|file| HotLine {
                file,
                line,
                modules,
            }));
        }
    }

    /// A line that allocates or writes may matter, although it has no samples.
    fn add_places(&self, code: &mut Code, places: &[&Place]) {
        let mut named = Vec::new();
        let with_lines = places.iter().filter_map(|place| Some((place, place.line?)));
        for (place, line) in
            with_lines.filter(|it| (1..LONGEST_PATH).contains(&it.0.file.len())).take(MOST_PLACES)
        {
            let file = code.files.iter().position(|file| *file == place.file).unwrap_or_else(|| {
                code.files.push(place.file.clone());
                code.files.len() - 1
            }) as u32;
            let name = shortened(&place.function, LONGEST_NAME);
            let in_file =
                || code.functions.iter().enumerate().filter(|(_, it)| it.file == Some(file));
            if !in_file().any(|(_, it)| it.lines.iter().any(|own| own.0 == line)) {
                let known = in_file().find(|(_, it)| it.name == name).map(|(at, _)| at);
                let at = known.unwrap_or(code.functions.len());
                let new = || Function { name, file: Some(file), ..Function::default() };
                code.functions.extend(known.is_none().then(new));
                code.functions[at].lines.push((line, Costs::new()));
            }
            // Without a frame in that file, it may have gone into any code of the user's.
            let own = || {
                self.shape
                    .functions
                    .iter()
                    .filter(|it| it.is_own && it.frame.kind != FrameKind::Interpreted)
            };
            let has_frame = self.shape.functions.iter().any(|it| it.frame.file == place.file);
            let holders = own().filter(|it| {
                it.frame.file == place.file
                    || !has_frame && place.python.is_none() && !it.frame.file.is_empty()
            });
            let modules = holders.flat_map(|it| &it.modules).map(|it| it.to_string()).collect();
            named.push(HotLine { file, line, modules });
        }
        code.hot_lines.splice(..0, named);
    }

    /// For each of these nodes, the line of its caller on which it is called, if that is one.
    fn calling_lines(&self, shown: &[usize]) -> HashMap<usize, u32> {
        let (Shape { by_node, by_line, lines, .. }, mut weights) = (&self.shape, HashMap::new());
        for (path, caller) in self.model.paths.list().iter().map(|path| path.caller).enumerate() {
            let node = by_node.of[path] as usize;
            let caller = caller.filter(|at| by_node.of[*at as usize] as usize != node);
            let line = caller.and_then(|at| lines[by_line.of[at as usize]].1);
            if let Some(line) = line.filter(|_| shown.binary_search(&node).is_ok()) {
                *weights.entry((node, line)).or_insert(0.0) += self.weights[path];
            }
        }
        weights
            .retain(|(node, _), weight| *weight > LEAST_SHARE_OF_CALL * self.nodes.weights[*node]);
        weights.into_keys().collect()
    }

    fn add_paths(&mut self, code: &mut Code) {
        let nodes = self.shape.nodes.list();
        let mut shown = self.nodes.heaviest();
        let has_name = |node: &&usize| self.shown.contains_key(&nodes[**node].1);
        shown.truncate(shown.iter().take(MOST_PATHS).take_while(has_name).count());
        shown.sort_unstable();
        let lines = self.calling_lines(&shown);
        for node in shown.iter().copied() {
            let (caller, function) = nodes[node];
            let caller = caller.and_then(|caller| shown.binary_search(&(caller as usize)).ok());
            let frame = self.shape.functions[function as usize].frame;
            let own = Activity::of(&frame.name, &frame.paradigm, &frame.role);
            let activity = own.within(caller.map(|caller| code.paths[caller].2));
            let (costs, visits) =
                (std::mem::take(&mut self.nodes.costs[node]), self.nodes.visits[node]);
            let line = lines.get(&node).copied();
            code.paths.push((caller, self.shown[&function], activity, line, costs, visits));
        }
        code.paths_left_out = nodes.len() - shown.len();
    }
}

impl Code {
    /// `named` are the places that the page names, the most important first.
    pub fn read(profile: &Profile, named: &[&Place]) -> Result<Self, Error> {
        let definitions = profile.definitions();
        let (places, stacks);
        let model = if profile.places_offset().is_some() {
            places = profile.places()?;
            &places
        } else {
            let is_defined = |name: &&str| definitions.metrics.iter().any(|it| it.name == *name);
            let names = [Metric::TIME, Metric::VISITS].into_iter().filter(is_defined);
            stacks = Stacks::of_metrics(profile, &Vec::from_iter(names.map(String::from)))?;
            stacks.model()
        };
        let (mut builder, metrics) = Builder::new(model, definitions.samples().is_some());
        let (functions, paths, files, hot_lines, paths_left_out, functions_left_out) =
            Default::default();
        let mut code = Self {
            metrics,
            functions,
            paths,
            files,
            hot_lines,
            paths_left_out,
            functions_left_out,
        };
        let throttled = definitions.regions.iter().filter(|region| region.is_throttled());
        builder.add_functions(&mut code, &throttled.map(|region| region.name.as_str()).collect());
        builder.add_lines(&mut code);
        builder.add_places(&mut code, named);
        builder.add_paths(&mut code);
        Ok(code)
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() || self.metrics.is_empty()
    }
}
