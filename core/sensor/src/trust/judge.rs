//! Judges one report against a baseline.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    Alert, AlertKey, AlertKind, Baseline, Pin, Report, State, Tuning,
    baseline::keys,
    evidence::{Evidence, declared_hints, is_disqualifying},
    notices,
    pin::{Trust, Variant},
};
use crate::{
    Catalog, Finding, Fingerprint, Item, ItemKey, ItemKind, ServerId, Signal,
    announcement::{Announcement, Cover, Event},
    endpoint::{self, Endpoint},
    manifest::MAX_ITEMS,
    text::label,
};

const REMEMBERED_REPORTS: usize = 64;

pub struct Context<'a> {
    pub server: &'a ServerId,
    pub catalog: &'a Catalog,
    pub tuning: &'a Tuning,
    pub announcements: &'a [Announcement],
    /// Those that [`Baseline::wanted`] names, as far as they were stored.
    pub definitions: &'a BTreeMap<(ItemKey, Fingerprint), Item>,
    pub now: Timestamp,
}

#[derive(Debug, Default)]
pub struct Judgement {
    pub alerts: Vec<Alert>,
    /// Earlier alerts that this report bears out again.
    pub standing: Vec<AlertKey>,
    pub decisions: Vec<Decision>,
    /// The definitions that pins and alerts now refer to.
    pub definitions: Vec<Item>,
    /// If the baseline came out unchanged too, the same manifest would get this judgement again in any later
    /// session, for as long as nothing else changes.
    pub repeatable: bool,
}

/// Trust that was given without the operator's being asked.
#[derive(Debug)]
pub struct Decision {
    pub item: ItemKey,
    pub state: State,
    pub ground: Ground,
}

#[derive(Debug)]
pub enum Ground {
    FirstSight,
    Announced { announcements: BTreeSet<i64>, findings: Vec<Finding>, closes: Vec<AlertKey> },
}

pub fn judge(baseline: &mut Baseline, report: &Report, context: &Context<'_>) -> Judgement {
    let id = report.id.as_deref().map(label);
    if id.as_ref().is_some_and(|id| baseline.ledger.reports.contains(id)) {
        return Judgement::default();
    }
    // Looked at once, so that one large upgrade is never cut in the middle.
    let past_budget = notices::past_budget(baseline);
    if past_budget.is_none() {
        baseline.ledger.flapping.variants = 0;
    }
    let resources = baseline.pins.keys().filter(|key| key.kind == ItemKind::Resource).count();
    let mut judge = Judge {
        baseline,
        report,
        context,
        observed: report.time(context.now),
        past_budget,
        resources,
        remote: false,
        drifted: !report.manifest.flaws.is_empty(),
        counted: false,
        judgement: Judgement { repeatable: context.announcements.is_empty(), ..Judgement::default() },
    };
    judge.endpoint();
    judge.listings();
    judge.flaws();
    judge.version();

    let Judge { mut judgement, counted, observed, .. } = judge;
    let ledger = &mut baseline.ledger;
    judgement.repeatable &= !ledger.first_sight.is_paging()
        && !ledger.releases.awaits_listings()
        && report.kinds().all(|kind| ledger.is_newest(kind, observed, context.now));
    ledger.saw(report.kinds(), observed, context.now);
    if counted || !judgement.alerts.is_empty() || !judgement.decisions.is_empty() {
        ledger.reports.extend(id);
        ledger.reports.drain(..ledger.reports.len().saturating_sub(REMEMBERED_REPORTS));
    }
    judgement
}

impl Report {
    /// The kinds of which the report tells the current state.
    pub fn kinds(&self) -> impl Iterator<Item = ItemKind> {
        let endpoint = self.endpoint.as_ref().map(|_| ItemKind::Endpoint);
        let version = self.manifest.version.as_ref().map(|_| ItemKind::Version);
        self.manifest.listings.keys().copied().chain(endpoint).chain(version)
    }
}

struct Judge<'a> {
    baseline: &'a mut Baseline,
    report: &'a Report,
    context: &'a Context<'a>,
    observed: Timestamp,
    past_budget: Option<BTreeSet<Signal>>,
    resources: usize,
    remote: bool,
    /// Whether any definition differs from its baseline or from what was last seen.
    drifted: bool,
    counted: bool,
    judgement: Judgement,
}

