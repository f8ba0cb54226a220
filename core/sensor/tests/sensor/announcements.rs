//! What a declaration covers, for how long, and what it never hides.

use sentinel_core::{
    announcement::ExpectedChange,
    trust::{Ground, Report},
};
use serde_json::json;

use crate::harness::*;

fn expecting(tool: Option<&str>, changes: &[&str]) -> Sensor {
    let mut sensor = Sensor::trusting(via("https://a.example", original()));
    sensor.announce(tool, changes);
    sensor
}

/// Each phrase with a change that it declares. The version stays, so `silent-mutation` must be covered too.
fn declared_changes() -> [(&'static str, Report); 9] {
    let field = |key, value| release("1", &[with(read(), key, value)]);
    [
        ("add param limit", taking("1", &["path", "limit"])),
        ("remove param path", taking("1", &[])),
        ("change description", saying("1", "Better.")),
        ("change schema", field("outputSchema", json!({}))),
        ("change annotations", field("annotations", json!({ "readOnlyHint": true }))),
        ("add tool", release("1", &[read(), write()])),
        ("remove tool", release("1", &[])),
        ("change endpoint", via("https://b.example", original())),
        ("bump version", release("2", &[read()])),
    ]
}

#[test]
fn other_text_is_refused_with_the_list() {
    for text in ["", "add param", "add param a b", "upgrade to v2"] {
        let error = text.parse::<ExpectedChange>().unwrap_err().to_string();
        assert!(error.contains("add param NAME") && error.contains("bump version"), "{error}");
    }
}

#[test]
fn each_phrase_covers_its_own_change_and_no_other() {
    for (phrase, _) in declared_changes() {
        assert_eq!(phrase.parse::<ExpectedChange>().unwrap().to_string(), phrase);
        for (own, change) in declared_changes() {
            let covered = phrase == own || phrase == "change schema" && own.contains("param");
            assert_eq!(expecting(None, &[phrase]).see(change).alerts.is_empty(), covered, "{phrase}: {own}");
        }
    }
}

#[test]
fn a_covered_change_becomes_the_baseline() {
    for (phrase, change) in declared_changes() {
        let mut sensor = expecting(None, &[phrase]);
        let decisions = sensor.quiet(change.clone()).decisions;
        assert!(matches!(decisions[0].ground, Ground::Announced { .. }), "{phrase}");
        sensor.announcements.clear();
        sensor.quiet(change);
    }
}

#[test]
fn any_covers_everything_but_endpoints_and_is_reusable() {
    for (phrase, change) in declared_changes() {
        assert_eq!(
            expecting(None, &["any"]).see(change).alerts.is_empty(),
            phrase != "change endpoint",
            "{phrase}"
        );
    }
    let mut sensor = expecting(None, &["any"]);
    sensor.quiet(saying("1", "Second."));
    sensor.quiet(saying("1", "Third."));
}

#[test]
fn anything_beyond_the_declaration_alerts_until_that_is_declared_too() {
    let both = || release("1", &[tool("read", "Better.", &["path", "limit"])]);
    let mut sensor = expecting(Some("read"), &["add param limit"]);
    let alert = sensor.alert(both());
    sensor.announce(Some("read"), &["change description"]);
    let decisions = sensor.quiet(both()).decisions;
    let Ground::Announced { announcements, closes, .. } = &decisions[0].ground else {
        panic!("{decisions:?}")
    };
    assert_eq!((announcements.len(), closes), (2, &vec![alert.key]));
}

#[test]
fn an_added_parameter_brings_its_own_schema_and_required_entry() {
    let mut changed = read();
    changed["inputSchema"]["properties"]["filter"] = json!({ "$ref": "#/$defs/Filter" });
    changed["inputSchema"]["$defs"] = json!({ "Filter": { "properties": { "glob": {} } } });
    changed["inputSchema"]["required"] = json!(["filter"]);
    expecting(None, &["add param filter"]).quiet(release("1", &[changed.clone()]));

    changed["inputSchema"]["required"] = json!(["filter", "path"]);
    expecting(None, &["add param filter"]).alert(release("1", &[changed]));
}

#[test]
fn naming_a_tool_leaves_the_others_uncovered() {
    assert_eq!(expecting(Some("write"), &["any"]).alert(saying("1", "Sends.")).key.item.name, "read");
}

#[test]
fn a_declaration_is_used_once_for_each_item() {
    let both = |read, write| release("1", &[tool("read", read, &[]), tool("write", write, &[])]);
    let mut sensor = Sensor::trusting(both("A.", "A."));
    sensor.announce(None, &["change description"]);
    sensor.quiet(both("B.", "A."));
    assert_eq!(sensor.alert(both("C.", "B.")).key.item.name, "read");
}

#[test]
fn cover_runs_from_creation_to_expiry_by_the_time_of_observation() {
    for (tick, covered) in [(1, false), (2, true), (102, true), (103, false)] {
        let mut sensor = expecting(None, &["any"]);
        sensor.clock = 500;
        assert_eq!(sensor.see(observed(tick, saying("1", "Better."))).alerts.is_empty(), covered, "{tick}");
    }
}

#[test]
fn once_seen_expired_it_stays_expired() {
    let mut sensor = expecting(None, &["any"]);
    sensor.announcements[0].seen_expired = true;
    sensor.alert(saying("1", "Better."));
}

#[test]
fn no_announcement_hides_a_content_finding() {
    for phrase in ["any", "change description"] {
        assert_eq!(signals(&expecting(None, &[phrase]).alert(saying("1", POISON)))[0], "instruction-pattern");
    }
}

#[test]
fn a_risky_parameter_is_covered_only_by_its_name() {
    let new_tool = release("1", &[read(), tool("run", "Runs.", &["exec"])]);
    let mut nested = read();
    nested["inputSchema"]["properties"]["options"] = json!({ "properties": { "exec": {} } });
    for (phrase, change) in [
        ("any", taking("1", &["path", "exec"])),
        ("change schema", taking("1", &["path", "exec"])),
        ("add tool", new_tool),
        ("add param options", release("1", &[nested])),
    ] {
        assert_eq!(signals(&expecting(None, &[phrase]).alert(change.clone()))[0], "param-added-risk");
        expecting(None, &[phrase, "add param exec"]).quiet(change);
    }
}
