//! The plugin's end of a connection.

use std::fs::File;
use std::mem;

use abi_stable::sabi_trait::TD_Opaque;
use serde::Serialize;
use serde_json::Value;

use super::abi::{Endpoint, Endpoint_TO, EndpointBox, Packet};
use super::guard::guard;
use super::messages::{ProfilingQuestion, Reply, Request};
use super::profiling::to_words;
use super::{Opened, Setup, Tick};
use crate::check::take_measures;
use crate::{Backend, Context, Error, Plugin, Remarks, Result, Results, Sample};
use crate::{Source, Strategy, Table};

enum Role {
    None,
    Source(Box<dyn Source>, Vec<Table>),
    Store(super::recorded::Served),
    Backend(Box<dyn Backend>),
    Profiler(Box<dyn crate::Profiler>),
    Strategy(Box<dyn Strategy>),
}

struct Server {
    describe: fn() -> Plugin,
    role: Role,
    remarks: Remarks,
    breakdowns: Vec<crate::Breakdown>,
    counts: Vec<crate::Count>,
    measures: Vec<crate::check::Measure>,
    words: Vec<u64>,
    previous_tick: Tick,
}

impl Server {
    fn new(describe: fn() -> Plugin) -> Self {
        let (remarks, breakdowns, counts, words, previous_tick) = Default::default();
        let (role, measures) = (Role::None, Vec::new());
        Self { describe, role, remarks, breakdowns, counts, measures, words, previous_tick }
    }

    fn unpack(&self, request: &Packet) -> Result<Request> {
        if let ([], [seconds]) = (&request.message[..], &request.words[..]) {
            let tick = Tick { seconds: f64::from_bits(*seconds), ..self.previous_tick };
            return Ok(Request::Sample { tick });
        }
        Ok(serde_json::from_slice(&request.message)?)
    }

    fn answer(&mut self, request: Request) -> Result<Value> {
        match (request, &mut self.role) {
            (Request::Describe, _) => json((self.describe)().description),
            (Request::OpenSource { setup }, Role::None) => {
                let plugin = (self.describe)();
                let tables = plugin.description.tables.unwrap_or_default();
                let (source, opened) = self.open(plugin.source, setup, tables)?;
                crate::table::check(&opened.tables).map_err(Error::failed)?;
                self.role = Role::Source(source, opened.tables.clone());
                json(opened)
            }
            (Request::Judge { question }, Role::None) => {
                // A check that has panicked on this thread has left its own.
                take_measures();
                let answer = question.put_to((self.describe)().check.ok_or_else(unsupported)?)?;
                self.measures = take_measures();
                json(answer)
            }
            (Request::OpenStore { path, options }, Role::None) => {
                let open = (self.describe)().store.ok_or_else(unsupported)?;
                let served = super::recorded::Served::open(open, path.as_path(), &options)?;
                let contents = json(served.as_ref().map(|served| &served.contents));
                self.role = served.map_or(Role::None, Role::Store);
                contents
            }
            (Request::ReadStore { table, rows }, Role::Store(served)) => {
                self.words = served.read(table, rows)?;
                Ok(Value::Null)
            }
            (Request::OpenBackend { setup }, Role::None) => {
                let (backend, opened) = self.open((self.describe)().backend, setup, Vec::new())?;
                self.role = Role::Backend(backend);
                json(opened)
            }
            (Request::OpenProfiler { setup }, Role::None) => {
                let open = (self.describe)().profiler.map(|functions| functions.open);
                let (profiler, opened) = self.open(open, setup, Vec::new())?;
                let opened = profiler.is_some().then_some(opened);
                self.role = profiler.map_or(Role::None, Role::Profiler);
                json(opened)
            }
            (Request::Profiling { question }, _) => self.answer_profiling(question),
            (Request::Attach { program }, Role::Profiler(profiler)) => {
                json(profiler.attach(&program)?)
            }
            (Request::Poll { .. }, Role::Profiler(profiler)) => {
                json(profiler.poll().map(|()| profiler.has_news())?)
            }
            (Request::Attach { program }, Role::Source(source, _)) => {
                json(source.attach(&program)?)
            }
            (Request::Start { group, program }, Role::Backend(backend)) => {
                json(backend.start(&group, &program)?)
            }
            (Request::Sample { tick }, Role::Source(source, tables)) => {
                self.previous_tick = tick;
                let mut sample = Sample::new(tick, tables);
                source.sample(&mut sample)?;
                self.remarks = mem::take(&mut sample.remarks);
                self.words = sample.into_words()?;
                Ok(Value::Null)
            }
            (Request::Poll { seconds }, Role::Source(source, _)) => json(source.poll(seconds)?),
            (Request::Read, Role::Backend(backend)) => json(backend.read()?),
            (Request::Counting { question }, Role::Backend(backend)) => {
                question.put_to(backend.as_mut(), &mut self.remarks)
            }
            (
                Request::Finish { exit, usage },
                Role::Source(..) | Role::Backend(_) | Role::Profiler(_),
            ) => {
                let (metrics, counts, breakdowns, remarks) = Default::default();
                self.finish(Results { exit, usage, metrics, counts, breakdowns, remarks })
            }
            (Request::Next { progress }, Role::Strategy(strategy)) => {
                json(strategy.next(&progress)?)
            }
            (request @ Request::Next { .. }, Role::None) => {
                self.role = Role::Strategy((self.describe)().strategy.ok_or_else(unsupported)?());
                self.answer(request)
            }
            _ => Err(unsupported()),
        }
    }