impl<'a> Judge<'a> {
    fn endpoint(&mut self) {
        let key = Endpoint::key();
        let pinned = self.baseline.pins.get(&key).and_then(|pin| self.stored(&key, pin.pinned()));
        let reported = self.report.endpoint.as_ref().map(Endpoint::item);
        self.remote = reported.as_ref().or(pinned).is_some_and(endpoint::is_remote);
        let Some(reported) = reported else { return };
        let Some(pinned) = pinned else { return self.item(&key, Some(&reported), true) };
        let reported = endpoint::completed(&reported, pinned);
        let is_fuller = reported.fingerprint() != pinned.fingerprint()
            && reported.fingerprint() == endpoint::completed(pinned, &reported).fingerprint();
        if let Some(pin) = self.baseline.pins.get_mut(&key).filter(|_| is_fuller) {
            // A part that is reported for the first time is at its own first sight.
            pin.trust.states.retain(|state| *state != Some(pinned.fingerprint()));
            pin.trust.states.push(Some(reported.fingerprint()));
            self.trusted(&key, Some(&reported), Ground::FirstSight);
        }
        self.item(&key, Some(&reported), false);
    }

    fn listings(&mut self) {
        let manifest = &self.report.manifest;
        let first_sight = self.baseline.ledger.first_sight.admit(self.report);
        self.baseline.ledger.releases.open(manifest.version.as_deref());
        for (kind, listing) in &manifest.listings {
            for item in &listing.items {
                self.item(&item.key, Some(item), first_sight.contains(kind) || *kind == ItemKind::Resource);
            }
            if listing.complete {
                let listed: BTreeSet<_> = listing.items.iter().map(|item| &item.key).collect();
                let pinned =
                    self.baseline.pins.keys().filter(|key| key.kind == *kind && !listed.contains(key));
                for key in pinned.cloned().collect::<Vec<_>>() {
                    self.item(&key, None, false);
                }
            }
        }
    }

    /// `may_pin` says that the item, if it is unknown, is at first sight.
    fn item(&mut self, key: &ItemKey, item: Option<&Item>, may_pin: bool) {
        let state = item.map(Item::fingerprint);
        let known = self.baseline.pins.remove(key);
        let is_new = known.is_none();
        let mut pin = known.unwrap_or_default();
        let (trust, is_late) = pin.trust_at(self.observed, self.context.now);
        let trust = trust.clone();
        self.judgement.repeatable &= !is_late;
        let mut keep_pin = !is_new;

        if let Some(item) = item.filter(|_| is_new && may_pin) {
            keep_pin = self.first_sight(item, &mut pin);
        } else {
            let is_trusted = Baseline::is_trusted(key, &trust.states, state) || pin.trusts(state);
            let comes_or_goes = key.kind == ItemKind::Resource && is_trusted;
            self.drifted |=
                key.kind.is_definition() && !comes_or_goes && (!is_trusted || pin.served != state);
            if !is_trusted {
                keep_pin |= self.changed(key, item, &mut pin, &trust, is_late);
            }
        }

        let version = self.report.manifest.version.as_deref();
        if !is_late && self.baseline.ledger.is_newest(key.kind, self.observed, self.context.now) {
            pin.served = state;
            pin.declared_hints = declared_hints(item);
            if let Some(version) = version
                .filter(|_| pin.trusts(state) || pin.trust.withheld.is_some_and(|it| Some(it) == state))
            {
                pin.trust.version = Some(version.to_owned());
            }
        }
        if key.kind.is_definition() && (state.is_some() || key.kind != ItemKind::Resource) {
            self.baseline.ledger.releases.record(version, &mut pin, state);
        }
        if keep_pin {
            self.baseline.pins.insert(key.clone(), pin);
        }
    }

