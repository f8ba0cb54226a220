//! Writes what the observer found to the spool. A library has no business starting a daemon, so it only warns.

use std::{collections::BTreeSet, error::Error, mem, sync::Once, time::SystemTime};

use sentinel_core::Server;
use sentinel_proto::v1::{Endpoint, ObserveRequest};
use sentinel_sdk::{Paths, Setup, launch, reports::Reports, spool::Spool};
use sentinel_transport::Event;

use crate::Watch;

/// Once for the process, however many connections it makes.
static DAEMON_DOWN: Once = Once::new();

pub struct Reporter {
    name: String,
    paths: Paths,
    spool: Spool,
    reports: Reports,
    endpoint: Option<Endpoint>,
    /// Why definitions were lost, until that is in the spool.
    losses: BTreeSet<&'static str>,
    has_news: bool,
    has_complained: bool,
}

impl Reporter {
    pub fn open(watch: &Watch) -> Result<Self, Box<dyn Error>> {
        let server = Server::new(&watch.name, &watch.scope)?;
        let paths = Setup::new(watch.config.as_deref())?.salvaged_paths()?;
        let redact = |url| -> Result<Endpoint, Box<dyn Error>> { Ok(paths.redactor()?.url(url)?.into()) };
        let endpoint = watch.url.as_deref().map(redact).transpose().unwrap_or_else(|error| {
            tracing::warn!("the endpoint of {} is not compared: {error}", watch.name);
            None
        });
        Ok(Self {
            spool: Spool::new(&paths, &server),
            reports: Reports::new(&server)?,
            name: server.name,
            paths,
            endpoint,
            losses: BTreeSet::new(),
            has_news: false,
            has_complained: false,
        })
    }

    pub fn take(&mut self, event: Event, time: SystemTime) {
        match event {
            Event::Definitions(definitions) => {
                let report = ObserveRequest {
                    manifest: definitions.manifest.into(),
                    endpoint: self.endpoint.clone(),
                    protocol_version: definitions.protocol_version,
                    partial: definitions.partial,
                    mid_session: definitions.mid_session,
                    ..self.reports.stamp(time)
                };
                match self.spool.report(report) {
                    Ok(()) => self.has_news = true,
                    Err(error) => {
                        self.losses.insert("the agent's hook could not write a listing to the spool");
                        if !mem::replace(&mut self.has_complained, true) {
                            tracing::warn!("{} runs unwatched: {error}", self.name);
                        }
                    }
                }
            }
            Event::Unread(cause) => self.losses.extend([cause]),
            Event::Call { .. } => {}
        }
    }

    /// Writes the losses, and knocks, which is enough for systemd to start the daemon.
    pub fn settle(&mut self) {
        let waiting = self.losses.len();
        self.losses.retain(|cause| self.spool.loss(cause).is_err());
        let has_news = mem::take(&mut self.has_news) || self.losses.len() < waiting;
        if has_news && !launch::knock(&self.paths) {
            let error = sentinel_sdk::Error::NotRunning(self.paths.socket.clone());
            DAEMON_DOWN.call_once(|| tracing::warn!("MCP definitions wait unchecked in the spool: {error}"));
        }
    }
}
