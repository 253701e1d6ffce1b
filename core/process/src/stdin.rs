//! Every pass should read the same input.

use std::io::stdin;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, SeekFrom, fstat, seek, tell};

/// Where standard input stood before the first pass.
pub enum StdinMark {
    File(u64),
    Stream(Stream),
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Stream {
    waiting_bytes: u64,
    is_closed: bool,
}

/// What the next pass would read.
pub enum Input {
    Same,
    /// A stream, which shows no sign of having been read.
    Doubtful,
    UsedUp,
}

impl Stream {
    fn now() -> Self {
        let input = stdin();
        let mut watched = [PollFd::new(&input, PollFlags::RDHUP)];
        let is_closed = poll(&mut watched, Some(&Timespec::default())) == Ok(1);
        Self { waiting_bytes: rustix::io::ioctl_fionread(&input).unwrap_or(0), is_closed }
    }
}

impl StdinMark {
    pub fn here() -> Self {
        match (fstat(stdin()).map(|stat| FileType::from_raw_mode(stat.st_mode)), tell(stdin())) {
            (Ok(FileType::Fifo | FileType::Socket), _) => Self::Stream(Stream::now()),
            (Ok(FileType::RegularFile), Ok(position)) => Self::File(position),
            _ => Self::Other,
        }
    }

    pub fn go_back(&self) -> Input {
        match *self {
            Self::File(position) if seek(stdin(), SeekFrom::Start(position)).is_err() => {
                Input::UsedUp
            }
            Self::File(_) | Self::Other => Input::Same,
            Self::Stream(before) => match Stream::now() {
                now if now == before && now.is_closed => Input::Same,
                now if now.waiting_bytes < before.waiting_bytes => Input::UsedUp,
                Stream { waiting_bytes: 0, is_closed: true } => Input::UsedUp,
                _ => Input::Doubtful,
            },
        }
    }
}
