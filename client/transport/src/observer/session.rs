//! Turns results into manifests, with what the session has said about its server.

use std::collections::BTreeMap;

use super::{
    Definitions, Event, Subject,
    pages::{Pages, Progress},
};
use crate::{
    List,
    skim::{Member, Object, Raw, last},
};

const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
const HANDSHAKE_KEYS: [&str; 3] = ["capabilities", "instructions", "serverInfo"];
/// Stands in when the client skipped the handshake: a list that it did not ask for may well exist.
const ANY_CAPABILITY: &[u8] =
    br#"{"tools":{},"prompts":{},"resources":{},"extensions":{"io.modelcontextprotocol/skills":{}}}"#;

#[derive(Debug, Default)]
pub(super) struct Session {
    pub protocol_version: Option<String>,
    /// The first that was given. Running code has one version, so claiming another later excuses no change.
    version: Option<Vec<u8>>,
    /// The self-description as last reported, without the version.
    description: Object,
    has_shaken_hands: bool,
    lists: BTreeMap<List, Pages>,
}

pub(super) fn holds_definitions(result: Raw<'_>) -> bool {
    let keys = || List::ALL.map(List::key).into_iter().chain(HANDSHAKE_KEYS);
    result.members().any(|member| keys().any(|key| member.resembles(key)))
}

pub(super) fn cursor_text(cursor: Raw<'_>) -> String {
    cursor.text().unwrap_or_else(|| String::from_utf8_lossy(cursor.0)).into_owned()
}

impl Session {
    pub fn handshake(&mut self, result: Raw<'_>, events: &mut Vec<Event>) {
        let shown: Vec<_> =
            result.members().filter(|it| HANDSHAKE_KEYS.iter().any(|key| it.resembles(key))).collect();
        // Some servers answer every method that they do not know with `{}`.
        if shown.is_empty() {
            return;
        }
        let mut manifest = Object::default();
        let info = last(shown.iter().copied(), "serverInfo").or_else(|| result.at(&["_meta", SERVER_INFO]));
        let rest = shown.iter().filter(|member| !member.is("serverInfo") && !member.value.is_null());
        rest.for_each(|member| manifest.keep(*member));
        if last(shown, "instructions").is_none() {
            // An absent key would mean "not observed", and instructions could then appear unnoticed.
            manifest.add("instructions", b"\"\"");
        }
        if let Some(version) = result.get("protocolVersion").and_then(Raw::text) {
            self.protocol_version = Some(version.chars().take(100).collect());
        }
        let mid_session = std::mem::replace(&mut self.has_shaken_hands, true);
        self.description = Object::default();
        self.describe(info, &mut manifest);
        events.push(self.definitions(Subject::Handshake, manifest, false, mid_session));
    }

    pub fn page(&mut self, list: List, cursor: Option<&str>, result: Raw<'_>, events: &mut Vec<Event>) {
        let Some((mut manifest, items)) = page_of(list, result) else { return };
        let pages = self.lists.entry(list).or_default();
        let mid_session = pages.is_relisting(cursor, items);
        let progress = pages.add(cursor, items, result.get("nextCursor").map(cursor_text));
        let partial = matches!(progress, Progress::Partial | Progress::TooLarge);
        match progress {
            Progress::Joined(all) => {
                manifest = Object::default();
                manifest.add(list.key(), &all);
            }
            Progress::TooLarge => {
                events.push(Event::Unread("the pages of a list are larger than the limit of 32 MiB"));
            }
            Progress::Partial | Progress::Single => {}
        }
        self.describe(result.at(&["_meta", SERVER_INFO]), &mut manifest);
        events.push(self.definitions(Subject::List(list), manifest, partial, mid_session));
    }

    /// A result that answers no request known here. The client may still have taken it: its request can be on
    /// the way, or it refused an earlier answer. So its definitions count, but never as a whole list.
    pub fn stray(&mut self, result: Raw<'_>, events: &mut Vec<Event>) {
        self.handshake(result, events);
        for list in List::ALL {
            let Some((manifest, items)) = page_of(list, result) else { continue };
            let mid_session = self.lists.entry(list).or_default().is_relisting(None, items);
            events.push(self.definitions(Subject::List(list), manifest, true, mid_session));
        }
    }

    /// Any modern result may describe the server.
    pub fn other(&mut self, result: Raw<'_>, events: &mut Vec<Event>) {
        let (mut manifest, mid_session) = (Object::default(), !self.description.is_empty());
        self.describe(result.at(&["_meta", SERVER_INFO]), &mut manifest);
        if !manifest.is_empty() {
            events.push(self.definitions(Subject::Server, manifest, false, mid_session));
        }
    }

    /// Adds the self-description if it is news.
    fn describe(&mut self, info: Option<Raw<'_>>, manifest: &mut Object) {
        let Some(info) = info else { return };
        if self.version.is_none() {
            self.version = info.get("version").map(|version| match version.0.first() {
                // Careless servers give a number, and lenient clients take it.
                Some(b'0'..=b'9') => [b"\"", version.0, b"\""].concat(),
                _ => version.0.to_vec(),
            });
        }
        let mut description = Object::default();
        info.members().filter(|member| !member.is("version")).for_each(|member| description.keep(member));
        if !description.is_empty() && description != self.description {
            manifest.add("serverInfo", &description.clone().finish());
            self.description = description;
        }
    }

    fn definitions(&self, subject: Subject, mut manifest: Object, partial: bool, mid_session: bool) -> Event {
        if let Some(version) = &self.version {
            manifest.add("version", version);
        }
        if !self.has_shaken_hands {
            manifest.add("capabilities", ANY_CAPABILITY);
        }
        let (manifest, protocol_version) = (manifest.finish(), self.protocol_version.clone());
        Event::Definitions(Definitions { subject, manifest, partial, mid_session, protocol_version })
    }
}

/// Every member of `result` that some client would take for the list, and its items if that is unambiguous.
fn page_of(list: List, result: Raw<'_>) -> Option<(Object, Option<Raw<'_>>)> {
    // Go writes an empty list as `null`.
    let found = result.members().filter(|member| member.resembles(list.key()));
    let found: Vec<_> =
        found.map(|it| if it.value.is_null() { Member { value: Raw(b"[]"), ..it } } else { it }).collect();
    let items = match found.as_slice() {
        [] => return None,
        [only] if only.is(list.key()) && only.value.is_array() => Some(only.value),
        _ => None,
    };
    let mut manifest = Object::default();
    found.into_iter().for_each(|member| manifest.keep(member));
    Some((manifest, items))
}
