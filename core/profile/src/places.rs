//! A `.cubex` as the one model has it, with the costs of all threads added up.

use std::io::BufReader;

use perfrig_sdk::profile::{self as model, CallPath, Frame, Thread, file};

use crate::cubex::{PLACES, Profile, Scope};
use crate::error::Error;
use crate::model::Region;

impl Profile {
    /// It has lines, inlined functions and resources if perfrig has written it, and else only the
    /// functions, with their time.
    pub fn places(&self) -> Result<model::Profile, Error> {
        if let Some(member) = self.member(PLACES) {
            let read = file::read(BufReader::with_capacity(1 << 16, member));
            return read.map_err(|why| self.damaged(format!("{PLACES} cannot be read: {why}")));
        }
        let (definitions, mut places, mut all) =
            (self.definitions(), model::Profile::default(), Thread::default());
        let frame = |region: &Region| {
            let mut frame = Frame::named(&region.name, &region.paradigm, &region.role);
            (frame.mangled_name, frame.file, frame.line) =
                (region.mangled_name.clone(), region.file.clone(), region.first_line);
            frame
        };
        places.frames = Vec::from_iter(definitions.regions.iter().map(frame)).into();
        let (time, mut paths) = (places.metrics.number(&model::Metric::time()), Vec::new());
        let mut values = self.spent(model::Metric::TIME, Scope::Exclusive)?;
        for (id, path) in definitions.call_paths.iter().enumerate() {
            paths.push(CallPath::new(path.parent.map(|parent| parent as u32), path.region as u32));
            all.add(id as u32, time, values.row(id)?.numbers().iter().sum());
        }
        (places.paths, places.threads) = (paths.into(), vec![all]);
        Ok(places)
    }
}
