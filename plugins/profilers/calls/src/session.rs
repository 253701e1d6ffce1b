//! Serves the instrumented processes of one rank while they run.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use perfrig_machine::limits::{affordable_paths, spare_memory};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Resource, getrlimit, pidfd_open};

use perfrig_runtime::layout::EVENTS_IN_CHUNK;
use perfrig_runtime::{MemoryFile, RUNTIME, path_of};
use perfrig_sdk::profile::Profile;
use perfrig_sdk::{Group, Guard};
use perfrig_symbols::Selection;

use crate::collect::{Collected, Ending, collect};
use crate::memory::{Memory, SMALLEST_SIZE};
use crate::modules::{Answers, Files};

/// No record has this id.
const STOP: u32 = 0;
/// Within the usual limit of 1024 descriptors. Others count as ending with the program.
const MOST_WATCHED: usize = 400;
/// What a traced visit takes at most, on its way to the timeline.
const BYTES_PER_VISIT: u64 = 512;

/// Whether the limit on file size keeps a session from starting.
pub fn has_no_room_for_runtime() -> bool {
    let needed = SMALLEST_SIZE.max(RUNTIME.len() as u64);
    getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < needed)
}

pub struct Options<'a> {
    pub throttle: bool,
    /// How many call paths there may be, counted over all threads.
    pub path_limit: u64,
    /// How many visits to record one by one. Each thread rounds up to a few thousand.
    pub traced_visits: u64,
    /// Its events are counted for each call path.
    pub group: Option<&'a Group>,
    pub selection: Option<Box<dyn Selection>>,
    /// Is given the memory before the first process goes on.
    pub guard: Guard,
}

pub struct Session {
    memory: Arc<Memory>,
    /// The programs load the runtime from this.
    runtime: Arc<MemoryFile>,
    written: mpsc::Receiver<io::Result<()>>,
    token: u64,
    requests: PipeWriter,
    server: Option<JoinHandle<Server>>,
    /// It holds the guard, which must stay until the profile has been saved.
    ended: Option<Server>,
}

impl Session {
    pub fn start(options: Options) -> io::Result<Self> {
        let token = RandomState::new().hash_one(0);
        let memory = Arc::new(Memory::create(token)?);
        memory.header().throttles.set(options.throttle.into());
        memory.header().has_filter.set(options.selection.is_some().into());
        memory.header().path_limit.set(affordable_paths(options.path_limit));
        let traced_visits =
            options.traced_visits.min(spare_memory().unwrap_or(u64::MAX) / BYTES_PER_VISIT);
        memory.header().trace_chunk_limit.set(traced_visits.div_ceil(EVENTS_IN_CHUNK as u64));
        options.group.map_or(Ok(()), |group| memory.set_counters(group))?;
        let runtime = Arc::new(MemoryFile::new(&format!("perfrig-{token:x}"))?);
        let ((outcome, written), file) = (mpsc::channel(), runtime.clone());
        let (arrivals, requests) = io::pipe()?;
        let answers = Answers::new(&memory, options.selection);
        let server = Server {
            memory: memory.clone(),
            answers,
            watched: Vec::new(),
            guard: options.guard,
            has_served: false,
        };
        let thread = std::thread::Builder::new().name("call paths".into());
        let server = Some(thread.spawn(move || {
            // Loading a part of it would end a program with SIGBUS.
            let _ = outcome.send((&**file).write_all(RUNTIME).inspect_err(|_| _ = file.set_len(0)));
            server.serve(arrivals)
        })?);
        Ok(Self { memory, runtime, written, token, requests, server, ended: None })
    }

    /// Call it once, before the program starts. The runtime is written meanwhile, since most
    /// programs never load it and should not wait for that.
    pub fn await_runtime(&self) -> io::Result<()> {
        self.written.recv().map_err(io::Error::other)?
    }

    /// What a program needs to find the session.
    pub fn address(&self) -> String {
        let (runtime, memory) = (self.runtime.path(), self.memory_path());
        let requests = path_of(&self.requests);
        format!("{runtime}:{:x}:{memory}:{requests}", self.token)
    }

    /// The path of the memory that the programs map.
    pub fn memory_path(&self) -> String {
        self.memory.file.path()
    }

    /// Whether a limit on file size has left the programs no more room for their call paths.
    pub fn is_full(&self) -> bool {
        self.memory.is_full()
    }

    /// The moment to give to [`Self::finish`].
    pub fn now(&self) -> u64 {
        self.memory.now()
    }

    pub fn profile_so_far(&self) -> io::Result<Profile> {
        Ok(collect(&self.memory, &Files::default(), self.now(), Ending::NotYet)?.profile)
    }

    /// Also says whether any instrumented process has come.
    pub fn finish(&mut self, end: u64, ending: Ending) -> (bool, io::Result<Collected>) {
        self.ended = self.stop();
        let (has_served, none) =
            (self.ended.as_ref().is_some_and(|server| server.has_served), Files::default());
        let files = self.ended.as_ref().map_or(&none, |server| &server.answers.files);
        (has_served, collect(&self.memory, files, end, ending))
    }

    fn stop(&mut self) -> Option<Server> {
        let server = self.server.take()?;
        self.requests.write_all(&STOP.to_ne_bytes()).ok()?;
        server.join().ok()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop();
    }
}

struct Server {
    memory: Arc<Memory>,
    answers: Answers,
    /// Processes that are alive, with the ids of their records.
    watched: Vec<(OwnedFd, u64)>,
    guard: Guard,
    has_served: bool,
}

impl Server {
    fn serve(mut self, mut arrivals: PipeReader) -> Self {
        let mut id = [0; 4];
        while self.wait_for(&arrivals).is_ok() && arrivals.read_exact(&mut id).is_ok() {
            let id = u32::from_ne_bytes(id);
            if id == STOP {
                break;
            }
            if !std::mem::replace(&mut self.has_served, true) {
                let _ = self.memory.file.try_clone().map(|memory| self.guard.watch(memory));
            }
            self.attend(id.into());
        }
        self
    }

    /// Notes the deaths that happen meanwhile.
    fn wait_for(&mut self, arrivals: &PipeReader) -> io::Result<()> {
        loop {
            let processes = self.watched.iter().map(|(pidfd, _)| PollFd::new(pidfd, PollFlags::IN));
            let mut polled: Vec<_> =
                processes.chain([PollFd::new(arrivals, PollFlags::IN)]).collect();
            rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
            let now = self.memory.now();
            let ready: Vec<bool> = polled.iter().map(|file| !file.revents().is_empty()).collect();
            let mut ready = ready.into_iter();
            let ended: Vec<_> =
                self.watched.extract_if(.., |_| ready.next() == Some(true)).collect();
            if !ended.is_empty() {
                let records = self.memory.records()?;
                ended
                    .iter()
                    .filter_map(|(_, id)| records.process(*id))
                    .for_each(|process| process.death.set(now));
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
        if let Some(name) = records.name(id) {
            self.answers.judge(name, &records);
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
