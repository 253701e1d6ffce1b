//! A metric's inclusive or exclusive values for any call path, whichever the file stores.

use std::collections::HashMap;

use super::profile::Profile;
use super::row::{Precision, Row};
use super::stored::Stored;
use super::tasks::Tasks;
use crate::Error;
use crate::model::{Metric, MetricKind, ValueType};

/// No sum over a subtree reads more rows than this, because larger ones are kept.
const ROWS_PER_KEPT_SUM: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A call path with all that it calls.
    Inclusive,
    Exclusive,
}

/// Reads rows as they are asked for. It is fastest in the order of the call paths.
pub struct Values<'a> {
    source: Source<'a>,
    /// None if the stored values are the ones wanted.
    conversion: Option<Scope>,
    kept_sums: HashMap<usize, Row>,
    result: Row,
    /// What is taken off each value.
    excess: Option<Box<Values<'a>>>,
    /// Set if exclusive values are to have tasks only once.
    tasks: Option<Tasks>,
}

impl Profile {
    /// The values of the metric with that unique name.
    pub fn values(&self, metric: &str, scope: Scope) -> Result<Values<'_>, Error> {
        self.values_with(metric, scope, Precision::Exact)
    }

    fn values_with(
        &self,
        metric: &str,
        scope: Scope,
        precision: Precision,
    ) -> Result<Values<'_>, Error> {
        let names = || self.definitions().metrics.iter().map(|metric| metric.name.as_str());
        let Some(position) = names().position(|name| name == metric) else {
            let names = names().collect::<Vec<_>>().join(", ");
            return Err(self.metric_error(format!("there is no metric '{metric}'; it has {names}")));
        };
        Values::new(self, position, scope, precision)
    }

    /// What each location spent of a metric that adds up, as `f64`. Unlike in [`Self::values`],
    /// time is without that of idle threads, and exclusive values have an OpenMP task once.
    pub fn spent(&self, metric: &str, scope: Scope) -> Result<Values<'_>, Error> {
        Ok(Values { tasks: Tasks::find(self), ..self.numbers(metric, scope)? })
    }

    /// Whether the stored time includes that of idle threads.
    pub(crate) fn has_idle_time(&self) -> bool {
        self.numbers(Metric::IDLE_THREADS, Scope::Exclusive).is_ok()
    }

    /// For a metric whose values must be single numbers that add up. They are read as `f64`.
    pub(crate) fn numbers(&self, metric: &str, scope: Scope) -> Result<Values<'_>, Error> {
        let values = self.values_with(metric, scope, Precision::Real)?;
        let Metric { kind, value_type, .. } = values.metric();
        if !value_type.is_plain_sum() || *kind == MetricKind::Simple {
            return Err(self.metric_error(format!(
                "the values of {metric} ({kind} {value_type}) do not add up; \
                 'perfrig profile dump' lists them"
            )));
        }
        let has_idle_time = metric == Metric::TIME && self.has_idle_time();
        let excess =
            has_idle_time.then(|| self.numbers(Metric::IDLE_THREADS, scope)).transpose()?;
        Ok(Values { excess: excess.map(Box::new), ..values })
    }
}

struct Source<'a> {
    profile: &'a Profile,
    metric: &'a Metric,
    stored: Option<Stored<'a>>,
    /// Tells a minimum or maximum of 0 from a cell that was never visited.
    visits: Option<Box<Values<'a>>>,
    row: Row,
}

impl Source<'_> {
    fn read(&mut self, call_path: usize) -> Result<&mut Row, Error> {
        let order = self.stored.as_ref().map(|stored| stored.order).unwrap_or_default();
        let bytes = self.stored.as_mut().map_or(Ok(None), |stored| stored.row(call_path));
        self.row.decode(bytes.map_err(|fault| self.profile.fault_in(self.metric, fault))?, order);
        if self.metric.value_type.is_extreme() {
            let visits = self.visits.as_mut().map(|visits| visits.row(call_path)).transpose()?;
            self.row.hide_unvisited(|at| visits.is_some_and(|visits| visits.numbers()[at] > 0.0));
        }
        Ok(&mut self.row)
    }
}

