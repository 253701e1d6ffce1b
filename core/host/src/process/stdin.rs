//! Every pass should read the same input.

use std::io::stdin;

use rustix::fs::{FileType, SeekFrom, fstat, seek, tell};

/// Where standard input stood before the first pass.
pub struct StdinMark(Option<u64>);

impl StdinMark {
    pub fn here() -> Self {
        Self(tell(stdin()).ok())
    }

    /// False if it is a stream, of which an earlier pass may have used up some or all.
    pub fn go_back(&self) -> bool {
        match (fstat(stdin()).map(|it| FileType::from_raw_mode(it.st_mode)), self.0) {
            (Ok(FileType::Fifo | FileType::Socket), _) => false,
            (Ok(FileType::RegularFile), Some(at)) => seek(stdin(), SeekFrom::Start(at)).is_ok(),
            _ => true,
        }
    }
}
