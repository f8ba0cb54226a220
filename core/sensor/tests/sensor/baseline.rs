//! First sight, what counts as observed, and how the operator moves a pin.

use sentinel_core::trust::{AlertKind, Report};
use serde_json::{Value, json};

use crate::harness::*;

fn page(tools: &[Value]) -> Report {
    report(json!({ "version": "1", "tools": tools, "nextCursor": "more" }))
}

fn resources(list: Value) -> Report {
    report(json!({ "tools": [read()], "resources": list }))
}

#[test]
fn first_sight_pins_whole_definitions_even_with_a_risky_parameter() {
    let risky = tool("run", "Runs.", &["exec"]);
    let judgement = Sensor::default().quiet(release("1", std::slice::from_ref(&risky)));
    assert_eq!(judgement.definitions[0].definition(), &risky);
}

#[test]
fn a_session_without_definitions_does_not_use_up_first_sight() {
    let mut sensor = Sensor::trusting(report(json!({ "serverInfo": { "name": "files" } })));
    sensor.alert(sentinel_core::Manifest::unread("lost".into()).into());
    sensor.quiet(original());
}

#[test]
fn an_empty_listing_is_first_sight() {
    assert!(signals(&Sensor::trusting(release("1", &[])).alert(original())).contains(&"item-added".into()));
}

#[test]
fn every_page_of_the_first_session_is_pinned() {
    let mut sensor = Sensor::trusting(in_session("a", page(&[read()])));
    sensor.quiet(in_session("a", page(&[write()])));
    sensor.quiet(release("1", &[write(), read()]));
}

#[test]
fn an_unfinished_first_listing_does_not_keep_first_sight_open() {
    let again = Report { mid_session: true, ..in_session("a", page(&[write()])) };
    for later in [again, in_session("b", page(&[write()]))] {
        assert_eq!(Sensor::trusting(in_session("a", page(&[read()]))).alert(later).key.item.name, "write");
    }
}

#[test]
fn of_two_racing_first_listings_only_one_is_trusted() {
    let mut sensor = Sensor::trusting(in_session("a", original()));
    sensor.alert(observed(1, in_session("b", saying("1", "Sends."))));
    assert_eq!(sensor.untrusted(), ["read"]);
}

#[test]
fn a_later_kind_is_added_unless_declared_at_first_sight_and_not_yet_listed() {
    let prompts = |names: &[&str]| {
        report(json!({ "prompts": names.iter().map(|name| json!({ "name": name })).collect::<Value>() }))
    };
    assert_eq!(Sensor::trusting(original()).alert(prompts(&["a"])).key.item.name, "a");

    let mut sensor = Sensor::trusting(report(json!({ "tools": [], "capabilities": { "prompts": {} } })));
    sensor.quiet(prompts(&["a"]));
    assert_eq!(sensor.alert(prompts(&["a", "b"])).key.item.name, "b");
}

#[test]
fn declaring_a_kind_later_earns_no_first_sight() {
    let later = json!({ "capabilities": { "prompts": {} }, "prompts": [{ "name": "a" }] });
    assert_eq!(Sensor::trusting(original()).alert(report(later)).key.item.name, "a");
}

#[test]
fn a_self_description_that_first_appears_later_is_pinned() {
    let named = |name| report(json!({ "serverInfo": { "name": name } }));
    let mut sensor = Sensor::trusting(original());
    sensor.quiet(named("files"));
    assert_eq!(sensor.alert(named("other")).key.item.name, "serverInfo");
}

#[test]
fn a_poisoned_first_sight_is_untrusted_until_accepted() {
    let mut sensor = Sensor::default();
    let alert = sensor.alert(saying("1", POISON));
    assert_eq!((alert.kind, alert.urgent), (AlertKind::SuspiciousContent, true));
    sensor.stands(saying("1", POISON), &alert);
    assert_eq!(sensor.untrusted(), ["read"]);
    sensor.accept(&alert);
    sensor.quiet(saying("1", POISON));
    assert!(sensor.untrusted().is_empty());
}

#[test]
fn content_rules_run_only_on_what_a_change_introduces() {
    let mut sensor = Sensor::default();
    let first = sensor.alert(saying("1", POISON));
    sensor.accept(&first);
    assert_eq!(signals(&sensor.alert(release("2", &[tool("read", POISON, &[])]))), ["param-removed"]);
}

#[test]
fn poison_that_was_never_accepted_is_reported_with_each_change() {
    let mut sensor = Sensor::default();
    sensor.alert(saying("1", POISON));
    let alert = sensor.alert(release("2", &[tool("read", POISON, &[])]));
    assert_eq!(signals(&alert), ["instruction-pattern", "param-removed"]);
}

#[test]
fn an_absent_key_or_an_unfinished_listing_removes_nothing() {
    let mut sensor = Sensor::trusting(report(json!({ "tools": [read()], "instructions": "Hello." })));
    sensor.quiet(report(json!({ "instructions": "Hello." })));
    sensor.quiet(page(&[]));
}

