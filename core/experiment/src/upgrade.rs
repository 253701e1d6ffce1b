//! The files and plugins of version 0.1 say some things only in words. Only this reads them.

use crate::model::Experiment;

fn until(caveat: &str) -> Option<f64> {
    caveat.rsplit("; ").next()?.strip_prefix("only the first ")?.strip_suffix(" s")?.parse().ok()
}

fn fill(field: &mut Option<f64>, caveat: Option<&String>) {
    *field = field.or_else(|| until(caveat?));
}

fn is_partial(caveat: &str) -> bool {
    caveat.starts_with("partial") || (caveat.starts_with("only ") && until(caveat).is_none())
}

impl Experiment {
    /// Sets the fields that stand for such words.
    pub fn upgrade(&mut self) {
        let is_marked = self
            .passes
            .iter()
            .flat_map(|pass| pass.outcomes())
            .any(|outcome| outcome.remarks.misses_ranks);
        let misses_ranks = !is_marked
            && self
                .warnings
                .iter()
                .any(|warning| warning.contains("srun ran inside the measured command"));
        let ranks = self.passes.iter_mut().flat_map(|pass| &mut pass.ranks);
        for outcome in ranks.flat_map(|rank| &mut rank.outcomes) {
            outcome.remarks.is_partial |=
                outcome.remarks.caveats.iter().any(|caveat| is_partial(caveat));
            outcome.remarks.misses_ranks |= misses_ranks;
            outcome
                .metrics
                .iter_mut()
                .for_each(|metric| fill(&mut metric.until, metric.caveat.as_ref()));
        }
        for group in &mut self.counters {
            group.is_partial |= group.caveats.iter().any(|caveat| is_partial(caveat));
            fill(&mut group.until, group.caveats.last());
            group.counts.iter_mut().for_each(|count| fill(&mut count.until, count.caveat.as_ref()));
            group
                .metrics
                .iter_mut()
                .for_each(|metric| fill(&mut metric.until, metric.caveat.as_ref()));
        }
    }
}
