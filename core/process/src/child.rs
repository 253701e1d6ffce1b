//! Forks the program and holds it before `exec`.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

use perfrig_sdk::OsText;

use super::dispositions::{block_all, note_release};
use super::{Environment, Signals, limits};

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// A process that waits to become the program. Dropping this makes it exit instead.
pub struct Held {
    pub pid: u32,
    go: PipeWriter,
    exec_error: PipeReader,
}

impl Held {
    pub fn fork(
        command: &[OsText],
        environment: &Environment,
        signals: &Signals,
    ) -> io::Result<Self> {
        let variables = environment.over(std::env::vars_os()).into_iter();
        let variables = variables
            .map(|(name, value)| CString::new([name.as_bytes(), value.as_bytes()].join(&b'=')));
        let variables = variables.collect::<Result<Vec<_>, _>>()?;
        let arguments = command.iter().map(|word| CString::new(word.as_os_str().as_bytes()));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let (argv, envp) = (pointers(&arguments), pointers(&variables));
        let program = arguments.first().ok_or(io::ErrorKind::InvalidInput)?;
        let ((go_reader, go), (exec_error, error_writer)) = (io::pipe()?, io::pipe()?);

        // Signals stay pending in the child until the program can get them.
        let mask = block_all();
        // SAFETY: other threads exist, so the child may not allocate or take locks. It makes only
        // async-signal-safe calls on memory prepared above (`execvp` searches PATH on the stack),
        // and never returns.
        let pid = unsafe {
            let pid = libc::fork();
            if pid == 0 {
                libc::close(go.as_raw_fd());
                signals.handlers.restore_in_child();
                let mut byte = 0u8;
                if libc::read(go_reader.as_raw_fd(), (&raw mut byte).cast(), 1) == 1 {
                    mask.restore();
                    environ = envp.as_ptr();
                    libc::execvp(program.as_ptr(), argv.as_ptr());
                    libc::write(error_writer.as_raw_fd(), libc::__errno_location().cast(), 4);
                }
                libc::_exit(127);
            }
            pid
        };
        let forked = u32::try_from(pid).map_err(|_| io::Error::last_os_error());
        mask.restore();
        let pid = forked?;
        signals.aim_at(Some(pid));
        Ok(Self { pid, go, exec_error })
    }

    /// Lets it go, and gives `exec`'s error if there is one.
    pub fn release(mut self) -> io::Result<()> {
        note_release();
        limits::note_start(self.pid);
        // If it was killed meanwhile, waiting for it tells.
        let _ = self.go.write_all(&[1]);
        let mut errno = [0; 4];
        match self.exec_error.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            Err(_) => Ok(()),
        }
    }
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}