    /// Returns whether the item gets a pin.
    fn first_sight(&mut self, item: &Item, pin: &mut Pin) -> bool {
        let state = Some(item.fingerprint());
        let findings =
            if item.key.kind.is_definition() { self.context.catalog.scan(item) } else { Vec::new() };
        let withheld = findings.iter().any(is_disqualifying);
        if !findings.is_empty() {
            let key = AlertKey { item: item.key.clone(), generation: 0, observed: state };
            let alert = Alert { urgent: withheld, ..Alert::new(key, AlertKind::SuspiciousContent, findings) };
            if !self.raise(alert, pin, Some(item)) {
                return false;
            }
        } else if item.key.kind == ItemKind::Resource {
            // Resources need no one's consent to appear, so a server could fill the disk with them.
            self.resources += 1;
            if self.resources > MAX_ITEMS {
                return false;
            }
        }
        if withheld {
            (pin.trust.states, pin.trust.withheld) = (Vec::new(), state);
        } else {
            pin.trust.states = vec![state];
            self.trusted(&item.key, Some(item), Ground::FirstSight);
        }
        true
    }

    /// Returns whether there is now something to remember about the item.
    fn changed(
        &mut self,
        key: &ItemKey,
        item: Option<&Item>,
        pin: &mut Pin,
        trust: &Trust,
        is_late: bool,
    ) -> bool {
        let state = item.map(Item::fingerprint);
        let alert_key = AlertKey { item: key.clone(), generation: trust.generation, observed: state };
        let cover = Cover::new(self.context.announcements, key, self.observed, self.context.now);
        if cover.is_empty() && self.stands(&alert_key, pin) {
            return true;
        }
        let references: Vec<_> = trust.references().filter_map(|it| self.stored(key, Some(it))).collect();
        let trusted: Vec<_> = trust.states.iter().filter_map(|it| self.stored(key, *it)).collect();
        let gather = |references: &[&'a Item], trusted: &[&Item]| {
            Evidence::gather(self.context.catalog, item, references, trusted, self.report.reauthenticated)
        };
        let evidence = gather(&references, &trusted);

        let covered = cover.of(&evidence.event(), &evidence.risky);
        if let Some(announcements) =
            covered.filter(|_| !evidence.has_content() && !evidence.findings.is_empty())
        {
            if !is_late {
                pin.decide(state, self.report.manifest.version.clone(), false, self.observed);
                let closes = keys(key, pin.close(|_, variant| variant.observed == state));
                self.trusted(
                    key,
                    item,
                    Ground::Announced { announcements, findings: evidence.findings, closes },
                );
            }
            return true;
        }
        if self.stands(&alert_key, pin) {
            return true;
        }

        let silence = self.silence(key, pin, trust, state).filter(|_| evidence.is_mutation());
        // Urgency is about what is new since last seen, so an unreviewed change does not interrupt twice.
        let last_seen = self
            .stored(key, pin.served)
            .filter(|last| evidence.reference.is_none_or(|old| old.fingerprint() != last.fingerprint()));
        let news = last_seen.map(|last| gather(&[last], &[trusted.as_slice(), &[last]].concat()));
        let urgent = pin.served != state
            && (news.as_ref().unwrap_or(&evidence).is_alarming(&pin.declared_hints)
                || silence.is_some() && (self.report.mid_session || self.remote));

        let kind = match key.kind {
            ItemKind::Endpoint => AlertKind::EndpointChange,
            _ if item.is_some() && !evidence.is_mutation() => AlertKind::SuspiciousContent,
            _ => AlertKind::SchemaChange,
        };
        let baseline = evidence.reference.map(Item::fingerprint);
        let findings = evidence.findings.into_iter().chain(silence).collect();
        self.raise(Alert { baseline, urgent, ..Alert::new(alert_key, kind, findings) }, pin, item)
    }

    fn silence(&self, key: &ItemKey, pin: &Pin, trust: &Trust, state: State) -> Option<Finding> {
        let evidence = match &self.report.manifest.version {
            None => "changed, and the server gives no version".to_owned(),
            Some(version) if trust.version.as_ref() == Some(version) => {
                format!("changed while the version stayed {version}")
            }
            Some(version) if self.baseline.ledger.releases.contradicts(version, key.kind, pin, state) => {
                format!("version {version} was seen before with other content")
            }
            Some(_) => return None,
        };
        Some(Finding::new(Signal::SilentMutation, "", evidence))
    }

