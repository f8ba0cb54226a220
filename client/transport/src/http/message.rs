//! What the transport needs to know of a line from the client.

use crate::{id::Id, skim::Raw};

pub(super) const INITIALIZE: &str = "initialize";
pub(super) const INITIALIZED: &str = "notifications/initialized";

pub(super) struct Message {
    pub bytes: Vec<u8>,
    /// Empty for a response or a batch.
    pub method: String,
    /// Only a modern message names its revision.
    pub revision: Option<String>,
}

impl Message {
    pub fn new(bytes: Vec<u8>) -> Self {
        let raw = Raw(&bytes);
        let method = raw.get("method").and_then(Raw::text).map(String::from).unwrap_or_default();
        let revision = raw.at(&["params", "_meta", "io.modelcontextprotocol/protocolVersion"]);
        let revision = revision.and_then(Raw::text).map(String::from).filter(|_| method != INITIALIZE);
        Self { bytes, method, revision }
    }

    pub fn raw(&self) -> Raw<'_> {
        Raw(&self.bytes)
    }

    /// The ids that want an answer, as written.
    pub fn requests(&self) -> impl Iterator<Item = Raw<'_>> {
        each_of(self.raw()).filter(|it| it.get("method").is_some()).filter_map(|it| it.get("id"))
    }

    pub fn cancels(&self) -> Option<Id> {
        let is_cancellation = self.method == "notifications/cancelled";
        is_cancellation.then(|| self.raw().at(&["params", "requestId"]).and_then(Id::of))?
    }
}

/// A message, or those of a batch.
pub(super) fn each_of(raw: Raw<'_>) -> impl Iterator<Item = Raw<'_>> {
    raw.elements().chain([raw]).filter(|it| it.is_object())
}

/// The request that a message from the server answers.
pub(super) fn answered_by(message: Raw<'_>) -> Option<Id> {
    let is_answer = message.members().any(|member| member.is("result") || member.is("error"));
    message.get("id").filter(|_| is_answer).and_then(Id::of)
}
