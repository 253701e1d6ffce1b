use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// While this lives, perfrig may open as many files as the hard limit allows: each event takes one
/// for each CPU or box. Fork the program first, so that it keeps the user's limit.
pub struct MoreOpenFiles(Rlimit);

impl MoreOpenFiles {
    pub fn allow() -> Self {
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        Self(limit)
    }
}

impl Drop for MoreOpenFiles {
    fn drop(&mut self) {
        let _ = setrlimit(Resource::Nofile, self.0);
    }
}
