//! `perfrig guide`, through a pseudo-terminal.

use super::terminal::Terminal;
use super::*;
use crate::calls::with_sources;

/// An empty `directory` takes the suggested one too.
fn take_the_suggestions(guide: &mut Terminal, directory: &str) {
    guide.answer("Processes [1]", "");
    guide.answer("Threads for each [1]", "");
    guide.answer("Directory for the results [", directory);
}

fn choose_initial_run(guide: &mut Terminal, directory: &str) {
    guide.choose("initial");
    take_the_suggestions(guide, directory);
    guide.answer("Edit it, or press Enter", "");
}

fn start_initial_run(guide: &mut Terminal, program: &str) {
    guide.answer("Program and arguments", program);
    guide.choose("Measure it as it is");
    choose_initial_run(guide, "");
}

#[test]
fn without_a_terminal_it_points_to_run() {
    assert_has(&Sandbox::new().perfrig("guide").expect(2).stderr, "'perfrig run -- PROGRAM'");
}

#[test]
fn from_source_code_to_a_finetuned_run() {
    let site = Site::in_sandbox(with_sources());
    site.shell("gcc -O2 src/calls.c -o calls").expect(0);
    site.put("bin/cube", "#!/bin/sh\necho cube has \"$1\"");
    site.put("bin/edit", "#!/bin/sh\necho '# my remark' >> \"$1\"");
    site.shell("chmod +x bin/cube bin/edit").expect(0);
    let mut command = site.perfrig("guide");
    command.env("EDITOR", "edit");
    let mut guide = Terminal::start(command);

    guide.answer("Program and arguments", "calls 100");
    guide.see("calls is not instrumented");
    guide.choose("Build it now");
    guide.answer("Build command", "gcc -O2 src/calls.c -o calls");
    guide.see("calls is instrumented");
    guide.see("A finetuned run is offered after");
    assert_eq!(guide.choose("initial"), "");
    guide.answer("Processes", "many");
    guide.see("give a whole number");
    guide.answer("Processes", "");
    guide.answer("Threads", "2");
    guide.answer("[perfrig_calls_initial_1x2]", "first");
    guide.answer("-- ./calls 100", "0");
    guide.choose("Here, now");
    guide.see("$ perfrig run -t 2 -o first -- ./calls 1000");
    guide.choose("View the report");
    guide.see("$ perfrig report first");
    guide.choose("Open the profile in Cube");
    guide.see("cube has first/profile.cubex");

    guide.choose("Measure the same program again");
    guide.choose("finetuned");
    for question in ["Processes [1]", "Threads for each [2]", "[perfrig_calls_finetuned_1x2]"] {
        guide.answer(question, "");
    }
    guide.choose("Write one, with hints");
    guide.answer("[calls.filter]", "hints.filter");
    guide.choose("Take another");
    guide.choose("Choose an existing one");
    guide.choose("hints.filter");
    guide.choose("Take another");
    guide.choose("Generate one");
    guide.choose("first");
    guide.choose("scorep-score's rule");
    guide.answer("type=usr", ",bufferabsolute=0");
    guide.see("--from first --score-options bufferpercent=1,");
    guide.answer("[calls.filter]", "");
    guide.choose("Check what it excludes");
    guide.see("$ perfrig filter check calls.filter first");
    guide.choose("Edit it");
    guide.choose("Use it");
    guide.answer("--filter calls.filter", "");
    guide.choose("Here, now");
    guide.choose("Save the script");
    guide.answer("Directory [reproduce]", "");
    guide.choose("Leave");
    guide.finish(0);

    assert_has(&site.read("hints.filter"), "SCOREP_REGION_NAMES_BEGIN");
    site.shell("rm -r perfrig_calls_finetuned_1x2 calls.filter; reproduce/reproduce.sh -o again")
        .expect(0);
    let filter = site.read("again/scorep.filter");
    assert!(filter.contains("EXCLUDE") && filter.contains("# my remark"), "{filter}");
}

#[test]
fn progress_is_live_and_ctrl_c_goes_to_the_program() {
    let site = Site::new();
    let mut guide = Terminal::start(site.perfrig("guide"));
    guide.see("None.");
    start_initial_run(&mut guide, "sh -c '[ -t 1 ] && echo $((6 * 7)) so far; exec sleep 100'");
    guide.choose("Here, now");
    guide.see("42 so far");
    guide.see("s of CPU time on this machine");
    guide.press("\x03");
    guide.see("View the report");
    guide.press_at_prompt("\x03");
    guide.finish(130);
    assert_eq!(site.report(&site.list(".")[1])["exit"]["signal"], 2);
}

