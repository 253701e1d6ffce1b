//! The one model that views and exports read: any `.cubex` as a profile of the SDK.

use std::fmt::{self, Display, Formatter};

use perfrig_sdk::profile::{self as model, CallPath, Frame, FrameKind, Resource, Thread};
use serde::Serialize;

use super::walk::Walk;
use crate::{Definitions, Error, Metric, Profile, Region, Scope, ValueType};

/// A profile's call stacks, with the costs of all threads added up.
pub struct Stacks<'a> {
    pub(super) profile: &'a Profile,
    pub(super) model: model::Profile,
    /// The model's metrics that were asked for.
    pub(super) metrics: Vec<u32>,
    /// The profile's caveats, and the metrics that are left out.
    pub warnings: Vec<String>,
}

/// A view of one metric, and the same view of the waits unless a metric was asked for.
#[derive(Serialize)]
pub struct WithWaits<T> {
    #[serde(flatten)]
    first: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    waits: Option<T>,
}

impl<T: Display> Display for WithWaits<T> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}", self.first)?;
        self.waits.iter().try_for_each(|waits| write!(out, "\n{waits}"))
    }
}

pub(super) fn default_metric(profile: &Profile) -> &str {
    let names = profile.definitions().metrics.iter().map(|metric| metric.name.as_str());
    let usable = |name: &&str| profile.numbers(name, Scope::Exclusive).is_ok();
    [Metric::TIME, Metric::WAIT_TIME].into_iter().chain(names).find(usable).unwrap_or(Metric::TIME)
}

impl<'a> Stacks<'a> {
    /// For a view. Without a `metric`, it has the default one and the waits.
    pub fn of_metric(profile: &'a Profile, metric: Option<&str>) -> Result<Self, Error> {
        let first = metric.unwrap_or_else(|| default_metric(profile));
        let mut stacks = Self::without_metrics(profile)?;
        stacks.add(first)?;
        if metric.is_none() && first != Metric::WAIT_TIME && profile.has_metric(Metric::WAIT_TIME) {
            stacks.add(Metric::WAIT_TIME)?;
        }
        Ok(stacks)
    }

    /// For an export. Without `names`, it has all metrics that add up, and the default one first.
    pub fn of_metrics(profile: &'a Profile, names: &[String]) -> Result<Self, Error> {
        let mut stacks = Self::without_metrics(profile)?;
        if !names.is_empty() {
            return names.iter().try_for_each(|name| stacks.add(name)).map(|()| stacks);
        }
        stacks.add(default_metric(profile))?;
        let all = profile.definitions().metrics.iter();
        for metric in all.filter(|metric| !metric.value_type.is_extreme()) {
            match stacks.add(&metric.name) {
                Err(Error::Metric { problem, .. }) => {
                    stacks.warnings.push(format!("{problem}; it is left out"))
                }
                outcome => outcome?,
            }
        }
        Ok(stacks)
    }

    /// It has source lines, if the file does.
    pub fn model(&self) -> &model::Profile {
        &self.model
    }

    pub(super) fn has_places(&self) -> bool {
        self.profile.places_offset().is_some()
    }

    fn without_metrics(profile: &'a Profile) -> Result<Self, Error> {
        let model = match profile.places_offset() {
            Some(_) => profile.places()?,
            None => call_tree(profile.definitions()),
        };
        Ok(Self { profile, model, metrics: Vec::new(), warnings: profile.definitions().caveats() })
    }

    fn add(&mut self, name: &str) -> Result<(), Error> {
        let profile = self.profile;
        let mut values = profile.spent(name, Scope::Exclusive)?;
        let number = match self.model.metric_named(name) {
            Some(number) => number,
            None if self.has_places() => {
                return Err(profile.metric_error(format!("its source lines lack {name}")));
            }
            None => {
                let own = |path| match values.total(path)?.numbers()[0] {
                    value if value.is_finite() => Ok(value),
                    _ => Err(profile.not_a_number(name, path)),
                };
                let paths = 0..self.model.paths.list().len();
                let own: Vec<f64> = paths.map(own).collect::<Result<_, _>>()?;
                let Metric { display_name, unit, value_type, .. } = values.metric();
                let mut metric = model::Metric::amount(name, display_name, unit);
                metric.integer = matches!(value_type, ValueType::Unsigned(_));
                let (number, all) =
                    (self.model.metrics.number(&metric), &mut self.model.threads[0]);
                (0..).zip(own).for_each(|(path, value)| all.add(path, number, value));
                number
            }
        };
        if !self.metrics.contains(&number) {
            self.metrics.push(number);
        }
        Ok(())
    }

    pub(super) fn view<'s, T>(
        &'s self,
        of: impl Fn(&Walk<'s>) -> Result<T, Error>,
    ) -> Result<WithWaits<T>, Error> {
        let view = |metric: &u32| of(&Walk::new(&self.model, *metric));
        let first = view(&self.metrics[0])?;
        Ok(WithWaits { first, waits: self.metrics.get(1).map(view).transpose()? })
    }
}

/// For a file without source lines. Its paths have the numbers of Cube's.
fn call_tree(definitions: &Definitions) -> model::Profile {
    let frame = |region: &Region| {
        let paradigm = crate::region_type::paradigm(region);
        let mut frame = Frame::named(&region.name, paradigm, &region.role);
        (frame.mangled_name, frame.line) = (region.mangled_name.clone(), region.first_line);
        // A sampled function without a source file has its program or library there.
        let is_sampled = definitions.samples().is_some() || region.is_sampled();
        match is_sampled && region.first_line.is_none() && region.file.starts_with('/') {
            true => frame.module = region.file.clone(),
            false => frame.file = region.file.clone(),
        }
        frame
    };
    let mut frames: Vec<Frame> = definitions.regions.iter().map(frame).collect();
    let (mut tree, mut paths) = (model::Profile::default(), Vec::<CallPath>::new());
    for path in &definitions.call_paths {
        let mut own = CallPath::new(path.parent.map(|parent| parent as u32), path.region as u32);
        if let Some((first, others)) = path.parameters.split_first() {
            let others = others.iter().map(|other| format!(" {}={}", other.key, other.value));
            let name = first.value.clone() + &others.collect::<String>();
            own.resource = Some(tree.resources.number(&Resource::new(&first.key, &name)));
            // Cube repeats a region to give it parameters. That is no call.
            let parent = path.parent.map(|parent| paths[parent]);
            let repeated = parent.filter(|parent| parent.frame == own.frame);
            own.caller = repeated.map_or(own.caller, |parent| parent.caller);
        }
        if path.parent.is_none() && frames[path.region].role == "artificial" {
            frames[path.region].kind = FrameKind::Program;
        }
        paths.push(own);
    }
    (tree.frames, tree.paths, tree.threads) =
        (frames.into(), paths.into(), vec![Thread::default()]);
    tree
}
