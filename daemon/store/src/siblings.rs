//! The scopes in which one client reaches the same endpoint. They share a baseline and their decisions.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::{Connection, params};
use sentinel_core::{
    Fingerprint, Server,
    trust::{Baseline, Report},
};

use crate::{Action, AlertRecord, Event, Result, Verdict, alerts, baselines, columns::Print, servers};

/// The most recently seen first.
fn siblings(db: &Connection, server: &Server, endpoint: Option<Fingerprint>) -> Result<Vec<i64>> {
    let Some(client) = server.client().filter(|_| endpoint.is_some()) else { return Ok(Vec::new()) };
    let mut select = db.prepare_cached(
        "SELECT id FROM servers WHERE endpoint = ?1 AND instr(scope, ?2 || ':') = 1 AND scope != ?3 AND name = ?4
         ORDER BY last_seen DESC",
    )?;
    Ok(select
        .query_map(params![Print(endpoint), client, server.scope, server.name], |row| row.get(0))?
        .collect::<Result<_, _>>()?)
}

pub(crate) fn inherit(
    db: &Connection,
    row: i64,
    server: &Server,
    baseline: &mut Baseline,
    report: &Report,
    now: Timestamp,
) -> Result<()> {
    if baseline.has_definitions() {
        return Ok(());
    }
    let Some(sibling) = siblings(db, server, report.endpoint_fingerprint())?.first().copied() else {
        return Ok(());
    };
    let other = baselines::load(db, sibling)?;
    if other.has_definitions() {
        baseline.inherit(&other);
        for item in baselines::definitions(db, sibling, baseline.current_definitions())?.values() {
            baselines::keep_definition(db, row, item)?;
        }
        let detail = Some("the baseline of the same server in another scope".to_owned());
        Event { detail, ..Event::new(now, Action::Derived) }.append(db, row)?;
    }
    Ok(())
}

/// Returns the open alerts in other scopes that show the same changes as `named`. Scopes that have yet to see
/// an accepted change are made to trust it.
pub(crate) fn same_change(
    db: &Connection,
    named: &[AlertRecord],
    verdict: Verdict,
    caller: &str,
    now: Timestamp,
) -> Result<Vec<AlertRecord>> {
    let mut by_server = BTreeMap::<_, Vec<_>>::new();
    named
        .iter()
        .filter(|it| it.server.client().is_some())
        .for_each(|it| by_server.entry(&it.server.id).or_default().push(it));
    let mut found = Vec::new();
    for records in by_server.into_values() {
        let Some(server) = records.first().map(|record| &record.server) else { continue };
        let row = servers::row(db, &server.id)?;
        for sibling in siblings(db, server, baselines::load(db, row)?.endpoint())? {
            let before = baselines::load(db, sibling)?;
            let mut baseline = before.clone();
            for alert in records.iter().map(|record| &record.alert) {
                if let Some(key) = baseline.same_change(&alert.key, alert.baseline) {
                    found.push(alerts::get(db, alerts::id(db, sibling, &key)?)?);
                } else if verdict != Verdict::Dismiss
                    && baseline.accept_ahead(&alert.key, alert.baseline, now)
                {
                    let wanted = alert.key.observed.map(|fingerprint| (alert.key.item.clone(), fingerprint));
                    for item in baselines::definitions(db, row, wanted.into_iter().collect())?.values() {
                        baselines::keep_definition(db, sibling, item)?;
                    }
                    let event = Event::about(now, Action::Derived, &alert.key.item, alert.key.observed);
                    let detail = Some(format!("accepted in {}", server.scope));
                    Event { caller: Some(caller.to_owned()), detail, ..event }.append(db, sibling)?;
                }
            }
            baselines::save(db, sibling, &before, &baseline)?;
        }
    }
    Ok(found)
}
