//! Judges a report and stores all that follows from it, in one transaction.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::Connection;
use sentinel_core::{
    Catalog, ItemKey, ItemKind, Server, ServerId,
    trust::{self, Baseline, Context, Decision, Ground, Judgement, Report, Tuning},
};

use crate::{
    Action, AlertRecord, Channel, Event, Result, Store, alerts, announcements, baselines, outbox, servers,
};

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub catalog: &'a Catalog,
    pub tuning: &'a Tuning,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// Raised by this report. Suppressed alerts are in neither list.
    pub alerts: Vec<AlertRecord>,
    /// Raised earlier and borne out again.
    pub standing: Vec<AlertRecord>,
    /// How many alerts were raised, suppressed ones included.
    pub raised: usize,
    /// How many items were trusted at first sight.
    pub pinned: usize,
    pub announced: Vec<ItemKey>,
    /// The same manifest would have this outcome again, until something else about the server changes.
    pub repeatable: bool,
}

impl Store {
    pub fn observe(
        &mut self,
        server: &Server,
        report: &Report,
        rules: Rules<'_>,
        now: Timestamp,
    ) -> Result<Outcome> {
        let channels = self.channels.clone();
        self.write(|db| {
            let observed_at = report.time(now);
            let row = servers::register(db, server, observed_at)?;
            let mut before = baselines::load(db, row)?;
            let mut baseline = before.clone();
            let judgement = judge(db, row, &server.id, &mut baseline, report, rules, now)?;

            let mut outcome = Outcome { raised: judgement.alerts.len(), ..Outcome::default() };
            // Two versions in turn, or a flapping server's endless ones, would add a row for each observation.
            let version = report.manifest.version.as_deref().filter(|version| {
                !before.ledger.knows_version(version) && baseline.ledger.flapping_variants() == 0
            });
            if let Some(version) = version {
                Event { detail: Some(version.to_owned()), ..Event::new(now, Action::Version) }
                    .append(db, row)?;
            }
            for item in &judgement.definitions {
                baselines::keep_definition(db, row, item)?;
            }
            for decision in judgement.decisions {
                record_decision(db, row, decision, now, &mut outcome)?;
            }
            let change_id = alerts::newest(db)? + 1;
            for (alert, id) in judgement.alerts.into_iter().zip(change_id..) {
                let record = AlertRecord {
                    id,
                    server: server.clone(),
                    alert,
                    time: now,
                    observed_at,
                    change_id,
                    version: report.manifest.version.clone(),
                    catalog_version: rules.catalog.version().to_owned(),
                    settled: None,
                    folded_under: None,
                };
                record_alert(db, row, &record, &channels)?;
                outcome.alerts.extend((!record.alert.suppressed).then_some(record));
            }
            for key in &judgement.standing {
                let record = alerts::get(db, alerts::id(db, row, key)?)?;
                outcome.standing.extend((!record.alert.suppressed).then_some(record));
            }
            baselines::save(db, row, &before, &baseline)?;
            servers::saw(db, row, observed_at, report.manifest.protocol_version.as_deref())?;
            before.ledger.saw(report.kinds(), observed_at, now);
            outcome.repeatable = judgement.repeatable && before == baseline;
            Ok(outcome)
        })
    }

    /// Notes when servers were seen by reports that were [repeatable](Outcome::repeatable) and not judged again.
    pub fn saw<'a>(
        &mut self,
        sightings: impl IntoIterator<Item = (&'a ServerId, &'a BTreeMap<ItemKind, Timestamp>)>,
        now: Timestamp,
    ) -> Result<()> {
        self.write(|db| {
            for (server, kinds) in sightings {
                let row = servers::row(db, server)?;
                let mut ledger = baselines::load_ledger(db, row)?;
                for (kind, seen) in kinds {
                    ledger.saw([*kind], *seen, now);
                    servers::saw(db, row, *seen, None)?;
                }
                baselines::save_ledger(db, row, &ledger)?;
            }
            Ok(())
        })
    }
}

/// Fetches what core needs in order to judge.
fn judge(
    db: &Connection,
    row: i64,
    server: &ServerId,
    baseline: &mut Baseline,
    report: &Report,
    Rules { catalog, tuning }: Rules<'_>,
    now: Timestamp,
) -> Result<Judgement> {
    let mut definitions = BTreeMap::new();
    for (key, fingerprint) in baseline.wanted(report, now) {
        if let Some(item) = baselines::definition(db, row, &key, fingerprint)? {
            definitions.insert((key, fingerprint), item);
        }
    }
    let announcements = &announcements::unexpired_at(db, row, report.time(now), now)?;
    Ok(trust::judge(
        baseline,
        report,
        &Context { server, catalog, tuning, announcements, definitions: &definitions, now },
    ))
}

fn record_decision(
    db: &Connection,
    server: i64,
    decision: Decision,
    now: Timestamp,
    outcome: &mut Outcome,
) -> Result<()> {
    let Decision { item, state, ground } = decision;
    let Ground::Announced { announcements: used, findings, closes } = ground else {
        outcome.pinned += usize::from(item.kind.is_definition());
        return Event::about(now, Action::Pinned, &item, state).append(db, server);
    };
    let evidence: Vec<_> = findings.iter().take(10).map(|finding| finding.evidence.as_str()).collect();
    let ids: Vec<_> = used.iter().map(i64::to_string).collect();
    let detail = Some(format!("{} (announcement {})", evidence.join(", "), ids.join(", ")));
    let event = Event { detail, ..Event::about(now, Action::Announced, &item, state) };
    for key in &closes {
        let id = alerts::id(db, server, key)?;
        alerts::close(db, id)?;
        Event { alert: Some(id), ..event.clone() }.append(db, server)?;
    }
    if closes.is_empty() {
        event.append(db, server)?;
    }
    for id in used {
        announcements::mark(db, id, "used", Some(&item))?;
    }
    outcome.announced.push(item);
    Ok(())
}

fn record_alert(db: &Connection, server: i64, record: &AlertRecord, channels: &[Channel]) -> Result<()> {
    let alert = &record.alert;
    alerts::insert(db, server, record)?;
    let signals: Vec<_> = alert.signals().iter().map(ToString::to_string).collect();
    let event = Event::about(record.time, Action::Alerted, &alert.key.item, alert.key.observed);
    Event {
        alert: Some(record.id),
        detail: Some(format!("{} {}", alert.severity, signals.join(", "))),
        ..event
    }
    .append(db, server)?;
    if alert.suppressed { Ok(()) } else { outbox::enqueue(db, channels, record.id) }
}
