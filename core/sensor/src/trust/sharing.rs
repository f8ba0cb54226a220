//! One server that a client reaches from several scopes, as from two projects: they share what is trusted.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{AlertKey, Baseline, Pin, Report};
use crate::{Fingerprint, endpoint::Endpoint};

impl Report {
    pub fn endpoint_fingerprint(&self) -> Option<Fingerprint> {
        Some(self.endpoint.as_ref()?.item().fingerprint())
    }
}

impl Baseline {
    /// The endpoint by which servers in other scopes are known to be this one.
    pub fn endpoint(&self) -> Option<Fingerprint> {
        self.pins.get(&Endpoint::key())?.pinned()
    }

    pub fn has_definitions(&self) -> bool {
        self.pins.keys().any(|key| key.kind.is_definition())
    }

    /// Starts from what `other` trusts in place of a first sight. Its alerts stay its own.
    pub fn inherit(&mut self, other: &Self) {
        let definitions = other.pins.iter().filter(|(key, _)| key.kind.is_definition());
        self.pins
            .extend(definitions.map(|(key, pin)| (key.clone(), pin.inherited())).collect::<BTreeMap<_, _>>());
        self.ledger.first_sight = other.ledger.first_sight.clone();
        self.ledger.releases = other.ledger.releases.clone();
    }

    /// This scope's open alert for the change that `alert` showed in another, against the definition `baseline`.
    pub fn same_change(&self, alert: &AlertKey, baseline: Option<Fingerprint>) -> Option<AlertKey> {
        let pin = self.shared_pin(alert, baseline)?;
        let variant =
            pin.variants.iter().rfind(|variant| variant.open && variant.observed == alert.observed)?;
        Some(AlertKey { generation: variant.generation, ..alert.clone() })
    }

    /// Trusts a change that another scope accepted and this one has yet to see. What it runs now stays trusted.
    pub fn accept_ahead(&mut self, alert: &AlertKey, baseline: Option<Fingerprint>, now: Timestamp) -> bool {
        let is_new_item =
            baseline.is_none() && alert.item.kind.is_definition() && !self.pins.contains_key(&alert.item);
        if !is_new_item && self.shared_pin(alert, baseline).is_none_or(|pin| pin.trusts(alert.observed)) {
            return false;
        }
        let pin = self.pins.entry(alert.item.clone()).or_default();
        pin.decide(alert.observed, pin.trust.version.clone(), true, now);
        true
    }

    fn shared_pin(&self, alert: &AlertKey, baseline: Option<Fingerprint>) -> Option<&Pin> {
        // A finding at first sight is against no definition, and withholds the very one that it shows.
        let is_alike =
            |pin: &&Pin| pin.pinned() == baseline || pin.pinned() == alert.observed || pin.trusts(baseline);
        self.pins.get(&alert.item).filter(|_| alert.item.kind.is_definition()).filter(is_alike)
    }
}
