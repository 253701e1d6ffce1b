//! The page in headless Chromium. `tests/rigs/use-page.js` plays the user.

use serde_json::{Value, json};

use crate::made_profile::MadeProfile;
use crate::report::write_job;
use crate::support::*;

const NAME: &str = "</script><img src=x onerror=alert(1)>operator<<";

fn chromium(sandbox: &Sandbox, flags: &str) -> Ran {
    let mut command = sandbox.command("chromium");
    command.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    command.args(["--disable-background-networking", "--disable-component-update"]);
    command.args(is_root().then_some("--no-sandbox")).arg("--user-data-dir=browser");
    command.args(flags.split(' ')).arg(sandbox.path("page.html")).expect(0)
}

/// What the user saw, on a page as wide as a phone.
fn used(sandbox: &Sandbox, input: &str, flags: &str) -> Value {
    let page = sandbox.perfrig("report --format html").arg(input).expect(0).stdout;
    let user = std::fs::read_to_string(checkout().join("tests/rigs/use-page.js")).unwrap();
    sandbox
        .put("page.html", page.replacen("<style>", &format!("<script>{user}</script><style>"), 1));
    let dom = chromium(sandbox, &format!("--window-size=500,900 {flags}--dump-dom")).stdout;
    let seen = dom.split_once(r#"<script id="seen" type="application/json">"#).unwrap().1;
    let seen: Value = serde_json::from_str(seen.split_once("</script>").unwrap().0).unwrap();
    assert_eq!(
        [&seen["errors"], &seen["loaded"], &seen["overflow"]],
        [&json!([]), &json!([]), &json!(0)]
    );
    seen
}

#[test]
#[ignore = "second tier"]
fn charts_zoom_together_and_the_page_prints() {
    if !have("chromium") {
        return;
    }
    let sandbox = Sandbox::new();
    write_job(&sandbox.path("job.h5"), 3, 201);
    let seen = used(&sandbox, "job.h5", "");
    assert_eq!(seen["whole"], json!(["0 s to 200 s", "0 to 1 GiB"]));
    assert_eq!(seen["zoomed"], json!(["100 s to 150 s", "0 to 1 MiB"]));
    assert_eq!(seen["reset"], seen["whole"]);
    assert_eq!(seen["heatMaps"], json!([[240, 3], [240, 3]]));
    assert_eq!(seen["ink"], "rgb(27, 33, 41)");

    chromium(&sandbox, "--print-to-pdf=page.pdf");
    assert!(std::fs::read(sandbox.path("page.pdf")).unwrap().starts_with(b"%PDF"));
}

#[test]
#[ignore = "second tier"]
fn the_call_tree_sorts_and_names_stay_text() {
    if !have("chromium") {
        return;
    }
    let (sandbox, mut profile) = (Sandbox::new(), MadeProfile::new(2, 1));
    let main = profile.call(None, "main", &[(1, 1.0)]);
    profile.call(Some(main), NAME, &[(5, 6.0)]);
    profile.call(Some(main), "often", &[(900, 1.0), (900, 5.0)]);
    profile.write(&sandbox.path("profile.cubex"));
    let seen = used(&sandbox, "profile.cubex", "--blink-settings=preferredColorScheme=0 ");
    assert_eq!(seen["flame"], json!([["main", "100%"], [NAME, "60%"], ["often", "30%"]]));
    assert_eq!(seen["focused"], json!([["main", "100%"], ["often", "100%"]]));
    assert_eq!(seen["tree"], json!(["main", NAME, "often"]));
    assert_eq!(seen["byVisits"], json!(["main", "often", NAME]));
    assert_eq!(seen["heatMaps"].as_array().unwrap().len(), 4);
    assert_eq!(seen["ink"], "rgb(229, 233, 238)");
}

#[test]
#[ignore = "second tier"]
fn the_call_tree_has_functions_without_visits() {
    if !have("chromium") {
        return;
    }
    let sandbox = crate::calls::with_phases();
    sandbox.perfrig("run -o out -- ./built drive").expect(0);
    let seen = used(&sandbox, "out", "");
    assert!(seen["tree"].as_array().unwrap().contains(&json!("crunch")), "{seen}");
}
