//! The list, for a terminal.

use std::path::Path;

use super::job::Job;

/// Relative to the current directory, if it lies in that.
pub fn shown_path(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let inside = path.strip_prefix(here).ok().filter(|rest| !rest.as_os_str().is_empty());
    inside.unwrap_or(path).display().to_string()
}

pub fn table(jobs: &[Job]) -> String {
    let mut rows =
        vec![["JOB", "STATE", "STRATEGY", "SUBMITTED", "DIRECTORY"].map(Into::into).into()];
    for job in jobs {
        let time = chrono::DateTime::from_timestamp(job.submitted as i64, 0).unwrap_or_default();
        let directory = if let [only] = &job.experiments[..] { only } else { &job.directory };
        rows.push(vec![
            job.id.to_string(),
            job.state.name(),
            job.strategy.clone(),
            time.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M").to_string(),
            shown_path(directory.as_path()),
            job.remark.clone().unwrap_or_default(),
        ]);
    }
    perfrig_settings::format::table("", &rows)
}
