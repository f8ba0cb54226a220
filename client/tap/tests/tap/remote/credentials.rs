use sentinel_testkit::Ran;

use super::*;

#[test]
fn secrets_reach_the_server_and_leave_the_process_list() {
    let (home, mut web) = (Home::default(), Web::default());
    let mut command = tap(&home, &format!("{}/mcp?key=hunter2", web.origin));
    command.args(["--no-report", "--header", "Authorization: Bearer hunter2", "--header-env", "X-Key=KEY"]);
    let mut client = Client::start(command.env("KEY", "swordfish"));
    client.ask(1, "ping", json!({}));
    let request = web.posted("ping");
    assert_eq!(
        [&request.target, request.header("authorization"), request.header("x-key")],
        ["/mcp?key=hunter2", "Bearer hunter2", "swordfish"]
    );
    let listed = std::fs::read_to_string(format!("/proc/{}/cmdline", client.0.child.id())).unwrap();
    assert!(listed.contains("docs") && !listed.contains("hunter2"), "{listed}");
    request.status(401);
    client.fails_with("check the credential");
}

#[test]
fn neither_a_redirect_nor_an_endpoint_leads_to_another_origin() {
    let (home, mut web, other) = (Home::default(), Web::default(), Web::default());
    let mut client = Client::start(tap(&home, &web.origin).args(["--no-report", "--header", "X-Key: k"]));
    client.ask(1, "ping", json!({}));
    web.posted("ping").respond(307, &["Location: /moved"], "");
    let moved = web.posted("ping");
    assert_eq!([&moved.target, moved.header("x-key")], ["/moved", "k"]);
    moved.respond(307, &[&format!("Location: {}", other.origin)], "");
    client.fails_with("same origin");

    client.ask(2, "initialize", json!({}));
    web.posted("initialize").status(404);
    web.next("GET").open_stream().write(&format!("event: endpoint\ndata: {}\n\n", other.origin));
    client.fails_with("its own origin");
    assert!(other.is_idle());
}

#[test]
fn a_proxy_is_used_for_all_but_loopback() {
    let (home, mut web, mut proxy) = (Home::default(), Web::default(), Web::default());
    let origin = proxy.origin.clone();
    let ping = |url: &str| {
        let mut command = tap(&home, url);
        command.arg("--no-report").env("HTTP_PROXY", &origin).env("HTTPS_PROXY", &origin);
        let mut client = Client::start(command.args(["--header", "X-Key: k"]));
        client.ask(1, "ping", json!({}));
        client
    };
    let _client = ping("http://docs.invalid/mcp");
    assert_eq!(proxy.posted("ping").target, "http://docs.invalid/mcp");
    let _client = ping("https://docs.invalid/mcp");
    let tunnel = proxy.next("CONNECT");
    assert_eq!([&tunnel.target, tunnel.header("x-key")], ["docs.invalid:443", ""]);
    let _client = ping(&web.origin);
    assert_eq!(web.posted("ping").target, "/");
}

#[test]
fn bad_options_are_refused_without_being_repeated() {
    let (home, web) = (Home::default(), Web::default());
    for (url, options) in [
        ("hunter2", &[][..]),
        (&web.origin, &["--header", "hunter2"]),
        (&web.origin, &["--header", "X-Key: hunter2\nX: y"]),
        (&web.origin, &["--header-env", "X-Key=hunter2"]),
        (&web.origin, &["--", "true"]),
    ] {
        let ran = Ran::of(tap(&home, url).args(options)).exits(2);
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
}
