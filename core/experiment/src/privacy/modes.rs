//! The modes of files that are made from other files.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf, absolute};

const OWNER: u32 = 0o700;
const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
const READ: u32 = 0o444;
const SEARCH: u32 = 0o111;
const SET_GROUP: u32 = 0o2000;

/// The widest mode that a new file may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit(u32);

impl Limit {
    pub const NONE: Self = Self(0o777);
    pub const OWNER_ONLY: Self = Self(OWNER);

    /// For a file in `directory` that is made from `sources`: it opens to nobody what one of them
    /// keeps closed, by its own mode or by a directory's. A directory that encloses both protects
    /// both, so it does not count. Nor do the source's directories if one of the user's own closes
    /// the copy alone, as with a home and a scratch directory. Nor does a source that is missing.
    pub fn of(sources: impl IntoIterator<Item: AsRef<Path>>, directory: &Path) -> Self {
        // Finding it takes a call for each directory on the way, and most sources lie beside the copy.
        let place = LazyCell::new(|| nearest_existing(directory));
        let group = LazyCell::new(|| match directory.metadata().or_else(|_| place.metadata()) {
            Ok(found) if found.mode() & SET_GROUP != 0 => found.gid(),
            _ => rustix::process::getegid().as_raw(),
        });
        // A merge has thousands of sources in one directory.
        let mut ways: BTreeMap<PathBuf, u32> = BTreeMap::new();
        let mut of_source = |source: &Path| {
            let is_link = source.symlink_metadata().ok()?.is_symlink();
            if !is_link && source.parent() == Some(directory) {
                return allowed(source, *group);
            }
            let source = if is_link { source.canonicalize() } else { absolute(source) }.ok()?;
            let (own, parent) = (allowed(&source, *group)?, source.parent()?);
            let way = ways.entry(parent.into()).or_insert_with(|| {
                let parent = nearest_existing(parent);
                if place.ancestors().take_while(|above| !parent.starts_with(above)).any(is_closed) {
                    return Self::NONE.0;
                }
                let unshared = parent.ancestors().take_while(|above| !place.starts_with(above));
                unshared
                    .filter_map(|above| allowed(above, *group))
                    .fold(0o777, |all, one| all & one)
            });
            Some(own & *way)
        };
        let modes = sources.into_iter().filter_map(|source| of_source(source.as_ref()));
        Self(modes.fold(0o777, |all, one| all & one))
    }

    pub(crate) fn of_mode(mode: u32) -> Self {
        Self(mode)
    }

    pub fn apply(self, mode: u32) -> u32 {
        mode & self.0
    }

    /// Whether it shuts out someone who could read an ordinary new file in `directory`.
    pub fn shuts_out_readers(self, directory: &Path) -> bool {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let umask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
        let umask = umask.and_then(|text| u32::from_str_radix(text.trim(), 8).ok());
        let ignores_umask = has_list(&nearest_existing(directory), "system.posix_acl_default");
        READ & !umask.filter(|_| !ignores_umask).unwrap_or(0) & !self.0 != 0
    }

    /// Takes from an existing file or directory what the limit does not allow.
    pub fn narrow(self, path: &Path) -> io::Result<()> {
        let mode = path.metadata()?.mode() & 0o7777;
        match mode & (self.0 | 0o7000) {
            narrower if narrower == mode => Ok(()),
            narrower => fs::set_permissions(path, Permissions::from_mode(narrower)),
        }
    }
}

fn nearest_existing(path: &Path) -> PathBuf {
    let whole = absolute(Path::new(".").join(path)).unwrap_or_default();
    whole.ancestors().find_map(|above| above.canonicalize().ok()).unwrap_or_default()
}

/// Whether only this user can pass through it.
fn is_closed(directory: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    directory
        .metadata()
        .is_ok_and(|found| found.uid() == user && found.mode() & SEARCH & !OWNER == 0)
}

/// Whether it has an access control list. Its group bits are then only a bound on the list's.
fn has_list(path: &Path, attribute: &str) -> bool {
    rustix::fs::getxattr(path, attribute, &mut [0u8; 0][..]).is_ok()
}

