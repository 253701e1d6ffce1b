//! Serves the instrumented processes of one rank while they run.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use perfrig_machine::limits::{affordable_paths, spare_memory};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Resource, getrlimit, pidfd_open};

use crate::collect::{Ending, collect};
use crate::layout::EVENTS_IN_CHUNK;
use crate::memory::{Memory, SMALLEST_SIZE, anonymous_file};
use crate::modules::{Answers, Files, Selection};
use crate::rank::RankProfile;

static RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/runtime.so"));

/// No record has this id.
const STOP: u32 = 0;
/// Within the usual limit of 1024 descriptors. Others count as ending with the program.
const MOST_WATCHED: usize = 400;
/// What a traced visit takes at most, on its way to the timeline.
const BYTES_PER_VISIT: u64 = 512;

fn link(file: &impl AsRawFd) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// Whether the limit on file size keeps a session from starting.
pub fn has_no_room_for_runtime() -> bool {
    let needed = SMALLEST_SIZE.max(RUNTIME.len() as u64);
    getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < needed)
}

pub struct Options {
    pub throttle: bool,
    /// How many call paths there may be, counted over all threads.
    pub path_limit: u64,
    /// How many visits to record one by one. Each thread rounds up to a few thousand.
    pub traced_visits: u64,
    /// Up to [`crate::MAX_COUNTERS`] events to count for each call path.
    pub counters: Vec<crate::ThreadEvent>,
    pub selection: Option<Box<dyn Selection>>,
}

/// Is given the memory before the first process goes on. What it returns is kept to the end.
pub type Guard<T> = Box<dyn FnOnce(File) -> T + Send>;

pub struct Session<T> {
    memory: Arc<Memory>,
    /// The programs load the runtime from this.
    runtime: Arc<File>,
    written: mpsc::Receiver<io::Result<()>>,
    token: u64,
    requests: PipeWriter,
    attendant: Option<JoinHandle<(Files, Option<T>)>>,
}

impl<T: Send + 'static> Session<T> {
    pub fn start(options: Options, guard: Guard<T>) -> io::Result<Self> {
        let token = RandomState::new().hash_one(0);
        let memory = Arc::new(Memory::create(token)?);
        memory.header().throttles.set(options.throttle.into());
        memory.header().path_limit.set(affordable_paths(options.path_limit));
        let traced_visits =
            options.traced_visits.min(spare_memory().unwrap_or(u64::MAX) / BYTES_PER_VISIT);
        memory.header().trace_chunk_limit.set(traced_visits.div_ceil(EVENTS_IN_CHUNK as u64));
        memory.set_counters(&options.counters)?;
        let runtime = Arc::new(anonymous_file(&format!("perfrig-{token:x}"))?);
        let ((outcome, written), file) = (mpsc::channel(), runtime.clone());
        let (arrivals, requests) = io::pipe()?;
        let answers = Answers::new(&memory, options.selection);
        let attendant = Attendant { memory: memory.clone(), answers, watched: Vec::new() };
        let thread = std::thread::Builder::new().name("call paths".into());
        let attendant = Some(thread.spawn(move || {
            // Loading a part of it would end a program with SIGBUS.
            let _ = outcome.send((&*file).write_all(RUNTIME).inspect_err(|_| _ = file.set_len(0)));
            attendant.serve(arrivals, guard)
        })?);
        Ok(Self { memory, runtime, written, token, requests, attendant })
    }

    /// Call it once, before the program starts. The runtime is written meanwhile, since most
    /// programs never load it and should not wait for that.
    pub fn await_runtime(&self) -> io::Result<()> {
        self.written.recv().map_err(io::Error::other)?
    }

    /// The variable by which a program finds the session.
    pub fn variable(&self) -> (&'static str, String) {
        let (runtime, memory) = (link(&self.runtime), self.memory_path());
        let requests = link(&self.requests);
        ("PERFRIG_RUNTIME", format!("{runtime}:{:x}:{memory}:{requests}", self.token))
    }

    /// The path of the memory that the programs map.
    pub fn memory_path(&self) -> String {
        link(&self.memory.file)
    }

    /// Whether a limit on file size has left the programs no more room for their call paths.
    pub fn is_full(&self) -> bool {
        self.memory.is_full()
    }

    /// The moment to give to [`Self::finish`].
    pub fn now(&self) -> u64 {
        self.memory.now()
    }

    /// `None` if no instrumented process has run.
    pub fn finish(mut self, ending: Ending) -> (io::Result<Option<RankProfile>>, Option<T>) {
        let (files, guarded) = self.stop().unwrap_or_default();
        (collect(&self.memory, &files, ending), guarded)
    }
}