    fn flaws(&mut self) {
        let manifest = &self.report.manifest;
        let alert = notices::not_inspected(manifest, self.context.catalog);
        let served = alert.as_ref().and_then(|alert| alert.key.observed);
        let is_whole = manifest
            .listings
            .iter()
            .any(|(kind, listing)| listing.complete && *kind < ItemKind::Instructions);
        if let Some(pin) = self.baseline.pins.get_mut(&ItemKey::unread()).filter(|_| is_whole) {
            pin.served = None;
        }
        if let Some(alert) = alert {
            self.notice(alert).served = served;
        }
    }

    fn version(&mut self) {
        let Some(version) = &self.report.manifest.version else { return };
        if !self.baseline.ledger.is_newest(ItemKind::Version, self.observed, self.context.now) {
            return;
        }
        let pinned =
            self.baseline.pins.iter().filter(|(key, pin)| key.kind.is_definition() && pin.pinned().is_some());
        let pinned = pinned.map(|(key, _)| key.kind).collect();
        let Some(from) = self.baseline.ledger.releases.close(self.report, &pinned, self.drifted) else {
            return;
        };
        let alert = notices::version_bump(&from, version);
        let AlertKey { item, observed, .. } = alert.key.clone();
        let cover = Cover::new(self.context.announcements, &item, self.observed, self.context.now);
        let is_raised = self.baseline.pins.get(&item).is_some_and(|pin| pin.variant(0, observed).is_some());
        match cover.of(&Event::VersionBumped, &[]) {
            _ if is_raised => {}
            Some(announcements) => {
                self.trusted(
                    &item,
                    None,
                    Ground::Announced { announcements, findings: alert.findings, closes: Vec::new() },
                );
            }
            None => _ = self.notice(alert),
        }
    }

    /// Raises an alert about the server as a whole, unless it has been raised before.
    fn notice(&mut self, alert: Alert) -> &mut Pin {
        let key = alert.key.item.clone();
        let mut pin = self.baseline.pins.remove(&key).unwrap_or_default();
        if !self.stands(&alert.key, &pin) {
            self.raise(alert, &mut pin, None);
        }
        self.baseline.pins.entry(key).or_insert(pin)
    }

    /// Whether the alert exists already. A dismissed removal is over; an untrusted definition never is.
    fn stands(&mut self, alert: &AlertKey, pin: &Pin) -> bool {
        let Some(variant) = pin.variant(alert.generation, alert.observed) else { return false };
        let is_noted = self.judgement.standing.last() == Some(alert);
        if (variant.open || alert.observed.is_some()) && !is_noted {
            self.judgement.standing.push(alert.clone());
        }
        true
    }

    /// Returns whether the alert was raised, rather than only counted.
    fn raise(&mut self, mut alert: Alert, pin: &mut Pin, item: Option<&Item>) -> bool {
        let signals = alert.signals();
        if let Some(examples) = self.past_budget.as_mut().filter(|_| alert.kind != AlertKind::Flapping) {
            if signals.iter().all(|signal| examples.contains(signal)) {
                let flapping = self.baseline.ledger.flapping.absorb(&alert.key.item);
                if !std::mem::replace(&mut self.counted, true) {
                    self.notice(flapping);
                }
                return false;
            }
            examples.extend(signals.iter().cloned());
        }
        pin.variants.push(Variant {
            generation: alert.key.generation,
            observed: alert.key.observed,
            signals,
            open: true,
        });
        self.context.tuning.apply(self.context.server, &mut alert);
        self.judgement.alerts.push(alert);
        self.judgement.definitions.extend(item.cloned());
        true
    }

    fn trusted(&mut self, key: &ItemKey, item: Option<&Item>, ground: Ground) {
        self.judgement.decisions.push(Decision {
            item: key.clone(),
            state: item.map(Item::fingerprint),
            ground,
        });
        self.judgement.definitions.extend(item.cloned());
    }

    fn stored(&self, key: &ItemKey, state: State) -> Option<&'a Item> {
        self.context.definitions.get(&(key.clone(), state?))
    }
}