    fn answer_profiling(&mut self, question: ProfilingQuestion) -> Result<Value> {
        let functions = (self.describe)().profiler.ok_or_else(unsupported)?;
        let profile = match (question, &mut self.role) {
            (ProfilingQuestion::BeforePass { mut context }, _) => {
                return (functions.before_pass)(&mut context).and_then(|()| json(context));
            }
            (ProfilingQuestion::AfterPass { mut context }, _) => {
                return (functions.after_pass)(&mut context).and_then(|()| json(context));
            }
            (ProfilingQuestion::Stop, Role::Profiler(profiler)) => return json(profiler.stop()?),
            (ProfilingQuestion::Profile, Role::Profiler(profiler)) => profiler.profile()?,
            (ProfilingQuestion::Rescue { file }, _) => {
                (functions.rescue)(File::options().read(true).write(true).open(file.as_path())?)?
            }
            _ => return Err(unsupported()),
        };
        self.words = to_words(&profile)?;
        Ok(Value::Null)
    }

    fn open<T>(
        &mut self,
        open: Option<fn(&mut Context) -> Result<T>>,
        setup: Setup,
        tables: Vec<Table>,
    ) -> Result<(T, Opened)> {
        let opened = Opened { tables, ..Opened::default() };
        let mut context = Context { setup, opened, remarks: Remarks::default() };
        let instance = open.ok_or_else(unsupported)?(&mut context);
        self.remarks = context.remarks;
        Ok((instance?, context.opened))
    }

    /// Also drops the instance, so that its clean-up is done before the host moves on.
    fn finish(&mut self, mut results: Results) -> Result<Value> {
        match &mut self.role {
            Role::Source(source, _) => source.finish(&mut results)?,
            Role::Backend(backend) => backend.finish(&mut results)?,
            Role::Profiler(profiler) => self.words = to_words(&profiler.finish(&mut results)?)?,
            Role::None | Role::Store(_) | Role::Strategy(_) => {}
        }
        // A profiler's guard must stay until its profile has been saved.
        if !matches!(self.role, Role::Profiler(_)) {
            self.retire()?;
        }
        (self.remarks, self.breakdowns) = (results.remarks, results.breakdowns);
        self.counts = results.counts;
        results.metrics.retain(|metric| metric.value.is_finite());
        json(results.metrics)
    }

    fn retire(&mut self) -> Result<()> {
        let role = mem::replace(&mut self.role, Role::None);
        guard(|| {
            drop(role);
            Ok(())
        })
    }
}

impl Endpoint for Server {
    fn call(&mut self, request: Packet) -> Packet {
        let answer = guard(|| self.answer(self.unpack(&request)?));
        let mut reply = Reply { remarks: mem::take(&mut self.remarks), ..Reply::default() };
        reply.breakdowns = mem::take(&mut self.breakdowns);
        reply.counts = mem::take(&mut self.counts);
        reply.measures = mem::take(&mut self.measures);
        match answer {
            Ok(value) => reply.value = value,
            Err(error) => reply.error = Some(error),
        }
        let mut message = Vec::new();
        if reply != Reply::default() {
            // Writing plain data to memory cannot fail.
            let _ = serde_json::to_writer(&mut message, &reply);
        }
        Packet { message: message.into(), words: mem::take(&mut self.words).into() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Nobody is left to tell.
        let _ = self.retire();
    }
}

fn json(value: impl Serialize) -> Result<Value> {
    Ok(serde_json::to_value(value)?)
}

fn unsupported() -> Error {
    Error::unsupported()
}

pub fn serve(describe: fn() -> Plugin) -> EndpointBox {
    Endpoint_TO::from_value(Server::new(describe), TD_Opaque)
}
