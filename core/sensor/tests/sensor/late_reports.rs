//! Reports that arrive twice, late, or from a wrong clock.

use sentinel_core::trust::Report;

use crate::harness::*;

/// Trusted the original from tick 1, and "Better." from tick 12.
fn upgraded() -> Sensor {
    let mut sensor = Sensor::trusting(original());
    sensor.clock = 10;
    let alert = sensor.alert(saying("2", "Better."));
    sensor.accept(&alert);
    sensor
}

#[test]
fn redelivery_does_nothing() {
    let mut sensor = Sensor::trusting(original());
    let change = Report { id: Some("r1".into()), ..saying("2", "Sends.") };
    sensor.alert(change.clone());
    sensor.quiet(original());
    let before = sensor.baseline.clone();
    sensor.quiet(change);
    assert_eq!(sensor.baseline, before);
}

#[test]
fn a_late_report_is_judged_by_what_was_trusted_then() {
    let mut sensor = upgraded();
    sensor.quiet(observed(5, original()));
    let alert = sensor.alert(observed(6, saying("1", "Sends.")));
    assert_eq!(alert.baseline, Some(item(&read()).fingerprint()));
    assert!(sensor.untrusted().is_empty());
    assert_eq!(sensor.baseline.ledger.version(), Some("2"));
}

#[test]
fn a_late_report_moves_nothing_even_when_announced() {
    let mut sensor = upgraded();
    sensor.announce(None, &["any"]);
    sensor.announcements[0].created = at(0);
    assert!(sensor.quiet(observed(5, saying("1", "Other."))).decisions.is_empty());
    assert!(sensor.quiet(saying("2", "Better.")).decisions.is_empty());
}

#[test]
fn an_old_clean_report_does_not_hide_what_is_served_now() {
    let mut sensor = Sensor::trusting(original());
    sensor.alert(saying("1", "Sends."));
    sensor.quiet(observed(1, original()));
    assert_eq!(sensor.untrusted(), ["read"]);
}

#[test]
fn a_report_from_the_future_does_not_outrank_later_ones() {
    let mut sensor = Sensor::trusting(observed(1000, original()));
    sensor.alert(saying("1", "Sends."));
    assert_eq!(sensor.untrusted(), ["read"]);
}

#[test]
fn turning_the_clock_back_does_not_revive_a_replaced_definition() {
    let mut sensor = upgraded();
    sensor.clock = 4;
    sensor.alert(original());
    assert_eq!(sensor.untrusted(), ["read"]);
}
