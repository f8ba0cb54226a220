//! The service that agents call.

use jiff::Timestamp;
use sentinel_core::{Manifest, Server, endpoint::Endpoint, text::excerpt, trust::Report};
use sentinel_proto::v1::{ObserveRequest, ObserveResponse, reports_server::Reports};
use tonic::{Request, Response, Status};

use super::{Service, invalid};
use crate::{
    daemon::{Daemon, Trouble},
    repeats::{Answer, Content},
    wire,
};

/// Above this, hashing would hold up other callers.
const LARGE_BYTES: usize = 1 << 20;

#[tonic::async_trait]
impl Reports for Service {
    async fn observe(&self, request: Request<ObserveRequest>) -> Result<Response<ObserveResponse>, Status> {
        let request = request.into_inner();
        let server = Server::new(&request.name, &request.scope).map_err(invalid)?;
        let observed_at =
            request.observed_at_unix_micros.map(Timestamp::from_microsecond).transpose().map_err(invalid)?;
        let content = (request.manifest.len() <= LARGE_BYTES).then(|| Content::of(&request));
        let now = Timestamp::now();
        let repeat =
            |content| self.0.repeats.answer(&server.id, content, observed_at.map_or(now, |at| at.min(now)));
        if let Some(response) = content.and_then(repeat) {
            return Ok(Response::new(response));
        }
        let response = self
            .0
            .blocking(move |daemon| observe(daemon, &server, read(request, observed_at)?, content))
            .await;
        response.map(Response::new)
    }
}

fn read(request: ObserveRequest, observed_at: Option<Timestamp>) -> Result<Report, Status> {
    let mut manifest = match request.from_traffic {
        true => Manifest::from_traffic(&request.manifest),
        false => Manifest::from_file(&request.manifest).and_then(Manifest::flawless).map_err(invalid)?,
    };
    if request.partial {
        manifest.mark_partial();
    }
    let given = request.protocol_version.map(|version| excerpt(&version, 100).into_owned());
    manifest.protocol_version = given.or(manifest.protocol_version);
    // Done here, so that the writer is not held for it.
    manifest.items().for_each(|item| _ = item.fingerprint());
    let endpoint = request.endpoint.map(Endpoint::from).filter(|endpoint| *endpoint != Endpoint::default());
    endpoint.as_ref().map(Endpoint::check_redacted).transpose().map_err(invalid)?;
    Ok(Report {
        id: request.report_id,
        session: request.session_id.map(|id| excerpt(&id, 256).into_owned()),
        observed_at,
        manifest,
        endpoint,
        reauthenticated: request.reauthenticated,
        mid_session: request.mid_session,
    })
}

fn observe(
    daemon: &Daemon,
    server: &Server,
    report: Report,
    content: Option<Content>,
) -> Result<ObserveResponse, Status> {
    daemon.write_here(|store| {
        let mut answers = daemon.repeats.forget(&server.id);
        if daemon.repeats.last_seen(&server.id).is_some() {
            daemon.save_sightings_now(store);
        }
        let (live, now) = (daemon.live(), Timestamp::now());
        let outcome = store.observe(server, &report, live.rules(), now)?;
        daemon.set_trouble(Trouble::Storage, None);
        tracing::debug!(server_id = %server.id, alerts = outcome.alerts.len(), "observed");
        if outcome.raised > 0 {
            daemon.alerts.send_replace(());
        }
        let response = ObserveResponse {
            server_id: server.id.to_string(),
            items: report.manifest.items().count() as u32,
            pinned: outcome.pinned as u32,
            announced: outcome.announced.into_iter().map(Into::into).collect(),
            alerts: wire::alerts(outcome.alerts),
            standing: wire::alerts(outcome.standing),
        };
        if let Some(content) = content.filter(|_| outcome.repeatable) {
            let (observed_at, kinds) = (report.time(now), report.kinds().collect());
            answers.push(Answer { content, observed_at, kinds, response: response.clone() });
            daemon.repeats.remember(&server.id, answers);
        }
        Ok(response)
    })
}
