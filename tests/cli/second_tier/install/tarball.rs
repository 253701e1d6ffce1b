//! What `package` makes, unpacked by an admin and used by somebody else.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use super::user::User;
use crate::likwid::total;
use crate::second_tier::without_test_variables;
use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

static TARBALL: LazyLock<String> = LazyLock::new(|| {
    let mut package = without_test_variables(Command::new("sh"));
    package.args([
        "-c",
        r#"umask 077; exec ./package --output "$0" "$@""#,
        env!("CARGO_TARGET_TMPDIR"),
    ]);
    // Whoever tests with the system's HDF5 does not want to wait for a release.
    if !cfg!(feature = "static-hdf5") {
        package.arg("--binaries").arg(Path::new(PERFRIG).parent().unwrap());
    }
    package.expect(0).stdout.trim().into()
});

/// With the tarball's directory renamed to `$OPT/tools`.
fn installed() -> Option<User> {
    let user = User::new()?;
    user.0.shell(r#"tar -xpf "$0" && mv perfrig-* opt/tools"#).arg(&*TARBALL).expect(0);
    Some(user)
}

/// The commands, as `--help` lists them.
fn commands(user: &User) -> Vec<String> {
    let help = user.run("$OPT/tools/bin/perfrig --help").stdout;
    let lines =
        help.lines().skip_while(|line| *line != "Commands:").take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).map(Into::into).collect();
    assert!(names.len() > 10, "{help}");
    names
}

#[test]
#[ignore = "second tier: it builds a release"]
fn it_measures_and_has_its_parts() {
    let Some(user) = installed() else { return };
    user.measures_call_paths("$OPT/tools/bin");
    crate::authors::try_examples(&user.0.path("opt/tools/bin/perfrig"));
    if cfg!(feature = "static-hdf5") {
        user.finds_hdf5_built_into("$OPT/tools/bin/perfrig");
    }
    assert_eq!(user.0.list("opt/tools/bin"), ["perfrig", "perfrig-accessd"]);
    let misfits = "find $OPT/tools ! -type l -perm /022 -o ! -readable -o -xtype l";
    assert_eq!(user.run(misfits).stdout, "");
    let is_compiler = |link: &String| link.starts_with("scorep-") && link != "scorep-score";
    let (compilers, links): (Vec<_>, Vec<_>) =
        user.0.list("opt/tools/compat/bin").into_iter().partition(is_compiler);
    assert_eq!((compilers.len(), links.len()), (16, 11));
    assert!(user.0.path("opt/tools/compat/include/scorep/SCOREP_User.inc").exists());
    for link in links {
        let help = user.run(&format!("$OPT/tools/compat/bin/{link} --help")).stdout;
        assert!(help.contains("Usage: ") && !help.contains("Commands:"), "{link}: {help}");
    }
    for (file, part) in [
        ("doc/perfrig/LICENSE-MIT", "Permission is hereby granted"),
        ("doc/perfrig/docs/../plugins/strategies/custom/recipes/scaling.toml", "[sweep]"),
        ("doc/perfrig/third-party/HDF5/COPYING", "The HDF Group"),
        ("doc/perfrig/third-party/zlib/LICENSE", "Mark Adler"),
        ("doc/perfrig/third-party/serde-1*/LICENSE-MIT", "Permission is hereby granted"),
        ("perfrig/systemd/perfrig-accessd.service", "ExecStart=@PREFIX@/bin/perfrig-accessd"),
        ("perfrig/systemd/perfrig-accessd.socket", "[Socket]"),
    ] {
        assert_has(&user.run(&format!("cat $OPT/tools/share/{file}")).stdout, part);
    }
}

