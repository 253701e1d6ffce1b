//! Refuses a library that somebody else could have put there. It would run with the user's rights.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use uzers::os::unix::GroupExt;

const GROUP_WRITES: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;

/// Whoever could replace perfrig itself is trusted, which covers a site's installers.
pub fn check(file: &Path) -> Result<(), String> {
    let own = std::env::current_exe().ok();
    let own = own
        .iter()
        .flat_map(|file| file.ancestors().take(2))
        .filter_map(|path| path.metadata().ok());
    let installation: Vec<_> = own.collect();
    let target = file.canonicalize().map_err(|error| format!("it cannot be read: {error}"))?;
    for path in [file.parent(), target.parent(), Some(&target)].into_iter().flatten() {
        let metadata = path.metadata().map_err(|error| format!("it cannot be read: {error}"))?;
        let shown = path.display();
        let owner = metadata.uid();
        if ![0, uzers::get_effective_uid()].contains(&owner)
            && installation.iter().all(|part| part.uid() != owner)
        {
            return Err(format!(
                "another user owns {shown}; copy the plugin to a directory of your own"
            ));
        }
        let is_open = metadata.mode() & OTHERS_WRITE != 0
            || (metadata.mode() & GROUP_WRITES != 0
                && !trusts_group(path, &metadata, &installation));
        if is_open {
            return Err(format!(
                "other users can write to {shown}; use 'chmod go-w' on it, or move the plugin"
            ));
        }
    }
    Ok(())
}

fn trusts_group(path: &Path, metadata: &Metadata, installation: &[Metadata]) -> bool {
    let group = metadata.gid();
    let installs = |part: &Metadata| part.gid() == group && part.mode() & GROUP_WRITES != 0;
    // With an access list, the group's bits stand for any number of users.
    let has_list = rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0u8; 0]).is_ok();
    installation.iter().any(installs) || (!has_list && is_private(metadata.uid(), group))
}

/// Many systems give each user a group of the same name, and a umask that lets it write.
fn is_private(user: u32, group: u32) -> bool {
    uzers::get_user_by_uid(user).zip(uzers::get_group_by_gid(group)).is_some_and(|(user, group)| {
        user.name() == group.name() && group.members().iter().all(|member| member == user.name())
    })
}
