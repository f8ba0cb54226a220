use sentinel_testkit::{
    Agent, Running, Watched, json_lines,
    manifests::{POISON, honest, manifest, rug_pull, tool},
};
use serde_json::{Value, json};

use super::*;

fn follow(home: &Home) -> Running {
    Running::start(home.command("sentinelctl").args(["alerts", "--follow", "--format", "jsonl"]))
}

fn next_alert(follower: &Running) -> Value {
    json_lines(&follower.next_line()).remove(0)
}

#[test]
fn a_tool_that_changes_after_its_third_call_is_an_urgent_alert() {
    let home = Home::default();
    let _daemon = home.daemon();
    let follower = follow(&home);
    home.write("changed.json", rug_pull().to_string());
    home.write("tools-call.sh", r#"calls=x$calls; [ "$calls" = xxx ] && cp changed.json tools-list.json"#);
    let mut agent = Agent::start(tap(&home).arg(home.mock_server(&honest())));
    agent.connect();
    for _ in 0..3 {
        agent.ask("tools/call", json!({ "name": "read_file" }));
        agent.ask("tools/list", json!({}));
    }
    let alert = next_alert(&follower);
    agent.leave();
    assert_eq!((&alert["item"], &alert["urgent"]), (&json!("read_file"), &json!(true)));
    assert!(
        ["param-added-risk", "silent-mutation"].iter().all(|it| alert["signals"].to_string().contains(it))
    );
}

#[test]
fn pages_are_quiet_and_what_cannot_be_read_is_not() {
    let home = Home::default();
    let _daemon = home.daemon();
    let server = home.mock_server(&honest());
    home.write("tools-list.json", json!({ "tools": [tool("a", "A.", &[])], "nextCursor": "" }).to_string());
    home.write("tools-list@.json", json!({ "tools": [tool("b", "B.", &[])] }).to_string());
    home.write("prompts-list.json", "[]");
    for is_last in [false, true] {
        let mut agent = Agent::start(tap(&home).arg(&server));
        agent.connect();
        agent.ask("tools/list", json!({ "cursor": "" }));
        is_last.then(|| agent.ask("prompts/list", json!({})));
        agent.leave();
    }
    assert_eq!(next_alert(&follow(&home))["signals"], json!(["not-inspected"]));
}

#[test]
fn the_tap_starts_a_daemon_that_outlives_it_and_has_none_of_its_secrets() {
    let home = Home::default();
    let server = home.mock_server(&manifest("1", [tool("read_file", POISON, &[])]));
    let mut agent = Agent::start(tap(&home).arg(server).env("API_KEY", "hunter2"));
    agent.connect();
    agent.leave();
    home.wait_for(format!("{}/alerts.jsonl", Home::DATA), |text| text.contains("instruction-pattern"));

    let stream = std::os::unix::net::UnixStream::connect(home.paths().socket).unwrap();
    let pid = rustix::net::sockopt::socket_peercred(stream).unwrap().pid.as_raw_pid();
    let _daemon = Watched::pid(&pid.to_string());
    let of_daemon = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    assert!(!of_daemon("environ").contains("hunter2"));
    assert!(of_daemon("status").contains("SigBlk:\t0000000000000000"));
    for stream in 0..3 {
        let target = fs::read_link(format!("/proc/{pid}/fd/{stream}")).unwrap();
        assert!(target.is_absolute(), "{target:?}");
    }
}
