use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

const TOKENS: [&str; 20] = [
    "{",
    "}",
    "[",
    "]",
    ":",
    ",",
    "\"",
    "\\",
    "\r",
    "\n",
    "1",
    "null",
    "é",
    "\"id\":1,",
    "\"result\":{",
    "\"tools\":[",
    "\"method\":",
    "\"nextCursor\":",
    "\"serverInfo\":{",
    "\"_meta\":",
];

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_input_panics(tokens in prop::collection::vec(prop::sample::select(&TOKENS[..]), 0..30)) {
        let mut wire = listing();
        wire.server(tokens.concat());
        wire.client(&tokens.concat());
    }

    #[test]
    fn definitions_survive_any_cut_of_the_stream(text in r#"[\\"{}\[\],:é𝄞 a]{0,20}"#, cut in 1..40_usize) {
        let tool = json!({ "name": "a", "description": text, "maximum": u64::MAX });
        let line = format!("{}\n", json!({ "note": text, "result": { "tools": [tool] }, "id": 1 }));
        let (Wire { mut observer, mut lines }, mut events) = (listing(), Vec::new());
        for read in line.as_bytes().chunks(cut) {
            lines.push(read, |line| observer.server_sent(line, &mut events));
        }
        let (_, manifest) = only(events);
        prop_assert_eq!(manifest.items().next().unwrap().definition(), &tool);
    }
}