#[test]
fn submit_leave_and_come_back() {
    let site = Site::new();
    site.put(".config/perfrig/config.toml", "[jobs]\npartition = 'short'");
    let mut guide = Terminal::start(site.perfrig("guide"));
    start_initial_run(&mut guide, "true");
    guide.choose("generated job script");
    for (question, answer) in [
        ("Nodes", ""),
        ("Time limit", "2h"),
        ("Partition [short]", ""),
        ("Account", ""),
        ("Modules", ""),
        ("Save the job script", "a.sh"),
    ] {
        guide.answer(question, answer);
    }
    guide.see("--time 2:00:00 --partition short --script a.sh -- true");
    guide.see("#SBATCH --time=2:00:00");
    guide.choose("Submit it");
    guide.choose("Leave");
    guide.finish(0);

    site.job(1).expect(0);
    site.forget(1);
    site.put("mine.sh", "#!/bin/sh\necho mine\ntrue");
    let mut guide = Terminal::start(site.perfrig("guide"));
    guide.see("1    completed  initial");
    guide.choose("Go on with a job's results");
    guide.choose("1 perfrig_true_initial_1x1");
    guide.choose("Measure the same program again");
    choose_initial_run(&mut guide, "");
    guide.choose("job script of mine");
    guide.answer("Your job script", "mine.sh");
    guide.answer("Save the job script", "");
    guide.see("\n-true");
    guide.choose("Submit it");
    guide.choose("Wait for it");
    guide.see("job 2 is pending");
    assert_eq!(site.job(2).expect(0).stdout, "mine\n");
    site.change(2, "RUNNING", "COMPLETED");
    guide.choose("View the report");
    guide.see("$ perfrig report perfrig_true_initial_1x1_2");
    guide.choose("Leave");
    guide.finish(0);
}

#[test]
fn finetuned_follows_a_measurement_in_another_directory() {
    let site = Site::in_sandbox(crate::calls::built("gcc -O2 src/calls.c -o calls"));
    let mut guide = Terminal::start(site.perfrig("guide"));
    guide.answer("Program and arguments", "./calls 100");
    choose_initial_run(&mut guide, "runs/first");
    guide.choose("Here, now");
    guide.choose("Measure the same program again");
    guide.choose("finetuned");
    take_the_suggestions(&mut guide, "");
    guide.choose("Generate one");
    guide.choose("runs/first");
}

#[test]
fn a_filter_is_first_offered_from_a_run_that_ended_well() {
    let site = Site::in_sandbox(with_sources());
    site.put("a.c", "int main(int argc, char **argv) { return argc > 1; }");
    site.perfrig("instrument cc a.c").expect(0);
    site.perfrig("run -o good ./a.out").expect(0);
    site.perfrig("run -o failed ./a.out wrong").expect(1);
    let mut guide = Terminal::start(site.perfrig("guide"));
    guide.answer("Program and arguments", "./a.out");
    guide.choose("finetuned");
    take_the_suggestions(&mut guide, "");
    guide.choose("Generate one");
    guide.see("good");
    guide.see("failed  (it is of a run that failed)");
    guide.press_at_prompt("\x03");
    guide.finish(130);
}

#[test]
fn no_filter_is_kept_that_excludes_nothing() {
    let site = Site::in_sandbox(with_sources());
    site.put("a.c", "#include <unistd.h>\nint main(void) { return usleep(50000); }");
    site.perfrig("instrument cc a.c").expect(0);
    site.perfrig("run -o good ./a.out").expect(0);
    let mut command = site.perfrig("guide");
    command.env("EDITOR", "true");
    let mut guide = Terminal::start(command);
    guide.answer("Program and arguments", "./a.out");
    guide.choose("finetuned");
    take_the_suggestions(&mut guide, "second");
    guide.choose("Write one, with hints");
    guide.answer("[a.out.filter]", "");
    guide.see("it is not kept");
    guide.choose("Generate one");
    guide.choose("good");
    guide.choose("For an overhead");
    guide.answer("Overhead", "");
    guide.choose("Go on without one");
    guide.answer("--from good --overhead 2%", "");
    guide.choose("Here, now");
    guide.choose("Leave");
    guide.finish(0);
    assert_eq!(site.report("second")["exit"]["code"], 0);
    assert!(!site.list(".").iter().any(|name| name.ends_with(".filter")));
}
