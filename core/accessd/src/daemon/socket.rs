//! The listening socket: systemd's, or one of the daemon's own.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::net::sockopt::{socket_acceptconn, socket_domain, socket_type};
use rustix::net::{AddressFamily, SocketType};

pub struct Listener {
    pub socket: OwnedFd,
    /// Set if the daemon has made the file, and so removes it.
    path: Option<PathBuf>,
}

impl Listener {
    pub fn open(path: &Path) -> Result<Self, String> {
        let Some(socket) = crate::system::passed_socket() else {
            let socket = bind(path).map_err(|error| {
                format!("cannot listen at {}: {error}; see --socket", path.display())
            })?;
            return Ok(Self { socket, path: Some(path.into()) });
        };
        let kind = (socket_domain(&socket), socket_type(&socket), socket_acceptconn(&socket));
        if kind != (Ok(AddressFamily::UNIX), Ok(SocketType::SEQPACKET), Ok(true)) {
            return Err("the socket unit needs ListenSequentialPacket=PATH and Accept=no".into());
        }
        Ok(Self { socket, path: None })
    }
}

fn bind(path: &Path) -> io::Result<OwnedFd> {
    // Anyone may connect, to be told which group to ask for.
    rustix::process::umask(Mode::empty());
    DirBuilder::new().recursive(true).mode(0o755).create(path.parent().unwrap_or(path))?;
    // Only a socket that nobody listens at is a dead daemon's.
    let is_socket = path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    let is_dead = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && UnixStream::connect(path).is_err_and(is_dead) {
        fs::remove_file(path)?;
    }
    perfrig_access::listen(path)
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.path.as_ref().map(fs::remove_file);
    }
}
