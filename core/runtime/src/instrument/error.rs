use std::io;

#[derive(Debug, thiserror::Error)]
pub enum InstrumentError {
    #[error("cannot run the compiler '{compiler}': {source}; check its name and PATH")]
    CannotRun { compiler: String, source: io::Error },
    #[error(
        "'{0}' is neither GCC nor Clang, going by what '{0} -v' prints; use gcc, g++, gfortran, \
         clang, icx, or an MPI wrapper around one of them"
    )]
    Unknown(String),
    #[error(
        "'{compiler}' builds for {target}, and this perfrig is for {}; use a perfrig built for {target}",
        std::env::consts::ARCH
    )]
    OtherTarget { compiler: String, target: String },
    #[error(
        "cannot write the files that the compiler needs: {0}; set XDG_CACHE_HOME or TMPDIR to a directory with room"
    )]
    Hooks(io::Error),
}
