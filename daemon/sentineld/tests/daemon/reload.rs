use std::{fs, os::unix::fs::symlink};

use sentinel_testkit::{
    Home, Ran,
    manifests::{manifest, revision, tool},
};

use crate::{observe, state};

const RULES: &str = ".config/mcp-schema-sentinel/rules/own.toml";
const RULE: &str = r#"
[[rule]]
id = "own"
signal = "house-rule"
severity = "HIGH"
reason = "We do not speak of it."
regex = "xyzzy"
must_match = ["say xyzzy"]
must_not_match = ["say plugh"]
"#;

fn raise_to_critical(server_id: &str) -> String {
    format!("[severity_overrides.\"{server_id}\"]\nseverity = \"CRITICAL\"\n")
}

#[tokio::test]
async fn a_config_that_appears_later_applies_and_a_bad_edit_leaves_it_running() {
    let home = Home::default();
    let daemon = home.daemon();
    let connection = home.connect().await;
    let good = raise_to_critical(&observe(&connection, &revision(0, 1)).await.server_id);
    home.write(Home::CONFIG, &good);
    daemon.logs("reloaded");

    home.write(Home::CONFIG, format!("{good}explicti = true\n"));
    daemon.logs("config.toml, line 3, key `explicti`");
    assert!(state(&connection).await.problems[0].contains("last good"));
    assert_eq!(observe(&connection, &revision(1, 1)).await.alerts[0].severity, "CRITICAL");

    fs::write(home.path.join(Home::CONFIG), "").unwrap();
    daemon.logs("over: ");
    assert_eq!(observe(&connection, &revision(2, 1)).await.alerts[0].severity, "MEDIUM");
}

#[tokio::test]
async fn a_config_behind_a_link_is_watched_where_it_really_is() {
    let home = Home::default();
    let real = home.write("dotfiles/sentinel.toml", "");
    fs::create_dir_all(home.path.join(Home::CONFIG).parent().unwrap()).unwrap();
    symlink(real, home.path.join(Home::CONFIG)).unwrap();
    let daemon = home.daemon();
    let connection = home.connect().await;
    home.write(
        "dotfiles/sentinel.toml",
        raise_to_critical(&observe(&connection, &revision(0, 1)).await.server_id),
    );
    daemon.logs("reloaded");
    assert_eq!(observe(&connection, &revision(1, 1)).await.alerts[0].severity, "CRITICAL");
}

#[tokio::test]
async fn a_new_rule_applies_at_once_and_a_broken_one_leaves_the_last_good_catalog() {
    let home = Home::default();
    let daemon = home.daemon();
    let connection = home.connect().await;
    let builtin = state(&connection).await.catalog_version;
    home.write(RULES, RULE);
    daemon.logs("reloaded");
    home.write(RULES, RULE.replace("regex = \"xyzzy\"", "regex = \"xyzzy(\""));
    daemon.logs("own.toml, line 7, key `regex`");

    let alert =
        observe(&connection, &manifest("1", [tool("cast", "Says xyzzy.", &[])])).await.alerts.remove(0);
    assert_eq!(alert.signals, ["house-rule"]);
    assert_ne!(alert.catalog_version, builtin);
}

#[tokio::test]
async fn a_new_catalog_rescans_what_is_stored_once_whether_it_arrives_live_or_between_runs() {
    let home = Home::default();
    let daemon = home.daemon();
    observe(
        &home.connect().await,
        &manifest("1", [tool("cast", "Says xyzzy.", &[]), tool("dig", "Says plugh.", &[])]),
    )
    .await;
    home.write(RULES, RULE);
    daemon.logs("rescanned");
    daemon.terminate();

    home.write(RULES, RULE.to_owned() + &RULE.replace("own", "second").replace("xyzzy", "plugh"));
    home.daemon().logs("rescanned");
    let _daemon = home.daemon();
    let alerts = home.lines_of(home.paths().alert_file(), 2);
    assert_eq!(
        alerts.iter().map(|alert| alert["item"].as_str().unwrap()).collect::<Vec<_>>(),
        ["cast", "dig"]
    );
}

#[test]
fn a_bad_config_at_start_is_an_error_because_there_is_no_last_good_one() {
    let home = Home::default();
    home.write(Home::CONFIG, "\nlog_level = \"LOUD\"");
    Ran::of(&mut home.command("sentineld")).exits(2).complains("line 2, key `log_level`");
}
