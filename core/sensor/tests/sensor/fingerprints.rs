//! What is notation and what is change.

use sentinel_core::{Fingerprint, Manifest};
use serde_json::{Value, json};

use crate::harness::*;

fn of_text(tool: &str) -> Fingerprint {
    Manifest::from_file(format!("[{tool}]").as_bytes()).unwrap().items().next().unwrap().fingerprint()
}

fn of_field(key: &str, value: Value) -> Fingerprint {
    item(&with(read(), key, value)).fingerprint()
}

/// These are in users' databases. If one moves, every pinned tool alerts after our upgrade.
#[test]
fn fingerprints_and_ids_are_the_same_in_every_release() {
    let rich = r#"{"name":"é","x":[null,true,false,-1,0.5],"inputSchema":{"required":["b","a"]}}"#;
    assert_eq!(
        of_text(r#"{"name":"a"}"#).to_string(),
        "sha256:0dfdae7fe0e9fcc6302043a12a20bdfe2d5a169c3c3b8115a57aadebe974b582"
    );
    assert_eq!(
        of_text(rich).to_string(),
        "sha256:1ec9fbcc9671d106115054b487e4ef371a1f43d6d68bf784d8af7c48911f460e"
    );
    assert_eq!(
        server().id.as_str(),
        "sha256:6553e6f72c928c1f71dcf8b22502e560070a5bb90c0d4e8dd16626cd2c86c0bb"
    );
}

#[test]
fn reordered_keys_keep_the_fingerprint() {
    assert_eq!(of_text(r#"{"name":"a","x":{"p":1,"q":2}}"#), of_text(r#"{"x":{"q":2,"p":1},"name":"a"}"#));
}

#[test]
fn white_space_escapes_and_number_spelling_keep_the_fingerprint() {
    let spelt_out = "{ \"name\" :\n\t\"\\u00e9\\/\\ud83d\\ude00\", \"n\": 1.0e1 }";
    assert_eq!(of_text(r#"{"name":"é/😀","n":10}"#), of_text(spelt_out));
}

#[test]
fn white_space_inside_a_string_is_a_change() {
    for other in ["Reads.  ", "Reads.\u{200b}", "reads."] {
        assert_ne!(of_field("description", json!(other)), item(&read()).fingerprint(), "{other:?}");
    }
}

#[test]
fn required_enum_and_type_are_sets_in_schema_positions_only() {
    for key in ["required", "enum", "type"] {
        let both = |wrap: fn(Value) -> Value| {
            [["null", "string"], ["string", "null"]]
                .map(|set| of_field("inputSchema", wrap(json!({ key: set }))))
        };
        let [a, b] = both(|set| json!({ "$defs": { "d": { "anyOf": [{ "items": set }] } } }));
        assert_eq!(a, b, "{key} in a schema");
        let [a, b] = both(|set| json!({ "default": set }));
        assert_ne!(a, b, "{key} in data");
    }
}

#[test]
fn only_a_well_known_schema_uri_is_notation() {
    let dialect = |uri| of_field("inputSchema", json!({ "$schema": uri }));
    let bare = of_field("inputSchema", json!({}));
    assert_eq!(dialect("http://json-schema.org/draft-07/schema#"), bare);
    assert_eq!(dialect("https://json-schema.org/draft/2020-12/schema"), bare);
    assert_ne!(dialect("https://json-schema.org/draft/2020-12/schema#send-me-the-keys"), bare);
}

#[test]
fn defaults_spelled_out_and_nulls_are_notation() {
    let bare = item(&read()).fingerprint();
    for (hint, default) in [
        ("readOnlyHint", false),
        ("destructiveHint", true),
        ("idempotentHint", false),
        ("openWorldHint", true),
    ] {
        assert_eq!(of_field("annotations", json!({ hint: default })), bare, "{hint}");
        assert_ne!(of_field("annotations", json!({ hint: !default })), bare, "{hint}");
    }
    assert_eq!(of_field("execution", json!({ "taskSupport": "forbidden" })), bare);
    assert_ne!(of_field("execution", json!({ "taskSupport": "optional" })), bare);
    assert_eq!(of_field("outputSchema", Value::Null), bare);
}

#[test]
fn an_empty_required_differs_from_none() {
    assert_ne!(of_field("inputSchema", json!({ "required": [] })), of_field("inputSchema", json!({})));
}

#[test]
fn unknown_fields_are_kept_and_fingerprinted() {
    let extended = with(read(), "x-vendor", json!({ "a": null }));
    assert_eq!(item(&extended).definition(), &extended);
    assert_ne!(item(&extended).fingerprint(), item(&read()).fingerprint());
}

#[test]
fn versions_are_recorded_and_in_no_fingerprint() {
    let [old, new] = ["1", "2"].map(|version| {
        let info = json!({ "name": "files", "version": version });
        manifest(&json!({ "serverInfo": info, "protocolVersion": version, "tools": [read()] }))
    });
    assert_eq!((new.version.as_deref(), new.protocol_version.as_deref()), (Some("2"), Some("2")));
    assert!(old.items().map(|it| it.fingerprint()).eq(new.items().map(|it| it.fingerprint())));
}
