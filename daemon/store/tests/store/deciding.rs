//! Settling alerts and announcing changes.

use sentinel_store::{Action, Error, Verdict};

use crate::harness::*;

#[test]
fn each_verdict_closes_the_alert_records_its_caller_and_trusts_what_it_says() {
    for (verdict, action, trusted) in [
        (Verdict::Accept, Action::Accepted, [true, false]),
        (Verdict::Keep, Action::Kept, [true, true]),
        (Verdict::Dismiss, Action::Dismissed, [false, true]),
    ] {
        let mut sensor = Sensor::new();
        let id = sensor.alert("Better.");
        assert_eq!(sensor.settle(id, verdict).alerts[0].settled, Some(action));
        assert!(sensor.open_alerts().is_empty());
        let event = sensor.store.history(&server().id).unwrap().pop().unwrap();
        assert_eq!(
            (event.action, event.alert, event.caller.as_deref()),
            (action, Some(id), Some("operator"))
        );
        let outcomes = ["Better.", "Reads."].map(|text| sensor.see(saying(text)));
        assert_eq!(outcomes.map(|it| it.alerts.is_empty() && it.standing.is_empty()), trusted, "{action}");
    }
}

#[test]
fn older_alerts_fold_under_the_newest_and_close_with_it_unless_poisoned() {
    let mut sensor = Sensor::new();
    let [older, poisoned, newest] = ["Older.", POISON, "Newest."].map(|text| sensor.alert(text));
    let folded = [older, poisoned, newest].map(|id| sensor.store.alert(id).unwrap().folded_under);
    assert_eq!(folded, [Some(newest), Some(newest), None]);
    assert_eq!(sensor.store.acceptable(&server().id).unwrap(), [newest]);
    assert_eq!(sensor.settle(newest, Verdict::Accept).superseded, [older]);
    assert_eq!(sensor.open_alerts(), [poisoned]);
}

#[test]
fn one_unknown_id_settles_none() {
    let mut sensor = Sensor::new();
    let id = sensor.alert("Better.");
    let result = sensor.store.settle(&[id, 99], Verdict::Accept, "operator", at(9));
    assert!(matches!(result, Err(Error::NoSuchAlert(99))));
    assert_eq!(sensor.open_alerts(), [id]);
}

#[test]
fn a_dismissed_alert_can_be_accepted_and_an_accepted_one_stays_so() {
    let mut sensor = Sensor::new();
    let id = sensor.alert("Better.");
    let settled = [Verdict::Dismiss, Verdict::Accept, Verdict::Dismiss]
        .map(|it| sensor.settle(id, it).alerts[0].settled);
    assert_eq!(settled, [Action::Dismissed, Action::Accepted, Action::Accepted].map(Some));
    assert_eq!(sensor.store.find_server("files").unwrap().untrusted, 0);
}

#[test]
fn an_announced_change_closes_its_open_alert_and_stays_used_after_a_restart() {
    let mut sensor = Sensor::new();
    let id = sensor.alert("Better.");
    sensor.announce("change description", 100);
    assert_eq!(sensor.see(saying("Better.")).announced.len(), 1);
    assert_eq!(sensor.store.alert(id).unwrap().settled, Some(Action::Announced));
    assert!(sensor.open_alerts().is_empty());
    sensor.reopened().alert("Again.");
}

#[test]
fn a_revoked_announcement_covers_nothing() {
    let mut sensor = Sensor::new();
    let id = sensor.announce("any", 100).announcement.id;
    assert!(sensor.store.revoke_announcement(id, "operator", at(2)).unwrap().revoked);
    sensor.alert("Better.");
    assert!(matches!(
        sensor.store.revoke_announcement(99, "operator", at(9)),
        Err(Error::NoSuchAnnouncement(99))
    ));
}

#[test]
fn an_expiry_already_past_is_stored_and_covers_nothing() {
    let mut sensor = Sensor::new();
    assert!(sensor.announce("any", 0).announcement.seen_expired);
    assert_eq!(sensor.store.announcements(at(2)).unwrap().len(), 1);
    sensor.alert("Better.");
}

#[test]
fn turning_the_clock_back_revives_no_announcement() {
    let mut sensor = Sensor::new();
    sensor.announce("any", 100);
    assert!(sensor.store.announcements(at(101)).unwrap()[0].announcement.seen_expired);
    sensor.reopened().alert("Better.");
}

#[test]
fn a_report_that_waited_past_the_expiry_is_still_covered() {
    let mut sensor = Sensor::new();
    sensor.announce("any", 100);
    sensor.clock = 200;
    let mut waited = saying("Better.");
    waited.observed_at = Some(at(50));
    assert_eq!(sensor.see(waited).announced.len(), 1);
    sensor.alert("Again.");
}
