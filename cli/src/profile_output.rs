//! What the commands that read profiles share.

use std::io::{self, BufWriter, StdoutLock, Write};

use perfrig_profile::Error;

use crate::output::{self, Failure};

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { message: error.to_string(), status: 1 }
    }
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| output::warning(warning));
}

/// For a result that is too large to hold. A closed pipe ends it quietly.
pub fn stream(
    write: impl FnOnce(&mut BufWriter<StdoutLock>) -> Result<(), Error>,
) -> Result<(), Failure> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush().map_err(Error::Output)) {
        Err(Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}
