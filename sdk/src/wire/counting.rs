//! The requests by which a backend serves `perfrig counters`, and groups that depend on the CPU.

use serde_json::{Value, to_value};

use super::Connection;
use super::messages::{CountingQuestion, Request};
use crate::{Backend, Catalog, Count, Error, Group, Hardware, Remarks, Result, Target};

impl CountingQuestion {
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
        self.ask(&Request::Counting { question: CountingQuestion::Hardware })
    }

    pub fn catalog(&mut self) -> Result<Catalog> {
        self.ask(&Request::Counting { question: CountingQuestion::Catalog })
    }

    pub fn resolve(&mut self, request: &str) -> Result<Group> {
        self.ask(&Request::Counting {
            question: CountingQuestion::Resolve { request: request.into() },
        })
    }

    pub fn watch(&mut self, group: Group, target: Target) -> Result<()> {
        self.ask(&Request::Counting { question: CountingQuestion::Watch { group, target } })
    }

    pub fn read_cpu(&mut self, cpu: u32, shared: bool) -> Result<Vec<Count>> {
        self.ask(&Request::Counting { question: CountingQuestion::ReadCpu { cpu, shared } })
    }

    pub fn set_counting(&mut self, counting: bool) -> Result<()> {
        self.ask(&Request::Counting { question: CountingQuestion::SetCounting { counting } })
    }
}
