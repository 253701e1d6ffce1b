//! `run` with a job script instead of a measurement.

mod flags;
mod line;
mod own;
mod plan;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use perfrig_batch::Launch;
use perfrig_batch::jobs::results;
use perfrig_batch::jobs::script::{Candidate, OwnScript, Resources, Template, Tracking};
use perfrig_batch::jobs::script::{parse_name, quote, quote_all, write_new};
use perfrig_experiment::privacy::{Limit, has_secret, mask_script};
use perfrig_host::{Defaults, Plugins, Request, Subject, Warnings};
use perfrig_sdk::OsText;

pub use self::flags::Queue;
use self::plan::absolute;
use crate::commands::jobs;
use crate::editor;
use crate::output::{self, Failure};

const SCRIPT_FILE: &str = "job.sh";

enum Source {
    /// With the files that it and the site's options come from.
    Template(Template, Vec<PathBuf>),
    Own(OwnScript, Vec<Candidate>),
}

/// Files that are removed again, unless the job comes about or the user has worked on them.
#[derive(Default)]
struct Drafts(Vec<PathBuf>);

impl Drafts {
    fn write(&mut self, path: &Path, text: &str, mode: u32) -> Result<(), Failure> {
        write_new(path, text, mode)?;
        self.0.push(path.into());
        Ok(())
    }