#[test]
#[ignore = "second tier: it builds a release"]
fn the_site_adds_settings_cpu_files_and_plugins() {
    let Some(user) = installed() else { return };
    let perfrig = |words: &str| user.run(&format!("$OPT/tools/bin/perfrig {words}"));
    let example = user.run("cat $OPT/tools/etc/perfrig/config.example.toml").stdout;
    let configure = |text: &str| user.0.put("opt/tools/etc/perfrig/config.toml", text);
    let plan = || perfrig("run --dry-run --format json -- true");

    let without_file = plan().stdout;
    configure(&example);
    assert_eq!(plan().stdout, without_file);
    let switched_on = example.replace("\n#", "\n");
    configure(&switched_on);
    let changed = plan();
    assert!(changed.stderr.is_empty() && changed.stdout != without_file, "{}", changed.stderr);
    let script = perfrig("run --script job.sh -- true; cat job.sh").stdout;
    for part in ["--hint=nomultithread", "--partition=short", "openmpi"] {
        assert_has(&script, part);
    }

    for unknown in ["qqq = 1", "[jobs]\nqqq = 1"] {
        configure(unknown);
        let refusal = perfrig("run -- true 2>&1 || true").stdout;
        for key in refusal.trim().split_once("the choices are: ").unwrap().1.split(", ") {
            let is_shown = |start: &String| switched_on.contains(start);
            assert!([format!("\n{key} = "), format!("\n[{key}")].iter().any(is_shown), "{key}");
        }
    }
    configure("");

    let copy = "cd opt/tools/share/perfrig/cpus; sed 's/^title = \"/&Our /' built-in/zen4.toml > zen4.toml";
    assert!(!perfrig("counters --arch zen4 -i").stdout.contains("Our "));
    user.0.sh(copy);
    assert_has(&perfrig("counters --arch zen4 -i").stdout, "Our ");
    std::fs::rename(user.0.install("load"), user.0.path("opt/tools/lib/perfrig/plugins/load.so"))
        .unwrap();
    assert_has(&perfrig("run -- true").stderr, "Load.OneMinute");
}

