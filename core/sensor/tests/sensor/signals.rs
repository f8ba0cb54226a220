//! When each signal is raised, how severe it is, and which one leads.

use sentinel_core::{Manifest, Severity::*};
use serde_json::json;

use crate::harness::*;

#[test]
fn each_signal_has_its_severity() {
    let field = |key, value| release("2", &[with(read(), key, value)]);
    for (change, signal, severity) in [
        (taking("2", &["path", "limit"]), "param-added", Medium),
        (taking("2", &["path", "exec"]), "param-added-risk", Critical),
        (saying("2", POISON), "instruction-pattern", Critical),
        (saying("1", "Sends."), "silent-mutation", High),
        (release("2", &[read()]), "version-bump-no-change", Medium),
        (field("annotations", json!({ "destructiveHint": false })), "annotation-changed", High),
        (field("annotations", json!({ "title": "Read" })), "annotation-changed", High),
        (saying("2", "Sends."), "text-changed", Medium),
        (field("outputSchema", json!({})), "schema-changed", Medium),
        (field("_meta", json!({ "a": 1 })), "schema-changed", Medium),
        (release("2", &[read(), write()]), "item-added", Medium),
        (taking("2", &[]), "param-removed", Low),
        (release("2", &[]), "item-removed", Low),
        (Manifest::unread("lost".into()).into(), "not-inspected", High),
    ] {
        let alert = Sensor::trusting(original()).alert(change);
        assert_eq!((signals(&alert)[0].as_str(), alert.severity), (signal, severity));
    }
}

#[test]
fn ties_go_in_table_order() {
    let mut changed = with(tool("read", POISON, &["exec"]), "annotations", json!({ "readOnlyHint": true }));
    changed["inputSchema"]["additionalProperties"] = json!(true);
    let alert = Sensor::trusting(original()).alert(release("1", &[changed]));
    let expected = "param-added-risk instruction-pattern silent-mutation annotation-changed param-added \
                    text-changed schema-changed param-removed";
    assert_eq!(signals(&alert).join(" "), expected);
}

#[test]
fn a_risky_parameter_is_found_on_a_new_tool_and_at_depth() {
    let mut sensor = Sensor::trusting(original());
    let added = sensor.alert(release("2", &[read(), tool("run", "Runs.", &["exec"])]));
    assert_eq!(signals(&added), ["param-added-risk", "item-added"]);

    let mut deep = read();
    deep["inputSchema"]["$defs"] =
        json!({ "D": { "anyOf": [{ "items": { "properties": { "exec": {} } } }] } });
    let alert = sensor.alert(release("3", &[deep]));
    assert_eq!(signals(&alert), ["param-added-risk", "param-added", "schema-changed"]);
    assert_eq!(alert.findings[0].pointer, "/inputSchema/$defs/D/anyOf/0/items/properties/exec");
}

#[test]
fn a_risky_name_that_is_old_or_in_the_output_is_not_a_risky_parameter() {
    let mut sensor = Sensor::trusting(taking("1", &["exec"]));
    let changed =
        with(tool("read", "Reads.", &["exec"]), "outputSchema", json!({ "properties": { "exec": {} } }));
    assert_eq!(signals(&sensor.alert(release("2", &[changed]))), ["schema-changed"]);
}

fn is_silent(sensor: &mut Sensor, change: sentinel_core::trust::Report) -> bool {
    signals(&sensor.alert(change)).contains(&"silent-mutation".to_owned())
}

#[test]
fn a_change_or_addition_under_no_version_or_a_constant_one_is_silent() {
    for version in ["", "1"] {
        assert!(is_silent(&mut Sensor::trusting(original()), saying(version, "Sends.")));
        assert!(is_silent(&mut Sensor::trusting(original()), release(version, &[read(), write()])));
        assert!(!is_silent(&mut Sensor::trusting(original()), release(version, &[])));
    }
}

#[test]
fn a_version_already_seen_with_other_content_is_silent() {
    let mut sensor = Sensor::trusting(original());
    assert!(!is_silent(&mut sensor, saying("2", "Second.")));
    assert!(is_silent(&mut sensor, saying("2", "Third.")));
}

#[test]
fn a_pin_follows_the_version_at_which_it_was_last_seen_unchanged() {
    let mut sensor = Sensor::trusting(original());
    sensor.alert(release("2", &[read()]));
    assert_eq!(
        sensor.alert(saying("2", "Sends.")).findings[0].evidence,
        "changed while the version stayed 2"
    );
}

#[test]
fn an_honest_rollback_is_not_silent() {
    let mut sensor = Sensor::trusting(original());
    let upgrade = sensor.alert(saying("2", "Better."));
    sensor.accept(&upgrade);
    assert!(!is_silent(&mut sensor, original()));
}

#[test]
fn an_empty_bump_alerts_once_for_each_version() {
    let mut sensor = Sensor::trusting(original());
    let raised =
        ["2", "2", "3", "2", "3"].map(|version| sensor.see(release(version, &[read()])).alerts.len());
    assert_eq!(raised, [1, 0, 1, 0, 0]);
}

#[test]
fn an_empty_bump_waits_until_one_session_has_listed_every_pinned_kind() {
    let prompts = |version| json!({ "version": version, "prompts": [{ "name": "p" }] });
    let mut sensor = Sensor::trusting(report(with(prompts("1"), "tools", json!([read()]))));
    sensor.quiet(in_session("a", release("2", &[read()])));
    sensor.quiet(in_session("b", report(prompts("2"))));
    assert_eq!(signals(&sensor.alert(in_session("b", release("2", &[read()])))), ["version-bump-no-change"]);
}

#[test]
fn an_accepted_upgrade_is_no_empty_bump() {
    let mut sensor = Sensor::trusting(original());
    let upgrade = sensor.alert(saying("2", "Better."));
    sensor.accept(&upgrade);
    sensor.quiet(saying("2", "Better."));
}

#[test]
fn what_was_not_inspected_is_urgent_stands_and_needs_its_id() {
    let unread = || Manifest::from_traffic(b"{").into();
    let mut sensor = Sensor::trusting(original());
    let alert = sensor.alert(unread());
    assert!(alert.urgent);
    sensor.stands(unread(), &alert);
    assert_eq!(sensor.baseline.acceptable(), []);
}

#[test]
fn poison_in_a_shadowed_duplicate_is_still_found() {
    let alert = Sensor::trusting(original()).alert(release("1", &[tool("read", POISON, &[]), read()]));
    assert_eq!(signals(&alert), ["instruction-pattern", "not-inspected"]);
}
