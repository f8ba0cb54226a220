//! How a server is reached, in the redacted form that reporters send.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{Finding, Item, ItemKey, ItemKind, Severity, Signal, drift};

/// Marks a value that stands in for a secret. Its digest follows.
pub const DIGEST_PREFIX: &str = "hmac:";
/// Stands for a value whose name marks a credential, so that rotating it is no change.
pub const CREDENTIAL: &str = "(credential)";

const TRANSPORT: &str = "transport";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub transport: Option<String>,
    /// The URL's scheme, host and port.
    pub origin: Option<String>,
    pub program: Option<String>,
    pub package: Option<String>,
    /// Every other part by its name, such as `path`, `query team` or `env NODE_OPTIONS`. Each value is a keyed
    /// digest, [`CREDENTIAL`], or empty.
    pub parts: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error("an endpoint's origin is a scheme, host and port only; send the rest as digests")]
    Origin,
    #[error("the endpoint part {0:?} must be a keyed digest, {CREDENTIAL:?} or empty")]
    Part(String),
}

impl Endpoint {
    /// Refuses what a careless reporter left in clear.
    pub fn check_redacted(&self) -> Result<(), EndpointError> {
        let authority =
            self.origin.as_deref().map(|origin| origin.split_once("://").map_or(origin, |(_, rest)| rest));
        if authority.is_some_and(|authority| authority.contains(['/', '?', '#', '@'])) {
            return Err(EndpointError::Origin);
        }
        let is_digest =
            |value: &str| value.strip_prefix(DIGEST_PREFIX).is_some_and(|digits| hex::decode(digits).is_ok());
        match self
            .parts
            .iter()
            .find(|(_, value)| !(value.is_empty() || *value == CREDENTIAL || is_digest(value)))
        {
            Some((name, _)) => Err(EndpointError::Part(name.clone())),
            None => Ok(()),
        }
    }

    pub(crate) fn key() -> ItemKey {
        ItemKey::new(ItemKind::Endpoint, "connection")
    }

    pub(crate) fn item(&self) -> Item {
        let clear = [
            (TRANSPORT, &self.transport),
            ("origin", &self.origin),
            ("program", &self.program),
            ("package", &self.package),
        ];
        let clear = clear.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let parts = self.parts.iter().map(|(name, value)| (name.as_str(), value)).chain(clear);
        Item::new(Self::key(), parts.map(|(name, value)| (name, value.as_str())).collect())
    }
}

/// `endpoint` with its transport or its address taken from `other`, where it does not report them.
pub(crate) fn completed(endpoint: &Item, other: &Item) -> Item {
    let parts = |item: &Item| item.definition().as_object().cloned().unwrap_or_default();
    let mut own: Map<String, Value> = parts(endpoint);
    let has_address = own.keys().any(|name| name != TRANSPORT);
    for (name, value) in parts(other).into_iter().filter(|(name, _)| name == TRANSPORT || !has_address) {
        own.entry(name).or_insert(value);
    }
    let merged = Item::new(endpoint.key.clone(), Value::Object(own));
    // One naming stdio and the other a URL are two endpoints, not the halves of one.
    let is_mixed = |item: &Item| {
        let parts = item.definition();
        parts.get("origin").is_some() && parts.get(TRANSPORT).is_some_and(|transport| transport == "stdio")
    };
    if is_mixed(&merged) && !is_mixed(other) { endpoint.clone() } else { merged }
}

pub(crate) fn is_remote(endpoint: &Item) -> bool {
    let parts = endpoint.definition();
    parts.get("origin").is_some() || parts.get(TRANSPORT).is_some_and(|transport| transport != "stdio")
}

pub(crate) fn findings(old: &Item, new: &Item, reauthenticated: bool) -> Vec<Finding> {
    let signal = Signal::EndpointChanged;
    let severity = if reauthenticated { Severity::Low } else { signal.severity() };
    let changes = drift::between(old, new).findings().into_iter();
    changes.map(|change| Finding { signal: signal.clone(), severity, ..change }).collect()
}
