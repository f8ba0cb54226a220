//! Each alert as one log entry with structured fields.

use std::sync::Arc;

use sentinel_core::{
    Severity,
    text::{excerpt, visible},
};
use sentinel_store::{AlertRecord, Channel};
use tracing::Level;

use super::Sink;
use crate::{daemon::Daemon, logging::ALERTS, wire};

pub struct Journal;

impl Sink for Journal {
    const CHANNEL: Channel = Channel("journal");

    async fn deliver(
        &mut self,
        daemon: &Arc<Daemon>,
        page: Vec<AlertRecord>,
        delivered: &mut Vec<i64>,
    ) -> Result<(), String> {
        let logged = daemon.blocking(|_| Ok(page.into_iter().map(log).collect::<Vec<_>>())).await;
        delivered.extend(logged.map_err(|status| status.message().to_owned())?);
        Ok(())
    }
}

fn log(record: AlertRecord) -> i64 {
    let (id, severity) = (record.id, record.alert.severity);
    let alert = wire::alert(record);
    let evidence = alert.findings.first().map(|finding| excerpt(&finding.evidence, 300)).unwrap_or_default();
    // tracing wants the level as a constant.
    macro_rules! entry {
        ($level:expr) => {
            tracing::event!(
                target: ALERTS,
                $level,
                alert_id = id,
                severity = %alert.severity,
                kind = %alert.kind,
                server_id = %alert.server_id,
                server = %visible(&alert.server),
                item_type = %alert.item_type,
                item = %visible(&alert.item),
                signals = %visible(&alert.signals.join(",")),
                change_id = %alert.change_id,
                urgent = alert.urgent,
                evidence = %visible(&evidence),
                "{} server={}; see `sentinelctl show {id}`",
                alert.headline(),
                visible(&alert.server),
            )
        };
    }
    match severity {
        Severity::Critical | Severity::High => entry!(Level::ERROR),
        Severity::Medium => entry!(Level::WARN),
        Severity::Low | Severity::Info => entry!(Level::INFO),
    }
    id
}
