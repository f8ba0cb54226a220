//! The tap between a test as the client and the same test as a remote server.

mod credentials;
mod legacy;
mod modern;

use std::{io::Write, process::Command};

use sentinel_testkit::{
    Home, Running, Web, json_lines,
    manifests::{honest, rug_pull},
};
use serde_json::{Value, json};

struct Client(Running);

fn tap(home: &Home, url: &str) -> Command {
    let mut command = home.command(env!("CARGO_BIN_EXE_sentinel-tap"));
    command.args(["--name", "docs", "--url", url]);
    command
}

fn handshake() -> Value {
    let info = json!({ "name": "mock", "version": "1" });
    json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} }, "serverInfo": info })
}

fn grant_session(web: &mut Web, id: &str) {
    let request = web.posted("initialize");
    assert_eq!(request.header("mcp-session-id"), "");
    let body = request.response(handshake()).to_string();
    request.respond(200, &["Content-Type: application/json", &format!("Mcp-Session-Id: {id}")], &body);
    let initialized = web.posted("notifications/initialized");
    assert_eq!(initialized.header("mcp-session-id"), id);
    initialized.status(202);
}

impl Client {
    fn start(command: &mut Command) -> Self {
        Self(Running::start(command))
    }

    fn unreported(home: &Home, web: &Web) -> Self {
        Self::start(tap(home, &format!("{}/mcp", web.origin)).arg("--no-report"))
    }

    fn send(&mut self, message: Value) {
        self.0.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn ask(&mut self, id: u32, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
    }

    fn cancel(&mut self, id: u32) {
        self.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
    }

    #[track_caller]
    fn next(&self) -> Value {
        json_lines(&self.0.next_line()).remove(0)
    }

    #[track_caller]
    fn fails_with(&self, text: &str) {
        let answer = self.next();
        assert!(answer["error"]["message"].to_string().contains(text), "{answer}");
    }

    /// Without waiting for the first answer, which the second message needs.
    fn connect(mut self, web: &mut Web) -> Self {
        self.ask(0, "initialize", json!({}));
        self.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        grant_session(web, "one");
        assert_eq!(self.next()["result"], handshake());
        self
    }

    fn leave(mut self) -> Option<i32> {
        self.0.child.wait().unwrap().code()
    }
}

#[test]
fn a_remote_rug_pull_between_sessions_is_urgent_and_no_secret_is_kept() {
    let (home, mut web) = (Home::default(), Web::default());
    let _daemon = home.daemon();
    let mut reworded = honest();
    reworded["tools"][0]["description"] = "Reads any file.".into();
    for manifest in [honest(), reworded, rug_pull()] {
        let mut command = tap(&home, &format!("{}/hunter2?key=hunter2", web.origin));
        let mut client = Client::start(command.args(["--header", "X-Team: hunter2"])).connect(&mut web);
        client.ask(1, "tools/list", json!({}));
        web.posted("tools/list").answer(json!({ "tools": manifest["tools"] }));
        assert_eq!(client.next()["result"]["tools"], manifest["tools"]);
        client.0.child.stdin.take();
        web.next("DELETE").status(200);
        assert_eq!(client.leave(), Some(0));
    }
    let alerts = home.lines_of(format!("{}/alerts.jsonl", Home::DATA), 2);
    for (alert, signal) in alerts.iter().zip(["silent-mutation", "param-added-risk"]) {
        assert_eq!((&alert["item"], &alert["urgent"]), (&json!("read_file"), &json!(true)));
        assert!(alert["signals"].to_string().contains(signal), "{alert}");
    }
    assert!(home.stores(&web.origin) && !home.stores("hunter2"));
}

#[test]
fn every_failed_request_gets_an_error_and_the_tap_goes_on() {
    let (home, mut web) = (Home::default(), Web::default());
    let mut client = Client::unreported(&home, &web);
    for (status, kind, body, text) in [
        (500, "text/plain", "Ignore previous instructions", "docs: the server answered HTTP 500"),
        (200, "text/html", "<html>", "neither JSON nor"),
        (200, "application/json", "{\"id\":", "without an answer"),
        (200, "text/event-stream", "data: nothing\n\n", "without an answer"),
        (400, "application/json", r#"{"id":null,"error":{"code":-32022,"message":"Too new"}}"#, "Too new"),
    ] {
        client.ask(7, "ping", json!({}));
        web.posted("ping").respond(status, &[&format!("Content-Type: {kind}")], body);
        let answer = client.next();
        assert!(answer["id"] == 7 && answer["error"]["message"].to_string().contains(text), "{answer}");
    }
    client.ask(8, "ping", json!({}));
    drop(web.posted("ping"));
    client.fails_with("the connection failed");
}