/// What one file or directory allows of a copy that belongs to `group`.
fn allowed(path: &Path, group: u32) -> Option<u32> {
    let found = path.metadata().ok()?;
    let mode = found.mode();
    // Those outside the copy's group may be inside the source's, or not.
    let anyone = mode & (mode >> 3) & OTHERS;
    let members = match found.gid() == group && !has_list(path, "system.posix_acl_access") {
        true => mode & GROUP,
        false => anyone << 3,
    };
    let granted = members | anyone;
    let open = |class: u32| match found.is_dir() {
        true if granted & class & SEARCH != 0 => class,
        false if granted & class & READ != 0 => class & (granted | SEARCH),
        _ => 0,
    };
    Some(OWNER | open(GROUP) | open(OTHERS))
}

/// Gives `draft`, which only its owner can open so far, the owner, group and mode of the file at
/// `path` that it is to replace, within `limit`.
pub fn take_over(draft: &File, path: &Path, old: &Metadata, limit: Limit) {
    // Only root may give a file away, but a member of the group can still keep that.
    let kept = fchown(draft, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(draft, None, Some(old.gid())));
    let mut mode = old.mode() & 0o777;
    if kept.is_err() || has_list(path, "system.posix_acl_access") {
        let anyone = mode & (mode >> 3) & OTHERS;
        mode &= OWNER | anyone << 3 | anyone;
    }
    // Some file systems refuse, and the draft then stays as closed as it is.
    let _ = draft.set_permissions(Permissions::from_mode(limit.apply(mode)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_group_bits_of_an_access_control_list_are_not_the_groups() {
        let source = tempfile::NamedTempFile::new().unwrap();
        // Version 2, then tag, rights and id: the owner, user 1, the group, the mask, others.
        let entries = [(1u16, 6u16, !0u32), (2, 4, 1), (4, 0, !0), (0x10, 4, !0), (0x20, 0, !0)];
        let mut list = 2u32.to_le_bytes().to_vec();
        for (tag, rights, id) in entries {
            list.extend(
                [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat(),
            );
        }
        let flags = rustix::fs::XattrFlags::empty();
        match rustix::fs::setxattr(source.path(), "system.posix_acl_access", &list, flags) {
            Ok(()) => assert_eq!(Limit::of([source.path()], "/".as_ref()), Limit::OWNER_ONLY),
            Err(_) => {
                let line =
                    b"SKIPPED privacy::modes: needs a file system with access control lists\n";
                io::Write::write_all(&mut io::stderr(), line).unwrap();
            }
        }
    }

    #[test]
    fn a_copy_is_as_closed_as_its_source_or_the_way_to_it() {
        for (directory, file, beside, elsewhere) in [
            (0o755, 0o644, 0o755, 0o755),
            (0o755, 0o664, 0o775, 0o775),
            (0o755, 0o640, 0o750, 0o750),
            (0o755, 0o604, 0o700, 0o700),
            (0o755, 0o600, 0o700, 0o700),
            (0o750, 0o644, 0o755, 0o750),
            (0o711, 0o644, 0o755, 0o755),
            (0o700, 0o644, 0o755, 0o700),
        ] {
            let root = tempfile::tempdir().unwrap();
            let (inner, link) = (root.path().join("inner"), root.path().join("link"));
            let source = inner.join("source");
            fs::create_dir(&inner).unwrap();
            fs::write(&source, "").unwrap();
            std::os::unix::fs::symlink(&source, &link).unwrap();
            fs::set_permissions(&source, Permissions::from_mode(file)).unwrap();
            fs::set_permissions(&inner, Permissions::from_mode(directory)).unwrap();
            for name in [&source, &link] {
                assert_eq!(Limit::of([name], &inner.join("not/yet")), Limit(beside), "{file:o}");
                assert_eq!(Limit::of([name], root.path()), Limit(elsewhere), "{directory:o}");
            }
        }
    }
}