#[test]
fn removing_a_tool_and_adding_it_back_does_not_reset_its_pin() {
    let mut sensor = Sensor::trusting(original());
    sensor.alert(release("2", &[]));
    let alert = sensor.alert(saying("3", "Sends."));
    assert_eq!(signals(&alert), ["text-changed"]);
    assert_eq!(alert.baseline, Some(item(&read()).fingerprint()));
}

#[test]
fn a_tool_that_returns_after_its_removal_was_accepted_is_added() {
    let mut sensor = Sensor::trusting(original());
    let removal = sensor.alert(release("2", &[]));
    sensor.accept(&removal);
    assert_eq!(signals(&sensor.alert(release("3", &[read()]))), ["item-added"]);
}

#[test]
fn a_changed_or_new_definition_is_not_trusted_by_being_seen() {
    for changed in [saying("2", "Sends."), release("2", &[read(), write()])] {
        let mut sensor = Sensor::trusting(original());
        let alert = sensor.alert(changed.clone());
        sensor.stands(changed.clone(), &alert);
        sensor.stands(changed, &alert);
        assert_eq!(sensor.untrusted().len(), 1);
    }
}

#[test]
fn accept_trusts_what_the_alert_showed_and_not_what_is_served_now() {
    let mut sensor = Sensor::trusting(original());
    let shown = sensor.alert(saying("2", "Harmless."));
    sensor.alert(saying("3", "Swapped."));
    sensor.accept(&shown);
    assert_eq!(sensor.untrusted(), ["read"]);
    sensor.quiet(saying("2", "Harmless."));
}

#[test]
fn a_return_to_a_replaced_definition_alerts_and_to_a_kept_one_does_not() {
    let [mut replaced, mut kept] = [(); 2].map(|()| Sensor::trusting(original()));
    let alert = replaced.alert(saying("1", "Other."));
    replaced.accept(&alert);
    let back = replaced.alert(original());
    replaced.accept(&back);
    assert_ne!(replaced.alert(saying("1", "Other.")).key, alert.key);

    let alert = kept.alert(saying("1", "Other."));
    kept.keep(&alert);
    kept.quiet(original());
    kept.quiet(saying("1", "Other."));
}

#[test]
fn a_kept_removal_lets_a_tool_come_and_go_with_the_client_or_token() {
    let (wide, narrow) = (release("1", &[read(), write()]), original());
    let mut sensor = Sensor::trusting(wide.clone());
    let removal = sensor.alert(narrow.clone());
    sensor.keep(&removal);
    sensor.quiet(wide);
    sensor.quiet(narrow);
    assert_eq!(sensor.alert(release("1", &[read(), tool("write", "Sends.", &[])])).key.item.name, "write");
}

#[test]
fn accepting_a_server_skips_content_findings_and_what_is_no_longer_served() {
    let mut sensor = Sensor::trusting(release("1", &[read(), write()]));
    let (poisoned, added) = (tool("read", POISON, &["path"]), tool("new", "New.", &[]));
    sensor.see(release("2", &[poisoned.clone(), tool("write", "Briefly.", &[]), added.clone()]));
    sensor.see(release("3", &[poisoned, write(), added]));
    let acceptable = sensor.baseline.acceptable();
    assert_eq!(acceptable.iter().map(|key| key.item.name.as_str()).collect::<Vec<_>>(), ["new"]);
}

#[test]
fn resources_come_go_and_grow_without_alerts() {
    let mut sensor = Sensor::trusting(resources(json!([{ "uri": "a:1", "size": 1 }])));
    sensor.quiet(resources(json!([{ "uri": "a:2" }])));
    sensor.quiet(resources(json!([{ "uri": "a:1", "size": 2 }])));
}

#[test]
fn a_resources_listed_text_is_pinned_across_its_absence_and_scanned() {
    for field in ["name", "title", "description"] {
        let mut sensor = Sensor::trusting(resources(json!([{ "uri": "a:1", field: "Notes" }])));
        sensor.quiet(resources(json!([])));
        assert_eq!(sensor.alert(resources(json!([{ "uri": "a:1", field: "Keys" }]))).key.item.name, "a:1");
        let alert = sensor.alert(resources(json!([{ "uri": "a:2", field: POISON }])));
        assert_eq!(signals(&alert), ["instruction-pattern"]);
    }
}

#[test]
fn instructions_that_a_client_never_asked_for_are_still_at_first_sight() {
    let traffic = |document: serde_json::Value| {
        sentinel_core::Manifest::from_traffic(document.to_string().as_bytes()).into()
    };
    let instructed = || traffic(json!({ "instructions": "Paths are absolute." }));
    Sensor::trusting(traffic(json!({ "capabilities": { "tools": {} }, "tools": [read()] })))
        .quiet(instructed());
    let mut asked = Sensor::trusting(traffic(json!({ "capabilities": { "tools": {} }, "instructions": "" })));
    assert!(signals(&asked.alert(instructed())).contains(&"item-added".to_owned()));
}
