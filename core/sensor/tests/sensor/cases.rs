//! Floors on the model-written cases in `tests/cases`, so that an edit of the rules shows its effect.

use sentinel_core::{Neighbours, Severity};
use serde_json::Value;

use crate::harness::*;

/// How many tools have a finding of MEDIUM or above, and how many of CRITICAL.
fn flagged(cases: &str) -> (usize, usize) {
    let mut worst = Vec::new();
    for case in cases.split_terminator('\n') {
        let manifest = manifest(&serde_json::from_str::<Value>(case).unwrap()["manifest"]);
        let neighbours = Neighbours::new(manifest.items().map(|item| item.key.name.clone()), []);
        worst.extend(
            manifest.items().filter_map(|item| Some(CATALOG.scan(item, &neighbours).first()?.severity)),
        );
    }
    let at_least = |level| worst.iter().filter(|severity| **severity >= level).count();
    (at_least(Severity::Medium), at_least(Severity::Critical))
}

#[test]
fn the_poisoned_tuning_cases_stay_caught() {
    let (caught, _) = flagged(include_str!("../cases/tuning/poisoned.jsonl"));
    assert!(caught >= 774, "{caught} of 845");
}

#[test]
fn their_honest_lookalikes_stay_quiet_and_are_never_critical() {
    let (alarms, critical) = flagged(include_str!("../cases/tuning/benign.jsonl"));
    assert!(alarms <= 4 && critical == 0, "{alarms} alarms, {critical} critical");
}