impl<'a> Values<'a> {
    fn new(
        profile: &'a Profile,
        position: usize,
        scope: Scope,
        precision: Precision,
    ) -> Result<Self, Error> {
        let metric = &profile.definitions().metrics[position];
        let Metric { name, kind, value_type, .. } = metric;
        let conversion = match (kind, scope) {
            (MetricKind::Exclusive, Scope::Inclusive)
            | (MetricKind::Inclusive, Scope::Exclusive) => Some(scope),
            _ => None,
        };
        let obstacle = match conversion {
            _ if *kind == MetricKind::Derived => {
                Some("is a formula, which perfrig does not evaluate".into())
            }
            _ if value_type.bytes().is_none() => {
                Some(format!("has the type '{value_type}', which perfrig cannot read"))
            }
            Some(Scope::Inclusive) if !value_type.can_add() => {
                Some(format!("is a {value_type}, which has only exclusive values"))
            }
            Some(Scope::Exclusive) if !value_type.can_subtract() => {
                Some(format!("is a {value_type}, which has only inclusive values"))
            }
            _ => None,
        };
        if let Some(obstacle) = obstacle {
            return Err(profile.metric_error(format!("the metric {name} {obstacle}")));
        }
        let stored = profile.stored(position)?;
        let visits = value_type.is_extreme() && name != Metric::VISITS;
        let visits =
            visits.then(|| profile.numbers(Metric::VISITS, Scope::Exclusive).ok()).flatten();
        let row = Row::zeros(value_type, profile.definitions().locations.len(), precision);
        let mut values = Self {
            conversion: conversion.filter(|_| stored.is_some()),
            kept_sums: HashMap::new(),
            result: row.clone(),
            excess: None,
            tasks: None,
            source: Source { profile, metric, stored, visits: visits.map(Box::new), row },
        };
        if values.conversion == Some(Scope::Inclusive) {
            values.keep_sums()?;
        }
        Ok(values)
    }

    pub fn metric(&self) -> &'a Metric {
        self.source.metric
    }

    /// `call_path` is a position in the profile's definitions.
    pub fn row(&mut self, call_path: usize) -> Result<&Row, Error> {
        self.compute_net(call_path)?;
        self.result.show_unvisited();
        Ok(&self.result)
    }

    /// A row of one value: that of all locations together.
    pub(crate) fn total(&mut self, call_path: usize) -> Result<Row, Error> {
        self.compute_net(call_path)?;
        let mut total = self.result.total();
        total.show_unvisited();
        Ok(total)
    }

    fn compute_net(&mut self, call_path: usize) -> Result<(), Error> {
        self.compute(call_path)?;
        if let Some(excess) = &mut self.excess {
            self.result.subtract(excess.row(call_path)?);
        }
        Ok(())
    }

    fn take_off_callees(&mut self, call_path: usize) -> Result<(), Error> {
        let (profile, tasks) = (self.source.profile, self.tasks.as_ref());
        if tasks.is_some_and(|tasks| tasks.is_repeated_by(call_path, profile)) {
            self.result.clear();
            return Ok(());
        }
        let is_count = matches!(self.source.metric.value_type, ValueType::Unsigned(_));
        let inclusive = is_count.then(|| self.result.clone());
        let is_callee = |child: &usize| tasks.is_none_or(|tasks| *child != tasks.paths.start);
        for child in profile.tree().children(call_path).filter(is_callee) {
            self.result.subtract(self.source.read(child)?);
        }
        if let Some(inclusive) = inclusive {
            self.result.stop_at_zero(&inclusive);
        }
        Ok(())
    }

    fn compute(&mut self, call_path: usize) -> Result<(), Error> {
        let tree = self.source.profile.tree();
        if let Some(sum) = self.kept_sums.get(&call_path) {
            self.result.clone_from(sum);
            return Ok(());
        }
        std::mem::swap(&mut self.result, self.source.read(call_path)?);
        match self.conversion {
            None => {}
            Some(Scope::Exclusive) => self.take_off_callees(call_path)?,
            Some(Scope::Inclusive) => {
                let mut next = call_path + 1;
                while next < tree.end(call_path) {
                    next = if let Some(sum) = self.kept_sums.get(&next) {
                        self.result.add(sum);
                        tree.end(next)
                    } else {
                        self.result.add(self.source.read(next)?);
                        next + 1
                    };
                }
            }
        }
        Ok(())
    }

    /// Keeping every sum would take as much memory as the file, and keeping none would take
    /// quadratic time in a deep tree.
    fn keep_sums(&mut self) -> Result<(), Error> {
        let paths = &self.source.profile.definitions().call_paths;
        let mut rows_to_read = vec![1; paths.len()];
        for (id, path) in paths.iter().enumerate().rev() {
            if rows_to_read[id] > ROWS_PER_KEPT_SUM {
                self.compute(id)?;
                self.kept_sums.insert(id, self.result.clone());
                rows_to_read[id] = 1;
            }
            if let Some(parent) = path.parent {
                rows_to_read[parent] += rows_to_read[id];
            }
        }
        Ok(())
    }
}
