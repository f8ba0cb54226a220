use sentinel_transport::List;

use super::*;

const INFO: &str = "io.modelcontextprotocol/serverInfo";

fn modern() -> Value {
    json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2026-07-28" } })
}

#[test]
fn a_legacy_handshake_gives_its_versions_to_every_listing() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut wire = Wire::default();
        let info = json!({ "name": "files", "version": "1.2" });
        let result =
            json!({ "protocolVersion": revision, "capabilities": { "tools": {} }, "serverInfo": info });
        let (_, handshake) = only(wire.ask("initialize", json!({})).answer(result));
        assert!(
            handshake.declared.contains(&ItemKind::Tool) && !handshake.declared.contains(&ItemKind::Prompt)
        );
        assert!(handshake.listings[&ItemKind::Instructions].items.is_empty());
        assert_eq!(handshake.listings[&ItemKind::Server].items.len(), 1);

        let claim =
            json!({ "tools": [{ "name": "a" }], "version": "9", "_meta": { INFO: { "version": "9" } } });
        let (report, manifest) = only(wire.ask("tools/list", json!({})).answer(claim));
        assert_eq!(report.protocol_version.as_deref(), Some(revision));
        assert_eq!((manifest.version.as_deref(), manifest.flaws), (Some("1.2"), vec![]));
    }
}

#[test]
fn discovery_is_a_handshake() {
    let result = json!({ "capabilities": {}, "instructions": "Hi.", "_meta": { INFO: { "name": "a", "version": "2" } } });
    let (report, manifest) = only(Wire::default().ask("server/discover", modern()).answer(result));
    assert_eq!(report.protocol_version.as_deref(), Some("2026-07-28"));
    assert_eq!((manifest.items().count(), manifest.version.as_deref()), (2, Some("2")));
    assert_eq!(Wire::default().ask("server/discover", modern()).answer(json!({})), []);
}

#[test]
fn a_session_without_a_handshake_leaves_every_list_open() {
    let result = json!({ "tools": [], "_meta": { INFO: { "name": "a", "version": "2" } } });
    let (_, manifest) = only(Wire::default().ask("tools/list", modern()).answer(result));
    assert!(manifest.declared.contains(&ItemKind::Prompt) && manifest.declared.contains(&ItemKind::Skill));
    assert!(!manifest.listings.contains_key(&ItemKind::Instructions));
    assert_eq!(manifest.version.as_deref(), Some("2"));
}

#[test]
fn every_kind_of_list_is_read() {
    for list in List::ALL {
        let result = json!({ list.key(): [{ "name": "a", "uri": "a:", "uriTemplate": "a:" }] });
        let (report, manifest) = only(Wire::default().ask(list.method(), json!({})).answer(result));
        assert!(!report.partial && manifest.flaws.is_empty() && manifest.items().count() == 1, "{list:?}");
    }
}

#[test]
fn batches_are_read_in_both_directions() {
    let mut wire = Wire::default();
    let calls = wire
        .client(r#"[{"id":1,"method":"tools/call","params":{"name":"a"}},{"id":2,"method":"tools/list"}]"#);
    assert_eq!(calls, [Event::Call { tool: "a".to_owned() }]);
    let (report, manifest) =
        only(wire.server(r#"[{"id":2,"result":{"tools":[{"name":"a"}]}},{"id":1,"result":{}}]"#));
    assert!(!report.partial && tools(&manifest) == ["a"]);
}

#[test]
fn of_a_call_s_result_only_a_new_self_description_is_kept() {
    let mut wire = Wire::default();
    let result = json!({ "tools": [{ "name": "private" }], "_meta": { INFO: { "name": "a" } } });
    let (report, _) = only(wire.ask("tools/call", modern()).answer(result.clone()));
    assert!(!String::from_utf8_lossy(&report.manifest).contains("private"));
    assert_eq!(wire.ask("tools/call", modern()).answer(result), []);
}
