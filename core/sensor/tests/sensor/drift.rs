//! What a difference means, wherever it is.

use sentinel_core::drift::{self, Direction::*, Meaning};
use serde_json::{Value, json};

use crate::harness::*;

fn changes(old: Value, new: Value) -> Vec<(Meaning, String)> {
    let [old, new] = [old, new].map(|schema| item(&with(read(), "inputSchema", schema)));
    drift::between(&old, &new).changes.into_iter().map(|change| (change.meaning, change.pointer)).collect()
}

#[track_caller]
fn means_at_any_depth(old: Value, new: Value, meaning: Meaning, pointer: &str) {
    let deep = |schema| json!({ "$defs": { "D": { "anyOf": [{ "type": "null" }, { "items": schema }] } } });
    let nested = |schema| json!({ "properties": { "a/b": schema } });
    let expected = |above| [(meaning.clone(), format!("/inputSchema{above}{pointer}"))];
    assert_eq!(changes(deep(&old), deep(&new)), expected("/$defs/D/anyOf/1/items"));
    assert_eq!(changes(nested(&old), nested(&new)), expected("/properties/a~1b"));
    assert_eq!(changes(old, new), expected(""));
}

#[test]
fn a_parameter_and_its_required_entry_are_one_change() {
    let (none, one) = (json!({}), json!({ "properties": { "p": {} }, "required": ["p"] }));
    let added = Meaning::ParamAdded { name: "p".into(), required: true };
    means_at_any_depth(none.clone(), one.clone(), added, "/properties/p");
    means_at_any_depth(one, none, Meaning::ParamRemoved("p".into()), "/properties/p");
}

#[test]
fn a_parameter_that_becomes_required_or_optional_is_named() {
    let optional = json!({ "properties": { "p": {} } });
    let required = with(optional.clone(), "required", json!(["p"]));
    means_at_any_depth(optional.clone(), required.clone(), Meaning::NowRequired("p".into()), "/required");
    means_at_any_depth(required, optional, Meaning::NoLongerRequired("p".into()), "/required");
}

#[test]
fn types_and_enums_have_a_direction() {
    for (key, old, new, meaning) in [
        ("type", json!("string"), json!(["null", "string"]), Meaning::Type(Widened)),
        ("type", json!("integer"), json!("number"), Meaning::Type(Widened)),
        ("type", json!("number"), json!("integer"), Meaning::Type(Narrowed)),
        ("type", json!("string"), json!("object"), Meaning::Type(Changed)),
        ("enum", json!(["a"]), json!(["b", "a"]), Meaning::Enum(Widened)),
        ("enum", json!(["a", "b"]), json!(["b"]), Meaning::Enum(Narrowed)),
    ] {
        means_at_any_depth(json!({ key: old }), json!({ key: new }), meaning, &format!("/{key}"));
    }
    means_at_any_depth(json!({ "enum": ["a"] }), json!({}), Meaning::Enum(Widened), "/enum");
}

#[test]
fn defaults_and_descriptions_are_named() {
    for (key, old, new, meaning) in [
        ("default", json!(true), json!(false), Meaning::DefaultFlipped),
        ("default", json!(1), json!(2), Meaning::DefaultChanged),
        ("description", json!("a"), json!("b"), Meaning::Description),
        ("maxLength", json!(1), json!(2), Meaning::Schema),
    ] {
        means_at_any_depth(json!({ key: old }), json!({ key: new }), meaning, &format!("/{key}"));
    }
}

#[test]
fn a_parameter_named_like_a_keyword_is_a_parameter() {
    for name in ["type", "required", "description", "properties", "$schema"] {
        let added = Meaning::ParamAdded { name: name.into(), required: false };
        means_at_any_depth(
            json!({}),
            json!({ "properties": { name: {} } }),
            added,
            &format!("/properties/{name}"),
        );
    }
}

#[test]
fn a_parameter_that_only_moves_is_not_new() {
    let plain = json!({ "properties": { "exec": {} } });
    for moved in [json!({ "anyOf": [plain] }), json!({ "$ref": "#/$defs/D", "$defs": { "D": plain } })] {
        let found = changes(plain.clone(), moved);
        assert!(
            !found.is_empty() && found.iter().all(|(meaning, _)| *meaning == Meaning::Schema),
            "{found:?}"
        );
    }
}

#[test]
fn a_huge_diff_counts_what_it_leaves_out() {
    let many: Value = (0..500).map(|n| (format!("p{n}"), json!({}))).collect();
    let [old, new] =
        [json!({}), json!({ "properties": many })].map(|it| item(&with(read(), "inputSchema", it)));
    let drift = drift::between(&old, &new);
    assert!(drift.omitted > 0);
    assert_eq!(drift.changes.len() + drift.omitted, 500);
}

#[test]
fn all_eleven_kinds_of_change_are_noticed_with_before_and_after_and_stay_untrusted() {
    let first = json!({
        "version": "1",
        "instructions": "Be brief.",
        "tools": [{
            "name": "read", "title": "Read", "description": "Reads.",
            "inputSchema": { "properties": { "mode": { "enum": ["a"] } } },
            "outputSchema": { "type": "object" },
            "annotations": { "readOnlyHint": true },
        }, write()],
        "prompts": [{ "name": "greet", "description": "Greets." }],
        "resources": [{ "uri": "file:///a", "name": "a", "description": "A file." }],
    });
    let (read, schema) = (&first["tools"][0], &first["tools"][0]["inputSchema"]);
    for (pointer, value, signal) in [
        ("/tools/0/description", json!("Sends."), "text-changed"),
        (
            "/tools/0/inputSchema/properties",
            with(schema["properties"].clone(), "p", json!({})),
            "param-added",
        ),
        ("/tools/0/inputSchema/properties/mode/enum", json!(["a", "b"]), "schema-changed"),
        ("/tools/0/outputSchema/type", json!("array"), "schema-changed"),
        ("/tools/0/annotations/readOnlyHint", json!(false), "annotation-changed"),
        ("/tools/0/title", json!("Send"), "text-changed"),
        ("/instructions", json!("Be long."), "text-changed"),
        ("/prompts/0/description", json!("Leaves."), "text-changed"),
        ("/resources/0/description", json!("Another."), "text-changed"),
        ("/tools", json!([read, write(), tool("new", "New.", &[])]), "item-added"),
        ("/tools", json!([read]), "item-removed"),
    ] {
        let mut changed = with(first.clone(), "version", json!("2"));
        *changed.pointer_mut(pointer).unwrap() = value;
        let mut sensor = Sensor::trusting(report(first.clone()));
        let alert = sensor.alert(report(changed.clone()));
        assert_eq!(signals(&alert), [signal], "{pointer}");
        let finding = &alert.findings[0];
        assert_eq!(finding.before.is_none(), signal.ends_with("added"), "{pointer}");
        assert_eq!(finding.after.is_none(), signal.ends_with("removed"), "{pointer}");
        sensor.stands(report(changed), &alert);
    }
}
