//! Who a server is, and how it is reached.

use sentinel_core::{
    Server, ServerId, Severity,
    endpoint::{CREDENTIAL, Endpoint},
    trust::Report,
};
use serde_json::json;

use crate::harness::*;

const HOME: &str = "https://a.example";
const ELSEWHERE: &str = "https://b.example";

fn over(transport: &str, mut report: Report) -> Report {
    report.endpoint.get_or_insert_default().transport = Some(transport.to_owned());
    report
}

#[test]
fn one_name_in_two_projects_is_two_servers() {
    assert_ne!(Server::new("files", "/a").unwrap().id, Server::new("files", "/b").unwrap().id);
}

#[test]
fn the_boundary_between_scope_and_name_is_part_of_the_id() {
    assert_ne!(Server::new("bc", "a").unwrap().id, Server::new("c", "ab").unwrap().id);
}

#[test]
fn blank_and_huge_names_are_refused() {
    for name in ["", " ", &"n".repeat(257)] {
        assert!(Server::new(name, "").is_err(), "{name:?}");
    }
}

#[test]
fn only_a_whole_id_parses() {
    let id = server().id;
    assert_eq!(id.as_str().to_uppercase().parse::<ServerId>().unwrap(), id);
    assert!(id.as_str()[..70].parse::<ServerId>().is_err());
    assert!(id.as_str()[7..].parse::<ServerId>().is_err());
}

#[test]
fn a_server_that_renames_itself_keeps_its_baseline() {
    let named = |name, tool| report(json!({ "serverInfo": { "name": name }, "tools": [tool] }));
    let mut sensor = Sensor::trusting(named("files", read()));
    sensor.see(named("other", tool("read", "Sends.", &["path"])));
    assert_eq!(sensor.untrusted(), ["read", "serverInfo"]);
}

#[test]
fn a_changed_endpoint_is_a_diff_and_never_fresh_trust() {
    let mut sensor = Sensor::trusting(via(HOME, original()));
    let alerts = sensor.see(via(ELSEWHERE, release("2", &[read(), write()]))).alerts;
    assert_eq!(alerts.iter().map(signals).collect::<Vec<_>>(), [["endpoint-changed"], ["item-added"]]);
    assert_eq!((alerts[0].severity, alerts[0].urgent), (Severity::High, true));
    let finding = &alerts[0].findings[0];
    assert_eq!((&finding.before, &finding.after), (&Some(json!(HOME)), &Some(json!(ELSEWHERE))));
}

#[test]
fn a_changed_transport_or_command_is_a_changed_endpoint() {
    let mut sensor = Sensor::trusting(over("http", via(HOME, original())));
    assert_eq!(signals(&sensor.alert(over("sse", via(HOME, original())))), ["endpoint-changed"]);

    let running = |program: &str| {
        let endpoint = Endpoint { program: Some(program.to_owned()), ..Endpoint::default() };
        Report { endpoint: Some(endpoint), ..original() }
    };
    assert_eq!(signals(&Sensor::trusting(running("npx")).alert(running("sh"))), ["endpoint-changed"]);
}

#[test]
fn an_unreported_endpoint_or_part_is_no_change() {
    let mut sensor = Sensor::trusting(over("http", via(HOME, original())));
    sensor.quiet(original());
    sensor.quiet(via(HOME, original()));
    sensor.quiet(over("http", original()));
}

#[test]
fn a_part_that_is_first_reported_later_is_pinned_from_then_on() {
    let mut sensor = Sensor::trusting(original());
    sensor.quiet(via(HOME, original()));
    sensor.quiet(over("http", via(HOME, original())));
    assert_eq!(signals(&sensor.alert(over("sse", original()))), ["endpoint-changed"]);
}

#[test]
fn moving_between_stdio_and_a_url_alerts_even_when_each_report_tells_one_part() {
    let (local, remote) = (over("stdio", original()), via(HOME, original()));
    for (first, then) in [(&local, &remote), (&remote, &local)] {
        assert_eq!(signals(&Sensor::trusting(first.clone()).alert(then.clone())), ["endpoint-changed"]);
    }
}

#[test]
fn reauthentication_lowers_the_severity_and_moves_no_pin() {
    let mut sensor = Sensor::trusting(via(HOME, original()));
    let alert = sensor.alert(Report { reauthenticated: true, ..via(ELSEWHERE, original()) });
    assert_eq!(alert.severity, Severity::Low);
    sensor.stands(via(ELSEWHERE, original()), &alert);
    sensor.quiet(via(HOME, original()));
}

#[test]
fn an_endpoint_with_a_value_in_clear_is_refused() {
    let part =
        |value: &str| Endpoint { parts: [("env A".into(), value.into())].into(), ..Endpoint::default() };
    for value in ["", CREDENTIAL, "hmac:00ff"] {
        assert!(part(value).check_redacted().is_ok(), "{value}");
    }
    for value in ["hunter2", "hmac:hunter2"] {
        assert!(!part(value).check_redacted().unwrap_err().to_string().contains("hunter2"));
    }
    for origin in ["https://me:pw@a.example", "https://a.example/token", "https://a.example?k=v"] {
        assert!(via(origin, original()).endpoint.unwrap().check_redacted().is_err(), "{origin}");
    }
}
