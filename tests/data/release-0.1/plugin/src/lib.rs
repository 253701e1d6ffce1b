//! A source, a backend and a strategy, as they were written for the first release.

use perfrig_sdk::{Backend, Column, Context, Count, Error, Event, Exit, Group, Metric, Next};
use perfrig_sdk::{OptionKind, OptionSpec, Plugin, Program, Progress, Result, Results, Sample};
use perfrig_sdk::{Scope, Source, Strategy, Table};

struct Ticks {
    step: u64,
    total: u64,
}

impl Source for Ticks {
    fn open(context: &mut Context) -> Result<Self> {
        context.set_env("KEPT", "set");
        Ok(Self { step: context.options().get("step")?, total: 0 })
    }

    fn sample(&mut self, sample: &mut Sample) -> Result<()> {
        self.total += if sample.is_last() { self.step } else { 0 };
        sample.set("Ticks", self.total);
        Ok(())
    }

    fn finish(&mut self, results: &mut Results) -> Result<()> {
        results.metrics.push(Metric::new("Half", self.total as f64 / 2.0, "", Scope::Task));
        Ok(())
    }
}

struct Counters(Vec<Event>);

impl Backend for Counters {
    fn open(_context: &mut Context) -> Result<Self> {
        Ok(Self(Vec::new()))
    }

    fn start(&mut self, group: &Group, _program: &Program) -> Result<()> {
        self.0.clone_from(&group.events);
        Ok(())
    }

    fn read(&mut self) -> Result<Vec<Count>> {
        Ok(vec![Count::new(&self.0[0], 11), Count::absent(&self.0[1], "it is never there")])
    }
}

#[derive(Default)]
struct Twice;

impl Strategy for Twice {
    fn next(&mut self, progress: &Progress) -> Result<Next> {
        let mut pass = progress.base.clone();
        match &progress.passes[..] {
            [] => pass.groups = vec!["KEPT".into()],
            [first] if first.exit == Some(Exit::Code(0)) => {
                let seen = first.values.get("present").zip(first.values.get("Kept.Ticks"));
                let (count, ticks) = seen.ok_or_else(|| Error::failed("values are missing"))?;
                pass.threads = Some((count + ticks) as u32);
            }
            _ => return Ok(Next::stop().main_pass(1)),
        }
        Ok(Next::run(pass))
    }
}

fn plugin() -> Plugin {
    let ticks = Column::total("Ticks", "", "One step, at the end").integer();
    let events = ["present", "absent"].map(|name| Event::new(name, "", "A made-up event"));
    Plugin::new("kept", "1.0.0", "A plugin of the first release")
        .option(OptionSpec::new("step", OptionKind::Integer, "The step").default_value(4))
        .source::<Ticks>([Table::new("Kept", Scope::Task).column(ticks)])
        .backend::<Counters>([Group::new("KEPT", "Two events", events)])
        .strategy::<Twice>()
}

perfrig_sdk::export_plugin!(plugin);