    fn keep(&mut self) {
        self.0.clear();
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        for path in self.0.iter().rev() {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}

fn words_of(request: &Request) -> Vec<OsString> {
    request.command.iter().map(|word| word.as_os_str().into()).collect()
}

impl Queue {
    /// A request without a command gets that of the own script.
    fn source(
        &self,
        request: &mut Request,
        warnings: &Warnings,
    ) -> Result<(Source, Resources), Failure> {
        let words = words_of(request);
        let launch = Launch::parse(&words);
        if let Some(path) = &self.own_script {
            let script = OwnScript::read(path)?;
            let program = launch.program().to_str().filter(|it| !it.is_empty());
            let chosen = own::choose(&script, (self, path), program)?;
            if request.command.is_empty() {
                request.command = chosen[0].words.iter().map(Into::into).collect();
            }
            return Ok((Source::Own(script, chosen), self.resources(Resources::default())));
        }
        plan::check_program(&launch, warnings)?;
        let mut site = Defaults::load(&Defaults::files())?.jobs;
        let template = site.template.as_deref().map(Template::read).transpose()?;
        let of_srun = Resources::options_of_srun(&words);
        let Resources { time, partition, account, .. } = &mut site.resources;
        for (start, usual) in
            [("--time=", time), ("--partition=", partition), ("--account=", account)]
        {
            if of_srun.iter().any(|it| it.starts_with(start)) {
                *usual = None;
            }
        }
        site.resources.options.extend(of_srun);
        let mut resources = self.resources(site.resources);
        resources.name =
            parse_name(&format!("perfrig-{}", Subject::of(&request.command).name)).ok();
        let has_options = |file: &PathBuf| {
            Defaults::load(std::slice::from_ref(file)).is_ok_and(|it| it.jobs != Default::default())
        };
        let origins = Defaults::files().into_iter().filter(has_options).chain(site.template);
        Ok((Source::Template(template.unwrap_or_default(), origins.collect()), resources))
    }

    fn default_directory(&self, request: &Request, size: (u32, Option<u32>)) -> PathBuf {
        let strategy = &request.strategy;
        match self.own_script.as_deref().and_then(Path::file_stem) {
            // Only the job will know its size.
            Some(script) => format!("perfrig_{}_{strategy}", script.display()).into(),
            None => perfrig_host::default_output(&request.command, strategy, size.0, size.1).into(),
        }
    }

    /// Writes the job script, and submits it if that is asked for.
    pub fn prepare(
        &self,
        mut request: Request,
        plugins: &Plugins,
        warnings: &Warnings,
    ) -> Result<(), Failure> {
        let (list, submits) = (jobs::list()?, self.submit || self.yes || self.script.is_none());
        if let Some(path) = self.script.as_ref().filter(|it| it.symlink_metadata().is_ok()) {
            let name = path.display();
            let message =
                format!("--script: {name} exists, and perfrig overwrites nothing; name a new file");
            return Err(Failure { message, status: 2 });
        }
        request.output.iter().try_for_each(|it| plan::check_output(it, &list))?;
        let (source, mut resources) = self.source(&mut request, warnings)?;
        let plan = plan::rehearse(&mut request, plugins, warnings)?;
        let (processes, threads) = plan.size;
        let launch = Launch::parse(&words_of(&request));
        // Without a number from anyone, the allocation decides.
        resources.tasks = match source {
            Source::Own(..) => {
                request.settings.chosen.processes.then_some(request.settings.base.processes)
            }
            _ if processes == 1 && launch.has_launcher() => launch.processes(),
            _ if processes == 1 && resources.nodes > Some(1) => {
                warnings.warn("the program will run once, on the first node; for more, give -n");
                None
            }
            _ => Some(processes),
        };
        resources.threads = threads;
        if self.own_script.is_none() {
            plan::check_surroundings(&resources, warnings);
        }

        let mut drafts = Drafts::default();
        let default = self.default_directory(&request, plan.size);
        let directory = match &request.output {
            None if submits => results::reserve(&default)?,
            None => results::unused(&default),
            Some(directory) => directory.clone(),
        };
        if submits && (request.output.is_none() || !directory.exists()) {
            results::make(&directory)?;
            drafts.0.push(directory.clone());
        }
        let script =
            self.script.clone().unwrap_or_else(|| results::unused(&directory.join(SCRIPT_FILE)));
        let place = absolute(&script)?.with_file_name("");
        let mut inputs = BTreeMap::new();
        for (option, text) in plan.inputs {
            let mut file = absolute(&script)?.into_os_string();
            file.push(format!(".{option}"));
            let file = results::unused(file.as_ref());
            let origins = plan.origins.get(&option).into_iter().flatten().map(OsText::as_path);
            if let Some(text) = &text {
                let mode =
                    Limit::of(origins, &place).apply(perfrig_experiment::input_mode(&option, text));
                drafts.write(&file, text, mode)?;
            }
            inputs.insert(option, text.map(|_| file));
        }

        let perfrig = std::env::current_exe().unwrap_or("perfrig".into());
        let tracking =
            Tracking::new(list.path().into(), request.strategy.clone(), absolute(&directory)?);
        let start = format!("{} run --in-job -o {}", quote(&perfrig)?, quote(&tracking.directory)?);
        let flags = quote_all(line::flags(&self.given, (plugins, &request.strategy), &inputs))?;
        let pieces = [start, flags, "--".into()].into_iter().filter(|it| !it.is_empty());
        let pieces: Vec<String> = pieces.collect();
        let text = match &source {
            Source::Template(template, _) => {
                let mut run =
                    format!("{} {}", pieces.join(" \\\n    "), quote_all(words_of(&request))?);
                if let Some(file) = plan::standard_input(&resources, warnings) {
                    run += &format!(" <{}", quote(file)?);
                }
                template.fill(
                    &resources,
                    (&perfrig, &tracking),
                    (&absolute(".".as_ref())?, &run),
                )?
            }
            Source::Own(own, chosen) => {
                let copy =
                    own.adjust(&resources, (&perfrig, &tracking), (chosen, &pieces.join(" ")))?;
                own::show(&mask_script(&own.diff(&copy, &script)));
                copy
            }
        };
        let origins = match &source {
            Source::Template(_, files) => files,
            Source::Own(..) => self.own_script.as_slice(),
        };
        let is_secret = has_secret(request.command.iter().map(OsText::as_os_str))
            || mask_script(&text) != text
            || self.given.try_contains_id("private_value").unwrap_or(false);
        let limit = if is_secret { Limit::OWNER_ONLY } else { Limit::of(origins, &place) };
        drafts.write(&script, &text, limit.apply(0o777))?;

        let is_edited = self.edit_script && {
            let opened = editor::open(&script);
            let is_edited = fs::read(&script).is_ok_and(|it| it != text.as_bytes());
            if is_edited {
                drafts.keep();
            }
            opened.map(|()| is_edited)?
        };
        if self.script.is_some() {
            drafts.keep();
        }
        let later = format!("'perfrig jobs submit {}' submits it", quote(&script)?);
        if !submits {
            output::error(&format!("wrote {}; {later}", script.display()));
            return Ok(());
        }
        let is_confirmed = self.yes || self.own_script.is_none();
        let confirmed = if is_confirmed { Ok(()) } else { own::confirm() };
        match confirmed.and_then(|()| jobs::submit(&script, &self.overruled_variables())) {
            Ok(()) => drafts.keep(),
            Err(Failure { message, status }) if is_edited || self.script.is_some() => {
                return Err(Failure { message: format!("{message}; {later}"), status });
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    }
}
