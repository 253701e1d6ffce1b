//! What a blocked thread waits for, and who can end that.

use perfrig_sdk::account::{Activity, Entry};

use super::call::{Call, Purpose, activity_in};
use super::files::Files;
use crate::gather::{Object, Seen, Stacks};
use crate::library::{Library, Primitive};

/// Where glibc's `pthread_mutex_t` has its holder's thread id.
pub const HOLDER_OFFSET: u64 = 8;

/// Who can end a wait.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Awaited {
    #[default]
    Unknown,
    /// The holder of the mutex at this address.
    Holder(u64),
    /// The holder of the GIL, which has this address in it.
    Gil(u64),
    Thread(u32),
    /// This one, or any.
    Child(Option<u32>),
    /// Whoever has the other end of the pipe, which `/proc` calls so.
    OtherEnd {
        pipe: String,
        is_stdin: bool,
        is_polled: bool,
    },
}

pub struct Waiting {
    pub activity: Activity,
    pub object: Object,
    pub awaited: Awaited,
}

/// A thread that is blocked in `call`.
pub struct Blocked<'a> {
    pub pid: u32,
    pub time: u64,
    pub call: Call,
    pub seen: Option<Seen>,
    pub files: &'a Files,
    pub stacks: &'a mut Stacks,
}

impl From<Activity> for Waiting {
    fn from(activity: Activity) -> Self {
        let awaited =
            if activity == Activity::Child { Awaited::Child(None) } else { Awaited::Unknown };
        Self { activity, object: Object::Unnamed, awaited }
    }
}

impl Waiting {
    fn polled(mut self) -> Self {
        if let Awaited::OtherEnd { is_polled, .. } = &mut self.awaited {
            *is_polled = true;
        }
        self
    }
}

