//! The observer against the messages of every revision, and against those on which clients disagree.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "a test fails by panicking"
)]

mod oauth;
mod odd_messages;
mod pages;
mod properties;
mod revisions;

use sentinel_core::{ItemKind, Manifest};
use sentinel_transport::{Definitions, Event, Lines, Observer};
use serde_json::{Value, json};

#[derive(Default)]
struct Wire {
    observer: Observer,
    lines: Lines,
}

impl Wire {
    fn client(&mut self, line: &str) -> Vec<Event> {
        let mut events = Vec::new();
        Lines::default()
            .push(format!("{line}\n").as_bytes(), |it| self.observer.client_sent(it, &mut events));
        events
    }

    fn server(&mut self, line: impl AsRef<[u8]>) -> Vec<Event> {
        let mut events = Vec::new();
        for bytes in [line.as_ref(), b"\n"] {
            self.lines.push(bytes, |it| self.observer.server_sent(it, &mut events));
        }
        events
    }

    fn ask(&mut self, method: &str, params: Value) -> &mut Self {
        self.client(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string());
        self
    }

    fn answer(&mut self, result: Value) -> Vec<Event> {
        self.server(json!({ "jsonrpc": "2.0", "id": 1, "result": result }).to_string())
    }
}

fn listing() -> Wire {
    let mut wire = Wire::default();
    wire.ask("tools/list", json!({}));
    wire
}

/// The only event, and its manifest as the daemon will read it.
#[track_caller]
fn only(events: Vec<Event>) -> (Definitions, Manifest) {
    let [Event::Definitions(definitions)] = events.as_slice() else { panic!("{events:?}") };
    (definitions.clone(), Manifest::from_traffic(&definitions.manifest))
}

fn tools(manifest: &Manifest) -> Vec<&str> {
    manifest.listings[&ItemKind::Tool].items.iter().map(|item| item.key.name.as_str()).collect()
}

fn is_not_inspected(events: &[Event]) -> bool {
    events.iter().any(|event| match event {
        Event::Definitions(definitions) => !Manifest::from_traffic(&definitions.manifest).flaws.is_empty(),
        Event::Unread(_) => true,
        Event::Call { .. } => false,
    })
}