impl<T> Session<T> {
    fn stop(&mut self) -> Option<(Files, Option<T>)> {
        let attendant = self.attendant.take()?;
        self.requests.write_all(&STOP.to_ne_bytes()).ok()?;
        attendant.join().ok()
    }
}

impl<T> Drop for Session<T> {
    fn drop(&mut self) {
        self.stop();
    }
}

struct Attendant {
    memory: Arc<Memory>,
    answers: Answers,
    /// Processes that are alive, with the ids of their records.
    watched: Vec<(OwnedFd, u64)>,
}

impl Attendant {
    fn serve<T>(mut self, mut arrivals: PipeReader, guard: Guard<T>) -> (Files, Option<T>) {
        let (mut guard, mut guarded) = (Some(guard), None);
        let mut id = [0; 4];
        while self.wait_for(&arrivals).is_ok() && arrivals.read_exact(&mut id).is_ok() {
            let id = u32::from_ne_bytes(id);
            if id == STOP {
                break;
            }
            if let Some(guard) = guard.take() {
                guarded = self.memory.file.try_clone().ok().map(guard);
            }
            self.attend(id.into());
        }
        (self.answers.files, guarded)
    }

    /// Notes the deaths that happen meanwhile.
    fn wait_for(&mut self, arrivals: &PipeReader) -> io::Result<()> {
        loop {
            let processes = self.watched.iter().map(|(pidfd, _)| PollFd::new(pidfd, PollFlags::IN));
            let mut polled: Vec<_> =
                processes.chain([PollFd::new(arrivals, PollFlags::IN)]).collect();
            rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
            let now = self.memory.now();
            let ready: Vec<bool> = polled.iter().map(|it| !it.revents().is_empty()).collect();
            let mut ready = ready.into_iter();
            let ended: Vec<_> =
                self.watched.extract_if(.., |_| ready.next() == Some(true)).collect();
            if !ended.is_empty() {
                let records = self.memory.records()?;
                ended
                    .iter()
                    .filter_map(|(_, id)| records.process(*id))
                    .for_each(|it| it.death.set(now));
            }
            if ready.next() == Some(true) {
                return Ok(());
            }
        }
    }

    fn attend(&mut self, id: u64) -> Option<()> {
        let records = self.memory.records().ok()?;
        if let Some(module) = records.module(id) {
            let pid = records.process(module.process.get().into())?.pid.get();
            self.answers.give(module, pid, &self.memory);
            return Some(());
        }
        let process = records.process(id).filter(|_| self.watched.len() < MOST_WATCHED)?;
        match pidfd_open(Pid::from_raw(process.pid.get().try_into().ok()?)?, PidfdFlags::empty()) {
            Ok(pidfd) => self.watched.push((pidfd, id)),
            Err(rustix::io::Errno::SRCH) => process.death.set(self.memory.now()),
            Err(_) => {}
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use object::Object;

    #[test]
    fn the_runtime_has_no_way_to_panic() {
        // A copy is aligned.
        let runtime = super::RUNTIME.to_vec();
        let imports = object::File::parse(&runtime[..]).unwrap().imports().unwrap();
        let imports = |name: &[u8]| imports.iter().any(|import| import.name() == name);
        assert!(imports(b"mmap") && !imports(b"abort"));
    }
}
