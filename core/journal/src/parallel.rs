//! Puts the ranks' records of MPI and OpenMP together.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use perfrig_experiment::{Error, OTF2_FILE, PassRecord};
use perfrig_parallel::{OTF2_FILES, RankFiles, Run, analyse, write_otf2};
use perfrig_profile::marks::RECORDING_OFF;
use perfrig_sdk::profile::{Profile, file};

use crate::directory::Directory;
use crate::rank_profile::{profile_file, save_profile};

/// `None` if no rank has used either.
pub fn open_run(directory: &Directory, pass: &PassRecord) -> io::Result<Option<Run>> {
    Run::open(pass.ranks.iter().map(|rank| RankFiles {
        rank: rank.rank,
        node: rank.node.clone(),
        stem: directory.journal(pass.number, rank.rank),
    }))
}

/// An empty one if the rank has left none.
pub fn read_profile(journal: &Path) -> io::Result<Profile> {
    match File::open(profile_file(journal)) {
        Err(why) if why.kind() == io::ErrorKind::NotFound => Ok(Profile::default()),
        opened => file::read(BufReader::new(opened?)),
    }
}

/// Adds the counts and the waits to each rank's profile, and their summary to the pass.
pub fn add_waits(directory: &Directory, pass: &mut PassRecord) -> Result<(), Error> {
    let failed = |source| Error::Write { path: directory.journals(), source };
    let Some(run) = open_run(directory, pass).map_err(failed)? else { return Ok(()) };
    let summary = analyse(&run, &directory.journals(), |rank, costs| {
        let journal = &run.ranks[rank].stem;
        let mut profile = read_profile(journal)?;
        if profile.details.anchors.is_empty() {
            return Ok(());
        }
        match profile.frames.list().iter().any(|frame| frame.name == RECORDING_OFF) {
            true => costs.while_recording(&mut profile).add_to(&mut profile),
            false => costs.add_to(&mut profile),
        }
        save_profile(&profile_file(journal), &profile).map_err(io::Error::other)
    });
    let summary = summary.map_err(failed)?;
    (pass.mpi, pass.openmp) = (summary.mpi, summary.openmp);
    Ok(())
}

/// Unless an earlier try has written it.
pub fn write_trace(directory: &Directory, run: &Run, place: &Path) -> Result<(), Error> {
    let path = place.join(OTF2_FILE);
    if path.exists() {
        return Ok(());
    }
    write_otf2(run, [&directory.journals(), place], |rank| read_profile(&run.ranks[rank].stem))
        .map_err(|source| match source.kind() {
            io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::NotADirectory => {
                Error::Write { path: place.join(OTF2_FILES[0]), source }
            }
            _ => Error::Write { path, source },
        })
}
