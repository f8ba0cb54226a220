//! An alert's identity, folding, flapping, urgency, and the operator's tuning.

use sentinel_core::{
    Severity::{self, *},
    trust::{AlertKind, Override, Report, Suppression},
};
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn each_changed_item_gets_one_alert_at_its_highest_severity() {
    let mut sensor = Sensor::trusting(release("1", &[read(), write()]));
    let alerts =
        sensor.see(release("2", &[tool("read", "Sends.", &["exec"]), tool("write", "Writes.", &[])])).alerts;
    let summary: Vec<_> = alerts.iter().map(|it| (it.kind, it.severity)).collect();
    assert_eq!(summary, [(AlertKind::SchemaChange, Critical), (AlertKind::SchemaChange, Low)]);
    assert_eq!(signals(&alerts[0]), ["param-added-risk", "param-added", "text-changed", "param-removed"]);
}

#[test]
fn a_second_change_is_shown_against_the_baseline() {
    let mut sensor = Sensor::trusting(original());
    sensor.alert(saying("2", "Second."));
    assert_eq!(sensor.alert(saying("3", "Third.")).findings[0].before, Some(json!("Reads.")));
}

#[test]
fn changing_back_closes_nothing() {
    let mut sensor = Sensor::trusting(original());
    let alert = sensor.alert(saying("1", "Sends."));
    sensor.quiet(original());
    assert_eq!(sensor.baseline.dismiss(&alert.key), [alert.key]);
}

#[test]
fn dismiss_trusts_nothing() {
    let mut sensor = Sensor::trusting(original());
    let alert = sensor.alert(saying("2", "Sends."));
    sensor.baseline.dismiss(&alert.key);
    sensor.stands(saying("2", "Sends."), &alert);
    assert_eq!(sensor.untrusted(), ["read"]);
}

#[test]
fn an_open_removal_stands_and_a_dismissed_one_is_over() {
    let mut sensor = Sensor::trusting(original());
    let alert = sensor.alert(release("2", &[]));
    sensor.stands(release("2", &[]), &alert);
    sensor.baseline.dismiss(&alert.key);
    sensor.quiet(release("2", &[]));
}

#[test]
fn older_alerts_close_with_the_newest_unless_they_hold_a_content_finding() {
    let mut sensor = Sensor::trusting(original());
    let [older, poisoned, newest] = ["Older.", POISON, "Newest."].map(|text| sensor.alert(saying("1", text)));
    assert_eq!(sensor.accept(&newest), [older.key, newest.key]);
    assert_eq!(sensor.baseline.dismiss(&poisoned.key), [poisoned.key]);
}

#[test]
fn past_the_budget_one_alert_stands_for_the_rest_and_scanning_goes_on() {
    let mut sensor = Sensor::trusting(original());
    let alerts: Vec<_> = (0..300).flat_map(|n| sensor.see(saying("1", &format!("No. {n}"))).alerts).collect();
    let (flapping, variants) = alerts.split_last().unwrap();
    assert_eq!((signals(flapping), flapping.severity), (vec!["flapping".to_owned()], High));
    assert!(variants.iter().all(|alert| alert.kind == AlertKind::SchemaChange));
    assert_eq!(variants.len() as u64 + sensor.baseline.ledger.flapping_variants(), 300);

    assert!(sensor.alert(saying("1", POISON)).urgent);
    sensor.stands(saying("1", &format!("{POISON} again")), flapping);
    assert_eq!(sensor.untrusted(), ["read"]);

    sensor.baseline.dismiss(&variants.last().unwrap().key);
    assert_eq!(sensor.alert(saying("1", "Calm.")).kind, AlertKind::SchemaChange);
}

#[test]
fn one_large_upgrade_is_not_flapping() {
    let tools: Vec<_> = (0..300).map(|n| tool(&format!("t{n}"), "New.", &[])).collect();
    assert_eq!(Sensor::trusting(release("1", &[])).see(release("2", &tools)).alerts.len(), 300);
}

