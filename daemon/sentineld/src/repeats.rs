//! Answers a report that is byte for byte one already judged, without parsing it or touching the disk.
//! Nearly every report is such a repeat.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
};

use jiff::Timestamp;
use prost::Message;
use sentinel_core::{ItemKind, ServerId};
use sentinel_proto::v1::{ObserveRequest, ObserveResponse};
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

use crate::daemon::lock;

/// A session reports each of its listings apart.
const MAX_ANSWERS_PER_SERVER: usize = 16;
const MAX_ANSWER_BYTES: usize = 16 << 10;

pub type Sightings = BTreeMap<ServerId, BTreeMap<ItemKind, Timestamp>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Content([u8; 32]);

impl Content {
    /// Everything in the request but which report, session and time it is.
    pub fn of(request: &ObserveRequest) -> Self {
        let ObserveRequest { endpoint, protocol_version, partial, from_traffic, .. } = request.clone();
        let rest =
            ObserveRequest { endpoint, protocol_version, partial, from_traffic, ..ObserveRequest::default() };
        Self(
            Sha256::new_with_prefix(rest.encode_length_delimited_to_vec())
                .chain_update(&request.manifest)
                .finalize()
                .into(),
        )
    }
}

pub struct Answer {
    pub content: Content,
    /// An older report may have to be judged by older trust.
    pub observed_at: Timestamp,
    pub kinds: Vec<ItemKind>,
    pub response: ObserveResponse,
}

#[derive(Default)]
pub struct Repeats {
    answers: Mutex<HashMap<ServerId, Vec<Answer>>>,
    sightings: Mutex<Sightings>,
    unsaved: Notify,
}

impl Repeats {
    pub fn answer(
        &self,
        server: &ServerId,
        content: Content,
        observed_at: Timestamp,
    ) -> Option<ObserveResponse> {
        let answers = lock(&self.answers);
        let answer =
            answers.get(server)?.iter().find(|it| it.content == content && it.observed_at <= observed_at)?;
        let mut sightings = lock(&self.sightings);
        if sightings.is_empty() {
            self.unsaved.notify_one();
        }
        let seen = sightings.entry(server.clone()).or_default();
        for kind in &answer.kinds {
            seen.entry(*kind).and_modify(|last| *last = observed_at.max(*last)).or_insert(observed_at);
        }
        Some(answer.response.clone())
    }

    /// Call it, and [`Self::remember`], only while holding the writer: no answer may outlive the state that it
    /// was judged on.
    pub fn forget(&self, server: &ServerId) -> Vec<Answer> {
        lock(&self.answers).remove(server).unwrap_or_default()
    }

    pub fn forget_all(&self) {
        lock(&self.answers).clear();
    }

    pub fn remember(&self, server: &ServerId, mut answers: Vec<Answer>) {
        answers.retain(|answer| answer.response.encoded_len() <= MAX_ANSWER_BYTES);
        answers.drain(..answers.len().saturating_sub(MAX_ANSWERS_PER_SERVER));
        lock(&self.answers).insert(server.clone(), answers);
    }

    pub async fn unsaved(&self) {
        self.unsaved.notified().await;
    }

    pub fn take_sightings(&self) -> Sightings {
        std::mem::take(&mut lock(&self.sightings))
    }

    /// When the server was last seen, if that is not yet in the database.
    pub fn last_seen(&self, server: &ServerId) -> Option<Timestamp> {
        lock(&self.sightings).get(server)?.values().max().copied()
    }
}
