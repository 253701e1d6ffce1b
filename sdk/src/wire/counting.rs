//! The requests by which a backend serves `perfrig counters`, and groups that depend on the CPU.

use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use super::{Connection, Request};
use crate::{Backend, Catalog, Count, Error, Group, Hardware, Remarks, Result, Target};

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "about", rename_all = "snake_case")]
pub(super) enum Question {
    Hardware,
    Catalog,
    Resolve {
        request: String,
    },
    Watch {
        group: Group,
        target: Target,
    },
    SetCounting {
        counting: bool,
    },
    ReadCpu {
        cpu: u32,
        shared: bool,
    },
    #[serde(other)]
    Unknown,
}

impl Question {
    pub(super) fn put_to(self, backend: &mut dyn Backend, remarks: &mut Remarks) -> Result<Value> {
        Ok(match self {
            Self::Hardware => to_value(backend.hardware()?),
            Self::Catalog => to_value(backend.catalog()?),
            Self::Resolve { request } => to_value(backend.resolve(&request)?),
            Self::Watch { group, target } => to_value(backend.watch(&group, &target, remarks)?),
            Self::SetCounting { counting } => to_value(backend.set_counting(counting)?),
            Self::ReadCpu { cpu, shared } => to_value(backend.read_cpu(cpu, shared)?),
            Self::Unknown => return Err(Error::unsupported()),
        }?)
    }
}

impl Connection {
    pub fn hardware(&mut self) -> Result<Hardware> {
        self.ask(&Request::Counting { question: Question::Hardware })
    }

    pub fn catalog(&mut self) -> Result<Catalog> {
        self.ask(&Request::Counting { question: Question::Catalog })
    }

    pub fn resolve(&mut self, request: &str) -> Result<Group> {
        self.ask(&Request::Counting { question: Question::Resolve { request: request.into() } })
    }

    pub fn watch(&mut self, group: Group, target: Target) -> Result<()> {
        self.ask(&Request::Counting { question: Question::Watch { group, target } })
    }

    pub fn read_cpu(&mut self, cpu: u32, shared: bool) -> Result<Vec<Count>> {
        self.ask(&Request::Counting { question: Question::ReadCpu { cpu, shared } })
    }

    pub fn set_counting(&mut self, counting: bool) -> Result<()> {
        self.ask(&Request::Counting { question: Question::SetCounting { counting } })
    }
}
