use perfrig_sdk::RegionSummary;
use serde::{Deserialize, Serialize};

/// How many of the heaviest regions, and of the throttled ones, `experiment.json` lists.
const LISTED: usize = 20;

/// A pass's profile, in short. Times are added up over all threads, unless said otherwise.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallPaths {
    /// Set if it is made of stack samples. Then times are CPU times, and there are no visits and
    /// no figures for the overhead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub samples: Option<u64>,
    /// Set if calls were counted, and this many stack samples give the time of what was not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_samples: Option<u64>,
    /// CPU time that the program used and no sample stands for.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub missed_seconds: f64,
    pub threads: usize,
    pub seconds: f64,
    pub mpi_seconds: f64,
    /// What measuring one visit cost.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub seconds_per_visit: f64,
    /// False if that is assumed, as for Score-P.
    pub calibrated: bool,
    /// What all visits added to the wall time.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub overhead_seconds: f64,
    /// How many functions were throttled.
    pub throttled: usize,
    /// Whether a filter left out any function that was called. Score-P does not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filtered: Option<bool>,
    /// Why something is missing.
    pub incomplete: Option<String>,
    pub caveats: Vec<String>,
    /// By falling own time.
    pub regions: Vec<RegionSummary>,
}

fn is_zero(seconds: &f64) -> bool {
    *seconds == 0.0
}

impl CallPaths {
    /// Past this share of the wall time, the overhead changes which function seems heaviest.
    pub const DISTORTING: f64 = perfrig_sdk::check::Overhead::DISTORTING;

    /// Whether its regions' figures need no caveat: it is whole, and not made of samples.
    pub fn is_exact(&self) -> bool {
        self.incomplete.is_none() && self.samples.is_none()
    }

    /// Gives all regions, and keeps those that are listed.
    pub fn shorten(&mut self) -> Vec<RegionSummary> {
        let all = std::mem::take(&mut self.regions);
        let throttled = all.iter().skip(LISTED).filter(|region| region.throttled).take(LISTED);
        self.regions = all.iter().take(LISTED).chain(throttled).cloned().collect();
        all
    }
}