impl Blocked<'_> {
    pub fn waiting(&mut self) -> Waiting {
        match self.seen.and_then(|seen| seen.runtime) {
            Some(Library::Mpi) => return Activity::Mpi.into(),
            Some(Library::OpenMp) => return Activity::OpenMp.into(),
            Some(_) => return Activity::Gpu.into(),
            None => {}
        }
        match self.call.purpose() {
            Purpose::Plain(activity) => activity.into(),
            Purpose::Descriptor(number, activity) => self.on_descriptor(number, activity),
            Purpose::Path(address) => self.on_path(address),
            Purpose::Futex { address, operation, value } => {
                self.on_futex(address, operation, value)
            }
            Purpose::Child(pid) => {
                Waiting { awaited: Awaited::Child(pid), ..Activity::Child.into() }
            }
            Purpose::Poll(address, count) => {
                self.on_poll(address, count).unwrap_or(Activity::Poll.into())
            }
            Purpose::Select(address, bits) => {
                self.on_select(address, bits).unwrap_or(Activity::Poll.into())
            }
            Purpose::NoCall => match self.files.stat().map(|stat| stat.state) {
                Some('T' | 't') => Activity::Stopped.into(),
                _ => Activity::Paging.into(),
            },
        }
    }

    fn bytes<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.stacks.memory(self.pid)?.bytes(self.pid, address)
    }

    /// It never asks for the file's status, since its file system may be what hangs.
    fn on_descriptor(&self, number: u64, activity: Activity) -> Waiting {
        let link = std::fs::read_link(format!("/proc/{}/fd/{}", self.pid, number as u32));
        // The wait has ended meanwhile, and the descriptor was closed.
        if link.as_ref().is_err_and(|why| why.kind() == std::io::ErrorKind::NotFound) {
            return Activity::Unknown.into();
        }
        let name = link.unwrap_or_default().to_string_lossy().into_owned();
        let is_in = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_transfer = matches!(activity, Activity::FileRead | Activity::FileWrite);
        let is_named_pipe = || is_transfer && self.files.wchan().contains("pipe");
        let activity = match () {
            _ if is_in(&["socket:"]) => Activity::Socket,
            _ if is_in(&["/dev/pts/", "/dev/tty"]) => Activity::Terminal,
            _ if is_in(&["anon_inode:[timerfd"]) => Activity::Sleep,
            _ if is_in(&["anon_inode:[signalfd"]) => Activity::Signal,
            _ if is_in(&["anon_inode:[pidfd"]) => Activity::Child,
            _ if is_in(&["pipe:"]) || is_named_pipe() => {
                let reads = activity == Activity::FileRead;
                let activity = if reads { Activity::PipeRead } else { Activity::PipeWrite };
                return Waiting {
                    awaited: Awaited::OtherEnd {
                        pipe: name,
                        is_stdin: number == 0,
                        is_polled: false,
                    },
                    ..activity.into()
                };
            }
            _ if is_in(&["anon_inode:", "/dev/", "/proc/", "/sys/"]) && !is_in(&["/dev/shm/"]) => {
                Activity::Poll
            }
            _ if name.is_empty() => activity,
            _ => return Waiting { object: Object::Named(name), ..activity.into() },
        };
        activity.into()
    }

    fn on_path(&self, address: u64) -> Waiting {
        if activity_in(&self.files.wchan()) == Activity::PipeRead {
            return Activity::PipeRead.into();
        }
        let mut bytes = [0; 512];
        self.stacks.memory(self.pid).map(|memory| memory.read(self.pid, address, &mut bytes));
        let name =
            std::ffi::CStr::from_bytes_until_nul(&bytes).ok().filter(|name| !name.is_empty());
        let object = name.map(|name| Object::Named(name.to_string_lossy().into()));
        Waiting { object: object.unwrap_or_default(), ..Activity::FileMetadata.into() }
    }

    fn on_futex(&mut self, address: u64, operation: i32, value: u32) -> Waiting {
        if self.stacks.is_gil(self.pid, address) {
            let object = Object::Named(Entry::GIL.into());
            return Waiting { activity: Activity::Lock, object, awaited: Awaited::Gil(address) };
        }
        let primitive = self.seen.and_then(|seen| seen.primitive);
        // glibc's `pthread_join` waits on a word that holds the thread's id, as if it were shared.
        let is_like_join =
            operation & !libc::FUTEX_CLOCK_REALTIME == libc::FUTEX_WAIT_BITSET && value > 1;
        // glibc's own locks, as in `malloc` and `printf`, wait like its mutexes.
        let is_like_mutex = operation & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT && value == 2;
        let (activity, awaited) = match primitive {
            Some(Primitive::Mutex) => (Activity::Lock, Awaited::Holder(address)),
            Some(Primitive::Condition) if is_like_mutex => {
                (Activity::Lock, Awaited::Holder(address))
            }
            Some(Primitive::Condition) => (Activity::Condition, Awaited::Unknown),
            Some(Primitive::Barrier) => (Activity::Barrier, Awaited::Unknown),
            Some(Primitive::OtherLock) => (Activity::Lock, Awaited::Unknown),
            _ if is_like_join => (Activity::Join, Awaited::Thread(value)),
            Some(Primitive::Join) => (Activity::Join, Awaited::Unknown),
            _ if is_like_mutex => (Activity::Lock, Awaited::Unknown),
            _ => (Activity::Condition, Awaited::Unknown),
        };
        let object = self.stacks.variable(self.pid, address, self.time).unwrap_or_default();
        Waiting { activity, object, awaited }
    }

    /// Further descriptors beside a pipe are mostly for its errors or for signals.
    fn on_poll(&self, address: u64, count: u64) -> Option<Waiting> {
        let [a, b, c, d, low, high] = self.bytes(address)?;
        let writes = i16::from_ne_bytes([low, high]) & libc::POLLOUT != 0;
        let activity = if writes { Activity::FileWrite } else { Activity::FileRead };
        let first = self.on_descriptor(u32::from_ne_bytes([a, b, c, d]).into(), activity);
        let is_pipe = matches!(first.awaited, Awaited::OtherEnd { .. });
        (first.activity != activity && (count == 1 || is_pipe && count <= 3))
            .then_some(first.polled())
    }

    fn on_select(&self, address: u64, bits: u64) -> Option<Waiting> {
        let set = self.bytes(address).map(u64::from_ne_bytes).filter(|_| bits <= 64)?;
        let set = Some(set & u64::MAX >> (64 - bits)).filter(|set| set.count_ones() == 1)?;
        let only = self.on_descriptor(set.trailing_zeros().into(), Activity::FileRead);
        (only.activity != Activity::FileRead).then_some(only.polled())
    }
}