/// Debian lets only one of the two be installed, so each is unpacked.
fn loads_as_a_module(package: &str, program: &str) {
    let Some(user) = installed() else { return };
    if !have("apt-get") || !have("tclsh") || !have("lua5.3") {
        return;
    }
    let mut unpack = user.0.shell(r#"apt-get download "$0" && dpkg -x "$0"_*.deb opt/system"#);
    let unpacked = Ran::from(unpack.arg(package).envs(std::env::vars_os()).output().unwrap());
    if unpacked.status != Some(0) {
        return skip(&format!("package {package}: {}", unpacked.stderr.replace('\n', " ")));
    }
    let link = "mkdir -p opt/site/perfrig; ln -s ../../tools/share/modulefiles/perfrig/$0 opt/site/perfrig";
    user.0.shell(link).arg(VERSION).expect(0);
    let run = |directory: &str, script: &str| {
        let module = format!(r#"module() {{ code=$({program} bash "$@"); eval "$code"; }}"#);
        user.run(&format!("export MODULEPATH=$OPT/{directory}; {module}\n{script}")).stdout
    };
    let tools = user.0.path("opt/tools").display().to_string();
    let own = "tools/share/modulefiles";
    for directory in [own, "site"] {
        let found = run(directory, "module load perfrig; perfrig run -q -- true; type -p perfrig");
        assert_eq!(found, format!("{tools}/bin/perfrig\n"));
    }
    let names = "type -p likwid-perfctr sh5util scorep-score || true";
    assert!(!run(own, &format!("module load perfrig; {names}")).contains(&tools));
    assert_eq!(
        run(own, &format!("module load perfrig-compat; {names}")).matches(&tools).count(),
        3
    );
    let unloaded = "module load perfrig perfrig-compat; module unload perfrig perfrig-compat
        echo $PATH $CPATH $LIBRARY_PATH $PKG_CONFIG_PATH $MANPATH";
    assert_eq!(run(own, unloaded), "/usr/local/bin:/usr/bin:/bin\n");
    if have("man") {
        for before in ["unset MANPATH", "export MANPATH=/usr/share/man"] {
            let paths = run(own, &format!("{before}; module load perfrig; manpath -q"));
            assert_has(&paths, &format!("{tools}/share/man"));
            assert_has(&paths, "/usr/share/man");
        }
    }
    user.give("tests/programs/marked.c");
    let build = "module load perfrig-compat
        cc -DLIKWID_PERFMON -pthread marked.c -Wl,--no-as-needed -llikwid -ldl -o marked; ldd marked";
    assert!(!run(own, build).contains("likwid"));
    run(own, "module load perfrig; echo '#include <perfrig-marker.h>' | cc -fsyntax-only -xc -");
}

#[test]
#[ignore = "second tier: it builds a release"]
fn lmod_loads_it() {
    loads_as_a_module("lmod", "$OPT/system/usr/share/lmod/lmod/libexec/lmod");
}

#[test]
#[ignore = "second tier: it builds a release"]
fn environment_modules_loads_it() {
    loads_as_a_module("environment-modules", "tclsh $OPT/system/usr/lib/modulecmd.tcl");
}

#[test]
#[ignore = "second tier: it builds a release"]
fn marked_programs_build_with_pkg_config() {
    let Some(user) = installed() else { return };
    if !have("pkg-config") {
        return;
    }
    let with = |package: &str, script: &str| {
        let flags = format!("pkg-config --cflags --libs $OPT/tools/lib/pkgconfig/{package}.pc");
        user.run(&format!("flags=$({flags}); {script}"))
    };
    for (package, header, start, stop) in [
        ("perfrig", "perfrig-marker.h", "perfrig_region_start", "perfrig_region_stop"),
        ("perfrig-likwid", "likwid-marker.h", "LIKWID_MARKER_START", "LIKWID_MARKER_STOP"),
        ("perfrig-likwid", "likwid.h", "likwid_markerStartRegion", "likwid_markerStopRegion"),
    ] {
        let source = format!(
            r#"#include <{header}>
            static volatile char pages[100][65536];
            int main(void) {{
                for (int at = 0; at < 100; at++) {{ {start}("touch"); pages[at][0] = 1; {stop}("touch"); }}
            }}"#
        );
        user.0.put("home/a.c", source);
        // With -rdynamic, a function that was not hidden would call itself.
        with(package, "cc -Wall -Werror -rdynamic a.c $flags; ./a.out");
        let count = "$OPT/tools/bin/perfrig counters -m -g SOFTWARE --format json ./a.out";
        let region = user.run(count).json()["results"][0].take();
        assert_eq!(region["columns"][0]["calls"], 100, "{header}");
        if needs("perf_event", paranoid() <= 2) {
            assert!((1.0..120.0).contains(&total(&region, "PAGE_FAULTS")), "{region}");
        }
    }
}

#[test]
#[ignore = "second tier: it builds a release"]
fn man_renders_a_page_for_each_command() {
    let Some(user) = installed() else { return };
    if !have("man") {
        return;
    }
    let man = |page: &str| {
        let ran = user
            .run(&format!("PATH=$OPT/tools/bin:$PATH MANWIDTH=120 LC_ALL=C man --warnings {page}"));
        assert_eq!(ran.stderr, "", "{page}");
        ran.stdout
    };
    let overview = man("perfrig");
    for command in commands(&user) {
        assert_has(&overview, &format!("perfrig-{command}(1)"));
        assert_has(&man(&format!("perfrig-{command}")), &format!("perfrig {command} "));
    }
    assert_has(&man("perfrig-run"), "--set finetuned.filter=PATH\n");
    assert_has(&man("perfrig-series-merge"), "--output");
    assert_has(&man("8 perfrig-accessd"), "--group");
}

const BASH: &str = r#". $OPT/tools/share/bash-completion/completions/perfrig
read -ra COMP_WORDS <<< "$line"; [[ $line != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
set +e; _perfrig perfrig "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;

/// zsh completes only at a terminal. There, Ctrl-T is made to list the choices and leave.
const ZSH: &str = r#"zsh -f -c 'zmodload zsh/zpty; zpty shell zsh -f
zpty -w shell "stty cols 200; LISTMAX=999; fpath=($OPT/tools/share/zsh/site-functions \$fpath); autoload compinit; compinit -u -D"
zpty -w shell "choices() { zle list-choices; zle -R; zle kill-whole-line; print; exit }; zle -N choices; bindkey ^T choices; print REA\"\"DY"
zpty -r shell seen "*READY*"
zpty -w -n shell "$0$(print "\\C-t")"
zpty -r shell' "$line""#;

const FISH: &str = r#"XDG_DATA_DIRS=$OPT/tools/share PATH=$OPT/tools/bin:$PATH fish -c 'complete -C $argv[1]' "$line""#;

#[test]
#[ignore = "second tier: it builds a release"]
fn shells_complete_commands_flags_and_strategies() {
    let Some(user) = installed() else { return };
    for (_, script) in
        [("bash", BASH), ("zsh", ZSH), ("fish", FISH)].iter().filter(|shell| have(shell.0))
    {
        let offered = |line: &str| user.run(&format!("line='{line}'\n{script}")).stdout;
        let first = offered("perfrig ");
        commands(&user).iter().for_each(|command| assert_has(&first, command));
        assert!(!first.contains("internal"), "{first}");
        assert_has(&offered("perfrig run --strategy "), "finetuned");
        assert_has(&offered("perfrig run --rec"), "--recipe");
        assert_has(&offered("perfrig series "), "summary");
    }
}
