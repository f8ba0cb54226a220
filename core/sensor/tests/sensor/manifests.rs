//! The shapes that are read, bad input, and the limits.

use sentinel_core::{ItemKind, Manifest, manifest::ManifestError};
use serde_json::{Value, json};

use crate::harness::*;

fn parse(bytes: impl AsRef<[u8]>) -> Result<Manifest, ManifestError> {
    Manifest::from_file(bytes.as_ref()).and_then(Manifest::flawless)
}

/// Bad input is an error in a file, and an alert in traffic.
#[track_caller]
fn refused(bytes: impl AsRef<[u8]>, expected: &str) {
    let error = parse(&bytes).map(drop).unwrap_err().to_string();
    assert!(error.contains(expected), "{error:?} lacks {expected:?}");
    let alerts = Sensor::default().see(Manifest::from_traffic(bytes.as_ref()).into()).alerts;
    assert!(alerts.iter().any(|alert| signals(alert) == ["not-inspected"]), "{alerts:?}");
}

#[test]
fn every_shape_gives_the_same_tools() {
    let response = |result| json!({ "jsonrpc": "2.0", "id": 1, "result": result });
    let (object, array) = (json!({ "tools": [read()] }), json!([read()]));
    for shape in [response(&object), response(&array), object.clone(), array.clone()] {
        let manifest = parse(shape.to_string()).unwrap();
        assert_eq!(
            manifest.items().map(|it| it.definition().clone()).collect::<Vec<_>>(),
            [read()],
            "{shape}"
        );
    }
}

#[test]
fn every_kind_of_item_is_read() {
    let manifest = manifest(&json!({
        "serverInfo": { "name": "files" }, "instructions": "Hello.", "tools": [read()], "prompts": [{ "name": "p" }],
        "resources": [{ "uri": "a:r" }], "resourceTemplates": [{ "uriTemplate": "a:{t}" }], "skills": [{ "uri": "a:s" }],
    }));
    let kinds: Vec<_> = manifest.items().map(|item| item.key.kind.as_str()).collect();
    assert_eq!(kinds, ["tool", "prompt", "resource_template", "resource", "skill", "instructions", "server"]);
}

#[test]
fn any_cursor_marks_a_listing_unfinished() {
    for (cursor, complete) in [(json!("next"), false), (json!(""), false), (Value::Null, true)] {
        let manifest = manifest(&json!({ "tools": [], "nextCursor": cursor }));
        assert_eq!(manifest.listings[&ItemKind::Tool].complete, complete, "{cursor}");
    }
}

#[test]
fn malformed_json_names_line_and_column() {
    refused("{\n  \"tools\": [,]\n}", "line 2 column 13");
    refused("[] []", "line 1 column 4");
    refused("", "malformed JSON");
}

#[test]
fn duplicate_keys_and_names_are_never_clean() {
    refused("[{\"name\":\"a\",\n\"n\\u0061me\":\"b\"}]", "duplicate key \"name\" at line 2");
    refused(json!([read(), read()]).to_string(), "/1: duplicate tool name \"read\"");
}

#[test]
fn missing_names_and_wrong_types_are_located() {
    for (document, expected) in [
        (json!({ "tools": [{}] }), "/tools/0: this tool has no `name`"),
        (json!([{ "name": 7 }]), "/0/name: must be a string"),
        (json!(["read"]), "/0: a tool must be an object"),
        (json!({ "tools": {} }), "/tools: must be an array"),
        (
            json!({ "result": { "tools": [{ "name": "a", "description": [] }] } }),
            "/result/tools/0/description",
        ),
        (json!([{ "name": "a", "inputSchema": "{}" }]), "/0/inputSchema: must be an object"),
        (json!([{ "name": "a", "annotations": { "readOnlyHint": "true" } }]), "must be a boolean"),
        (json!({ "tools": [], "instructions": [] }), "/instructions: must be a string"),
    ] {
        refused(document.to_string(), expected);
    }
}

#[test]
fn a_document_whose_definitions_would_go_unread_is_never_clean() {
    refused("{}", "no definitions");
    refused("7", "no definitions");
    refused(r#"{"jsonrpc":"2.0","id":1,"error":{"code":1}}"#, "error response");
    refused(r#"{"tools":[],"Prompts":[]}"#, "\"prompts\"");
    refused(r#"{"tools":[],"result":{"tools":[]}}"#, "beside `result`");
}

#[test]
fn files_with_a_byte_order_mark_are_read() {
    let text = "\u{feff}[{\"name\":\"é\"}]";
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for bytes in [text.as_bytes().to_vec(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(parse(bytes).unwrap().items().next().unwrap().key.name, "é");
    }
}

#[test]
fn another_encoding_names_its_line() {
    assert!(matches!(parse(b"[\n{\"name\":\"\xe9\"}]"), Err(ManifestError::Encoding(2))));
}

#[test]
fn a_lone_surrogate_does_not_hide_a_definition() {
    let manifest = parse(r#"[{"name":"a\ud800\\ud800"}]"#).unwrap();
    assert_eq!(manifest.items().next().unwrap().key.name, "a\u{fffd}\\ud800");
}

#[test]
fn an_error_carries_no_control_characters() {
    let hostile = tool("\u{1b}[2J\u{202e}", "", &[]);
    let error = parse(json!([hostile, hostile]).to_string()).unwrap_err().to_string();
    assert!(error.chars().all(|c| c.is_ascii() && !c.is_control()), "{error:?}");
}

#[test]
fn long_names_that_differ_only_at_the_end_stay_apart() {
    let named = |end| json!({ "name": format!("{}{end}", "n".repeat(5000)) });
    assert_eq!(parse(json!([named(1), named(2)]).to_string()).unwrap().items().count(), 2);
}

#[track_caller]
fn limit(at: usize, message: &str, document: impl Fn(usize) -> String) {
    assert_eq!(parse(document(at)).map(drop).map_err(|error| error.to_string()), Ok(()));
    refused(document(at + 1), message);
}

#[test]
fn the_size_limit_is_32_mib() {
    limit(32 << 20, "32 MiB", |bytes| format!("[]{}", " ".repeat(bytes - 2)));
}

#[test]
fn the_item_limit_is_10_000_over_all_kinds() {
    limit(10_000, "10,000 items", |items| {
        let tools: Vec<_> = (1..items).map(|n| json!({ "name": n.to_string() })).collect();
        json!({ "tools": tools, "prompts": [{ "name": "p" }] }).to_string()
    });
}

#[test]
fn the_value_limit_is_a_million() {
    limit(1_000_000, "1,000,000", |values| format!(r#"[{{"name":"a","x":[{}0]}}]"#, "0,".repeat(values - 5)));
}

#[test]
fn the_depth_limit_is_100() {
    limit(100, "depth limit", |depth| {
        format!(r#"[{{"name":"a","x":{}{}}}]"#, "[".repeat(depth - 2), "]".repeat(depth - 2))
    });
}
