//! Which compiler a name stands for, and the flags that make it call the hooks.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use super::arguments::Job;
use super::error::InstrumentError;

/// The first with `-minstrument-return`.
const GCC_WITH_RETURN_HOOK: u32 = 9;

#[derive(Debug, PartialEq)]
pub enum Compiler {
    Gcc { version: u32 },
    Clang,
}

impl Compiler {
    /// It is asked, since a wrapper's compiler depends on its environment.
    pub fn identify(name: &OsStr) -> Result<Self, InstrumentError> {
        let compiler = name.to_string_lossy().into_owned();
        let asked = Command::new(name).arg("-v").env("LC_ALL", "C").stdin(Stdio::null()).output();
        let output = asked
            .map_err(|source| InstrumentError::CannotRun { compiler: compiler.clone(), source })?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let found =
            Self::from_banner(&text).ok_or_else(|| InstrumentError::Unknown(compiler.clone()))?;
        match text.lines().find_map(|line| line.strip_prefix("Target: ")) {
            Some(target) if !target.starts_with(std::env::consts::ARCH) => {
                Err(InstrumentError::OtherTarget { compiler, target: target.into() })
            }
            _ => Ok(found),
        }
    }

    fn from_banner(text: &str) -> Option<Self> {
        // Vendors rename Clang, but keep its driver's last line. Flang has that too, but no hooks.
        let has_driver = text.contains("\nInstalledDir: ") && !text.contains("flang");
        if has_driver || text.contains("clang version ") {
            return Some(Self::Clang);
        }
        let version = text.lines().find_map(|line| line.strip_prefix("gcc version "))?;
        Some(Self::Gcc { version: version.split(['.', ' ']).next()?.parse().ok()? })
    }

    pub fn flags(&self, job: &Job) -> Vec<&'static str> {
        let (mut flags, lines) = match self {
            // It would warn of flags that it has no use for.
            Self::Clang if !job.compiles => return Vec::new(),
            Self::Clang => (vec!["-finstrument-functions-after-inlining"], "-gline-tables-only"),
            // The first is -pg without gprof's start-up code. Linking needs them too, for -flto.
            Self::Gcc { version: GCC_WITH_RETURN_HOOK.. } if cfg!(target_arch = "x86_64") => {
                (vec!["-fprofile", "-mfentry", "-minstrument-return=call", "-fno-ipa-icf"], "-g1")
            }
            // Only a hook that is called, not jumped to, can be erased.
            Self::Gcc { .. } => {
                let headers = "-finstrument-functions-exclude-file-list=/usr/include/,/include/c++/,/lib/gcc/";
                (
                    vec![
                        "-finstrument-functions",
                        headers,
                        "-fno-optimize-sibling-calls",
                        "-fno-defer-pop",
                    ],
                    "-g1",
                )
            }
        };
        flags.extend((!job.chooses_debug_level).then_some(lines));
        flags
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn banners_tell_the_compiler() {
        let gcc =
            "mpicc for MPICH version 4.0.2\nTarget: x\ngcc version 12.2.0 (Debian 12.2.0-14)\n";
        assert_eq!(Compiler::from_banner(gcc), Some(Compiler::Gcc { version: 12 }));
        assert_eq!(Compiler::from_banner("Debian clang version 14.0.6\n"), Some(Compiler::Clang));
        let driver =
            "\nTarget: x86_64-unknown-linux-gnu\nThread model: posix\nInstalledDir: /opt/bin\n";
        let icx = "Intel(R) oneAPI DPC++/C++ Compiler 2025.2.0 (2025.2.0.20250605)";
        assert_eq!(Compiler::from_banner(&format!("{icx}{driver}")), Some(Compiler::Clang));
        assert_eq!(Compiler::from_banner(&format!("flang version 20.1.8{driver}")), None);
        assert_eq!(
            Compiler::from_banner("icc version 19.1 (gcc version 8.5.0 compatibility)"),
            None
        );
    }
}
