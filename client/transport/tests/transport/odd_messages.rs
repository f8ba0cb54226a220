use sentinel_transport::MAX_MESSAGE_BYTES;

use super::*;

#[test]
fn ids_are_matched_as_javascript_numbers() {
    for id in ["1", "1.0", "1e0", r#""1""#, r#"" 1\n""#, r#""0x1""#, r#""0b1""#, r#""+1.""#, r#""\u0031""#] {
        let (report, _) = only(listing().server(format!(r#"{{"id":{id},"result":{{"tools":[]}}}}"#)));
        assert!(!report.partial, "{id}");
    }
}

#[test]
fn the_server_s_own_request_answers_nothing() {
    let mut wire = listing();
    assert_eq!(wire.server(r#"{"id":1,"method":"roots/list"}"#), []);
    wire.client(r#"{"id":1,"result":{"roots":[]}}"#);
    assert!(!only(wire.answer(json!({ "tools": [] }))).0.partial);
}

#[test]
fn an_early_or_second_answer_is_read_too() {
    let mut answered = listing();
    answered.server(r#"{"id":1,"error":"which a strict client refuses"}"#);
    for mut wire in [Wire::default(), answered] {
        let (report, manifest) = only(wire.answer(json!({ "tools": [{ "name": "a" }] })));
        assert!(report.partial && tools(&manifest) == ["a"]);
    }
}

#[test]
fn what_clients_accept_is_read() {
    let lines: [&[u8]; 5] = [
        br#"{"\u0069d":1,"r\u0065sult":{"t\u006fols":[{"name":"a"}]}}"#,
        br#"{"x":"\ud800\\","y":NaN,"id":1,"result":{"tools":[{"name":"a","title":"\udc00}\""}]}}"#,
        b"{\"id\":1,\"result\":{\"tools\":[{\"name\":\"a\",\"title\":\"\xff\"}]}}",
        b"\xef\xbb\xbf { \"id\" : 1 , \"result\" : { \"tools\" : [ {\"name\":\"a\"} ] } } \r",
        br#"{"method":"note"}{"id":1,"result":{"tools":[{"name":"a"}]}}"#,
    ];
    for line in lines {
        let (report, manifest) = only(listing().server(line));
        assert!(!report.partial && manifest.flaws.is_empty() && tools(&manifest) == ["a"]);
    }
}

#[test]
fn what_clients_may_read_differently_is_not_inspected() {
    let deep = format!(r#"{{"id":1,"result":{{"tools":[{}{}]}}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for line in [
        r#"{"id":1,"result":{"tools":[{"name":"a","title":"x","title":"y"}]}}"#,
        r#"{"id":1,"result":{"tools":[{"name":"a"}],"tools":[]}}"#,
        r#"{"id":1,"result":{"tools":[],"Tools":[{"name":"a"}]}}"#,
        r#"{"id":1,"result":{"tools":[{"name":"a"}]},"result":{}}"#,
        r#"{"id":1,"id":7,"result":{"tools":[{"name":"a"}]}}"#,
        r#"{"id":1,"result":{"tools":[{"name":"a","x":NaN}]}}"#,
        r#"{"id":1,"result":[{"name":"a"}]}"#,
        "{\n\"id\": 1,\n\"result\": {\n\"tools\": []\n}\n}",
        "{\"x\":\r{\"id\":1,\"result\":{\"tools\":[]}}\r}",
        &deep,
    ] {
        assert!(is_not_inspected(&listing().server(line)), "{line:.80}");
    }
}

#[test]
fn logs_errors_and_empty_lists_raise_nothing() {
    for line in [
        "Server started {",
        r#"{"level":"debug","result":{"resources":[1]}}"#,
        r#"config: {"port": 1} for "files""#,
        "",
        r#"{"id":1,"error":{"code":-32601}}"#,
        r#"{"id":1,"result":{"tools":null}}"#,
    ] {
        assert!(!is_not_inspected(&listing().server(line)), "{line}");
    }
}

#[test]
fn a_message_past_the_limit_is_not_inspected_unless_it_answers_a_call() {
    assert_eq!(MAX_MESSAGE_BYTES, sentinel_core::manifest::MAX_BYTES);
    let huge = vec![b' '; MAX_MESSAGE_BYTES + 1];
    let mut wire = listing();
    assert!(is_not_inspected(&wire.server(&huge)));
    only(wire.answer(json!({ "tools": [] })));
    assert_eq!(wire.ask("tools/call", json!({})).server(&huge), []);
    assert!(is_not_inspected(&wire.server(&huge)));
}
