//! The heaviest lines for each metric that a further profiler has added.

use perfrig_profile::{Error, LineCosts, Profile, counted_metrics};
use perfrig_sdk::profile::{Combine, Metric};
use perfrig_settings::format::{quantity, shortened};

use crate::section::Section;

const SHOWN: usize = 5;
const LONGEST_PLACE: usize = 200;

pub fn sections(profile: &Profile) -> Result<Vec<Section>, Error> {
    // The sections on MPI and OpenMP show theirs.
    let usual = [counted_metrics(&[]), perfrig_parallel::metrics()].concat();
    let is_added = |name: &str, title: &str, unit: &str| {
        let is_counter = unit == "#" && title == name;
        // The account shows the waits that matter, and the calls of CUDA.
        let is_elsewhere =
            [Metric::WAIT_TIME, Metric::GPU_CALLS, Metric::GPU_BYTES].contains(&name);
        !is_counter && !is_elsewhere && usual.iter().all(|metric| metric.name != name)
    };
    let mut defined = profile.definitions().metrics.iter();
    let has_added =
        defined.any(|metric| is_added(&metric.name, &metric.display_name, &metric.unit));
    if !has_added || profile.places_offset().is_none() {
        return Ok(Vec::new());
    }
    let places = profile.places()?;
    let section = |(number, _): (u32, &Metric)| {
        let LineCosts { metric, title, unit, total, lines, own_lines } =
            LineCosts::new(&places, number, 0.005);
        // The kernels have a section of their own.
        let lines = if metric == Metric::GPU_TIME { own_lines } else { lines };
        let unit = match unit {
            "bytes" => "B",
            "occ" => "",
            other => other,
        };
        let mut section =
            Section::new(format!("{title}: heaviest places, of {}", quantity(total, unit)));
        for line in lines.iter().take(SHOWN) {
            let share = line.share.map(|share| format!("{:5.1}%  ", 100.0 * share));
            let amount = format!("{}{:>9}", share.unwrap_or_default(), quantity(line.value, unit));
            section.line(&amount, shortened(&line.to_string(), LONGEST_PLACE));
            line.share.inspect(|share| section.weigh_share(*share, false));
        }
        section
    };
    let is_shown = |(_, metric): &(u32, &Metric)| {
        metric.combine == Combine::Sum && is_added(&metric.name, &metric.title, &metric.unit)
    };
    Ok(places.metrics.iter().filter(is_shown).map(section).collect())
}
