//! The processes that a measurement starts to help it.

use std::ffi::OsString;
use std::path::Path;

use crate::roles::{CHECK, GUARD, RANK};
use crate::{Error, Warnings};

/// What [`crate::Request::helper`] must call, with the arguments that follow it. Gives the status
/// to exit with.
pub fn assist(arguments: &[OsString], warnings: &Warnings) -> Result<u8, Error> {
    match arguments {
        [role, plan, command @ ..] if role == RANK && !command.is_empty() => {
            crate::launch::run_rank(Path::new(plan), command, warnings)
        }
        [role, journal, name, library @ ..] if role == GUARD => {
            let guarded = crate::pass::guard(Path::new(journal), &name.to_string_lossy(), library);
            guarded.map(|()| 0).map_err(|why| Error::Usage(why.to_string()))
        }
        [role, file, options @ ..] if role == CHECK => {
            let checked = crate::plugins::check_here(Path::new(file), options);
            checked.map(|()| 0).map_err(Error::system("check the plugin"))
        }
        _ => Err(Error::Usage("this command is only for perfrig's own use".into())),
    }
}
