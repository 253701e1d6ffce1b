//! What the writer writes, as other tools read it.

use std::fs;

use crate::made_profile::MadeProfile;
use crate::support::{CommandExtras, Sandbox, assert_has};
use crate::{pycubexr, samples, strict_cubex};

const AWKWARD: &str = "operator<<(a&, \"b\") 'c' \r\x1b größe \\u{41}";

fn written() -> Sandbox {
    let mut made = MadeProfile::new(2, 1);
    let a = made.call(None, "A", &[(1, 1.0)]);
    let b = made.call(Some(a), "B", &[(2, 2.0), (0, 0.0)]);
    let d = made.call(Some(b), "D", &[(0, 0.0)]);
    made.call(Some(d), AWKWARD, &[(3, 4.0), (4, 8.0)]);
    let c = made.call(Some(a), "C", &[(5, 16.0)]);
    made.call(Some(c), "E<&>", &[(6, 32.0)]);
    made.throttle("C");
    let sandbox = Sandbox::new();
    made.write(&sandbox.path("p.cubex"));
    sandbox
}

#[test]
fn pycubexr_reads_every_value() {
    let Some(paths) = pycubexr::read(&written().path("p.cubex")) else { return };
    let of =
        |metric: &str| paths.iter().map(|path| path.values[metric].clone()).collect::<Vec<_>>();
    assert_eq!(of("visits"), [[1., 1.], [2., 0.], [0., 0.], [3., 4.], [5., 5.], [6., 6.]]);
    assert_eq!(of("time"), [[55., 57.], [6., 8.], [4., 8.], [4., 8.], [48., 48.], [32., 32.]]);
    assert_eq!(paths[5].names, ["A", "C", "E<&>"]);
}

#[test]
fn tar_and_cubelibs_rules_accept_it_and_names_come_back() {
    let sandbox = written();
    strict_cubex::assert_strict(&sandbox.path("p.cubex"));
    let members = sandbox.sh("tar tf p.cubex").stdout;
    assert_eq!(members, "0.data\n0.index\n1.data\n1.index\nremapping.spec\nanchor.xml\n");
    let dump = sandbox.run("profile dump --format json p.cubex").json();
    assert_eq!(dump["call_paths"][3]["name"], AWKWARD);
    for command in ["profile show", "profile dump --format folded", "score -r"] {
        let printed = sandbox.perfrig(command).arg("p.cubex").expect(0).stdout;
        assert_has(&printed, r"\r\u{1b} größe");
    }
}

#[test]
fn no_length_of_a_name_makes_the_definitions_fill_their_last_block() {
    let sandbox = Sandbox::new();
    for length in 0..512 {
        let mut made = MadeProfile::new(1, 1);
        made.call(None, "main", &[(1, 1.0)]);
        made.region("main").file = "x".repeat(length);
        made.write(&sandbox.path("p.cubex"));
        strict_cubex::assert_strict(&sandbox.path("p.cubex"));
    }
}

#[test]
fn the_checker_accepts_score_ps_file_and_sees_each_breach() {
    strict_cubex::assert_strict(&samples::own("stencil/profile.cubex"));
    let file = fs::read(written().path("p.cubex")).unwrap();
    for (good, bad, problem) in [
        ("UTF-8", "utf-8", "declaration"),
        ("<url></url>", "<url/>\n\n\n\n\n", "text"),
        ("</metric>\n", "</metric>\r", "control"),
        ("&amp;", "&#38;", "escaped"),
        (r#"id="0" type="EXCLUSIVE""#, r#"type="EXCLUSIVE" id="0""#, "attributes"),
        ("<class>node</class>", "<descr>node</descr>", "lacks <class>"),
        (r#"<cnode id="5""#, r#"<cnode id="7""#, "gaps"),
        (r#"<cnode id="1""#, r#"<cnode id="4""#, "pre-order"),
        ("CUBEX.INDEX\x01\0\0\0\0\0\x01", "CUBEX.INDEX\x01\0\0\0\0\0\x03", "sparse"),
    ] {
        let mut file = file.clone();
        let at = file.windows(good.len()).rposition(|window| window == good.as_bytes()).unwrap();
        file[at..at + bad.len()].copy_from_slice(bad.as_bytes());
        assert_has(&strict_cubex::check(&file).unwrap_err(), problem);
    }
}
