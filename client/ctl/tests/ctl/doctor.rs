use sentinel_testkit::{Home, Running, json_lines, manifests::revision};

#[test]
fn with_the_daemon_down_each_problem_gets_its_remedy_and_nothing_is_started() {
    let home = Home::default();
    home.write(Home::CONFIG, "alert_hook = '/missing/hook'");
    home.write(".cursor/mcp.json", r#"{"mcpServers": {"old": {"command": "/gone/sentinel-tap", "args": ["--", "serve"]}, "new": {"command": "serve"}}}"#);
    home.write(".codex/config.toml", "[mcp_servers");
    let checks = home.ctl("doctor --format jsonl").exits(1).records();
    let failed: Vec<_> = checks
        .iter()
        .filter(|check| check["ok"] == false && check["remedy"].is_string())
        .map(|it| &it["check"])
        .collect();
    assert_eq!(failed, ["alert_hook", "daemon", "agent config", "agent config", "coverage"]);
    assert!(!home.paths().data_dir.exists());
}

#[test]
fn a_test_alert_takes_every_channel_and_leaves_nothing_to_settle() {
    let home = Home::default();
    home.hook("cat >>hooked");
    let daemon = home.daemon();
    for number in 0..2 {
        home.observe(&revision(number, 1), "--name files");
    }
    home.ctl("accept 1").exits(0);
    let follower =
        Running::start(home.command("sentinelctl").args(["alerts", "--follow", "--format", "jsonl"]));
    follower.next_line();

    home.ctl("doctor --test-alert")
        .exits(0)
        .prints("alert_hook: took the test alert")
        .prints("sent to 1 follower");
    daemon.logs("[INFO] test");
    assert_eq!(json_lines(&follower.next_line())[0]["kind"], "test");
    for file in [home.path.join("hooked"), home.paths().alert_file()] {
        assert!(home.lines_of(file, 2).iter().any(|alert| alert["kind"] == "test"));
    }
    home.ctl("status").exits(0);
    home.script("hook", "exit 7");
    home.ctl("doctor --test-alert").exits(1).prints("exit status: 7");
}