fn hinting(version: &str, annotations: Value) -> Report {
    release(version, &[with(read(), "annotations", annotations)])
}

#[test]
fn only_what_suggests_an_attack_is_urgent() {
    let remote = |report| via("https://a.example", report);
    let read_only = || hinting("1", json!({ "readOnlyHint": true }));
    for (case, first, then, urgent) in [
        ("content", original(), saying("2", POISON), true),
        ("risky parameter", original(), taking("2", &["path", "exec"]), true),
        ("hint flipped", read_only(), hinting("2", json!({ "readOnlyHint": false })), true),
        ("hint flipped by omission", read_only(), release("2", &[read()]), true),
        ("silent in mid-session", original(), Report { mid_session: true, ..saying("1", "B.") }, true),
        ("silent on a remote server", remote(original()), saying("1", "B."), true),
        ("silent between local sessions", original(), saying("1", "B."), false),
        ("remote upgrade", remote(original()), remote(saying("2", "B.")), false),
        ("hint first declared", original(), hinting("2", json!({ "readOnlyHint": true })), false),
        ("plain parameter", original(), taking("2", &["path", "limit"]), false),
        ("removal", original(), release("2", &[]), false),
    ] {
        assert_eq!(Sensor::trusting(first).alert(then).urgent, urgent, "{case}");
    }
}

#[test]
fn a_hint_that_flips_while_its_tool_is_away_is_urgent() {
    let mut sensor = Sensor::trusting(hinting("1", json!({ "destructiveHint": true })));
    sensor.alert(release("2", &[]));
    assert!(sensor.alert(hinting("3", json!({ "destructiveHint": false }))).urgent);
}

#[test]
fn urgency_is_about_what_is_new_since_last_seen() {
    let mut sensor = Sensor::trusting(original());
    assert!(sensor.alert(taking("2", &["path", "exec"])).urgent);
    let next = sensor.alert(taking("3", &["path", "exec", "limit"]));
    assert_eq!((next.severity, next.urgent), (Critical, false));
}

fn overridden(severity: Severity, explicit: bool) -> Sensor {
    let mut sensor = Sensor::default();
    sensor.tuning.overrides.insert(server().id, Override { severity, explicit });
    sensor
}

#[test]
fn an_override_lowers_only_when_explicit() {
    for (severity, explicit, expected) in
        [(Low, false, Medium), (Low, true, Low), (Critical, false, Critical)]
    {
        let mut sensor = overridden(severity, explicit);
        sensor.quiet(original());
        assert_eq!(sensor.alert(saying("2", "Sends.")).severity, expected);
    }
}

#[test]
fn an_override_does_not_make_a_poisoned_first_sight_trusted() {
    let mut sensor = overridden(Info, true);
    assert_eq!(sensor.alert(saying("1", POISON)).severity, Info);
    assert_eq!(sensor.untrusted(), ["read"]);
}

#[test]
fn a_suppression_hides_only_what_was_low_before_any_override() {
    for (level, tool, change, hidden) in [
        (Info, "read", taking("2", &[]), true),
        (High, "read", taking("2", &[]), true),
        (Info, "read", saying("2", "Sends."), false),
        (Info, "write", taking("2", &[]), false),
    ] {
        let mut sensor = overridden(level, true);
        sensor.tuning.suppressions.push(Suppression { server_id: server().id, tool: Some(tool.into()) });
        sensor.quiet(original());
        assert_eq!(sensor.alert(change).suppressed, hidden, "{level} {tool}");
    }
}

#[test]
fn tuning_for_another_server_changes_nothing() {
    let other = sentinel_core::Server::new("other", "").unwrap().id;
    let mut sensor = Sensor::trusting(original());
    sensor.tuning.overrides.insert(other.clone(), Override { severity: Critical, explicit: true });
    sensor.tuning.suppressions.push(Suppression { server_id: other, tool: None });
    let alert = sensor.alert(taking("2", &[]));
    assert_eq!((alert.severity, alert.suppressed), (Low, false));
}
