//! What an observation stores, and finding it again.

use sentinel_core::{
    ItemKey, ItemKind, Server, Severity,
    trust::{Report, Suppression},
};
use sentinel_store::{AlertFilter, Channel, Error};
use serde_json::json;

use crate::harness::*;

#[test]
fn an_alert_reads_back_as_raised_with_both_whole_definitions() {
    let mut sensor = Sensor::new();
    let changed = json!({ "name": "read", "description": null, "x": [null, 0.1, "\u{0}"] });
    let record = sensor.see(report(json!([changed]))).alerts.remove(0);
    assert_eq!(sensor.store.alert(record.id).unwrap(), record);
    let stored =
        |state| sensor.store.definition(&server().id, &record.alert.key.item, state).unwrap().unwrap();
    assert_eq!(stored(record.alert.baseline).definition()["description"], "Reads.");
    assert_eq!(stored(record.alert.key.observed).definition(), &changed);
}

/// A resource's fingerprint leaves out fields that count in a tool, so one must never stand in for the other.
#[test]
fn items_of_two_kinds_with_one_fingerprint_keep_their_own_definitions() {
    let mut sensor = Sensor::empty();
    let plain = json!({ "name": "a", "uri": "a:a" });
    let risky = json!({ "name": "a", "uri": "a:a", "inputSchema": { "properties": { "exec": {} } } });
    sensor.see(report(json!({ "resources": [risky], "capabilities": { "tools": {} } })));
    sensor.see(report(json!([plain])));
    assert_eq!(sensor.see(report(json!([risky]))).alerts[0].alert.severity, Severity::Critical);
}

#[test]
fn alerts_of_one_observation_share_a_change_id() {
    let mut sensor = Sensor::new();
    let earlier = sensor.alert("Sends.");
    let alerts = sensor.see(report(json!([{ "name": "other" }]))).alerts;
    assert_eq!(alerts.len(), 2);
    assert_eq!(alerts[0].change_id, alerts[1].change_id);
    assert_ne!(alerts[0].change_id, sensor.store.alert(earlier).unwrap().change_id);
}

#[test]
fn redelivery_after_a_restart_does_nothing() {
    let mut sensor = Sensor::new();
    let change = Report { id: Some("r1".into()), ..saying("Sends.") };
    assert_eq!(sensor.see(change.clone()).raised, 1);
    let outcome = sensor.reopened().see(change);
    assert_eq!((outcome.raised, outcome.standing), (0, vec![]));
}

#[test]
fn only_a_report_that_changed_nothing_is_repeatable() {
    let mut sensor = Sensor::new();
    let repeatable = ["Reads.", "Sends.", "Sends.", "Reads."].map(|text| sensor.see(saying(text)).repeatable);
    assert_eq!(repeatable, [true, false, true, false]);
}

#[test]
fn the_summary_and_differences_follow_what_is_served() {
    let mut sensor = Sensor::new();
    sensor.alert(POISON);
    let record = sensor.store.find_server("files").unwrap();
    assert_eq!(
        (record.items, record.untrusted, record.open_alerts, record.worst),
        (1, 1, 1, Some(Severity::Critical))
    );
    let differences = sensor.store.differences(&server().id, &CATALOG).unwrap();
    assert_eq!(differences[0].item, ItemKey::new(ItemKind::Tool, "read"));
    assert_eq!(differences[0].findings[0].severity, Severity::Critical);

    sensor.see(saying("Reads."));
    let record = sensor.store.find_server("files").unwrap();
    assert_eq!((record.untrusted, record.open_alerts), (0, 1));
    assert_eq!(sensor.store.differences(&server().id, &CATALOG).unwrap(), []);
}

#[test]
fn alerts_are_filtered_by_time_severity_and_server() {
    let mut sensor = Sensor::new();
    let (critical, high) = (sensor.alert(POISON), sensor.alert("Sends."));
    let other = Server::new("other", "").unwrap();
    let foreign = sensor.observe(&other, saying(POISON)).unwrap().alerts[0].id;
    let all = AlertFilter::default;
    assert_eq!(sensor.listed(AlertFilter { since: Some(at(3)), ..all() }), [high, foreign]);
    assert_eq!(
        sensor.listed(AlertFilter { min_severity: Some(Severity::Critical), ..all() }),
        [critical, foreign]
    );
    assert_eq!(sensor.listed(AlertFilter { server: Some(other.id), ..all() }), [foreign]);
}

#[test]
fn pages_give_every_alert_once() {
    let mut sensor = Sensor::new();
    let raised = sensor.see(report((0..300).map(|n| json!({ "name": n.to_string() })).collect())).alerts;
    let first = sensor.store.alerts(&AlertFilter::default(), 0).unwrap();
    let second = sensor.store.alerts(&AlertFilter::default(), first.last().unwrap().id).unwrap();
    assert!(!second.is_empty());
    assert_eq!([first, second].concat(), raised);
}

#[test]
fn a_suppressed_alert_is_stored_and_neither_listed_nor_queued() {
    let mut sensor = Sensor::new();
    sensor.store.deliver_to(vec![Channel("log")]);
    sensor.tuning.suppressions.push(Suppression { server_id: server().id, tool: Some("read".into()) });
    assert_eq!(sensor.see(report(json!([]))).alerts, []);
    assert!(sensor.open_alerts().is_empty());
    assert_eq!(sensor.store.backlog(Channel("log")).unwrap(), 0);
    assert_eq!(sensor.listed(AlertFilter { with_suppressed: true, ..AlertFilter::default() }).len(), 1);
}

#[test]
fn one_name_in_two_scopes_has_two_baselines_and_is_ambiguous() {
    let mut sensor = Sensor::new();
    let twin = Server::new("files", "/project").unwrap();
    assert_eq!(sensor.observe(&twin, saying("Other.")).unwrap().raised, 0);
    let error = sensor.store.find_server("files").unwrap_err().to_string();
    for server in [server(), twin] {
        let id = server.id.as_str();
        assert!(error.contains(&id[..19]), "{error}");
        for query in [id, &id[..19], &id[7..15]] {
            assert_eq!(sensor.store.find_server(query).unwrap().server, server);
        }
    }
}

#[test]
fn an_unknown_or_empty_query_matches_no_server() {
    let sensor = Sensor::new();
    for query in ["other", "", "sha256:", "%"] {
        assert!(matches!(sensor.store.find_server(query), Err(Error::NoSuchServer(_))), "{query:?}");
    }
}

#[test]
fn each_channel_gets_its_alerts_in_order_across_a_restart_with_refused_ones_last() {
    let (log, hook) = (Channel("log"), Channel("hook"));
    let mut sensor = Sensor::new();
    sensor.store.deliver_to(vec![log, hook]);
    let [a, b, c] = ["A.", "B.", "C."].map(|text| sensor.alert(text));
    sensor.store.delivered(log, &[a]).unwrap();
    sensor.store.refused(hook, a).unwrap();
    let sensor = sensor.reopened();
    let queued = |channel, limit| ids(&sensor.store.undelivered(channel, limit).unwrap());
    assert_eq!((queued(log, 9), queued(log, 1), queued(hook, 9)), (vec![b, c], vec![b], vec![b, c, a]));
}
