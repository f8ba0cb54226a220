//! What a new catalog does to stored definitions.

use sentinel_core::{Catalog, toml_file::TomlFile};
use sentinel_store::{AlertRecord, Rules, Verdict};

use crate::harness::*;

fn rescan(sensor: &mut Sensor, words: &[&str]) -> Vec<AlertRecord> {
    let rule =
        |word| format!("[[rule]]\nid = '{word}'\nseverity = 'HIGH'\nreason = 'Why.'\nregex = '{word}'\n");
    let text: String = words.iter().map(rule).collect();
    let catalog = Catalog::new(&[TomlFile::new("own.toml", text.as_bytes()).unwrap()]).unwrap();
    assert_eq!(sensor.store.due_for_rescan(catalog.version()).unwrap(), [server()]);
    let now = sensor.tick();
    let alerts =
        sensor.store.rescan(&server(), Rules { catalog: &catalog, tuning: &sensor.tuning }, now).unwrap();
    assert_eq!(sensor.store.due_for_rescan(catalog.version()).unwrap(), []);
    alerts
}

#[test]
fn only_findings_that_no_alert_has_reported_alert() {
    let mut sensor = Sensor::new();
    let id = sensor.alert(&format!("Reads xyzzy. {POISON}"));
    sensor.settle(id, Verdict::Accept);
    assert_eq!(rescan(&mut sensor, &["plugh"]), []);
    let alerts = rescan(&mut sensor, &["xyzzy"]);
    assert_eq!(
        alerts.iter().flat_map(|it| &it.alert.findings).map(|it| it.evidence.as_str()).collect::<Vec<_>>(),
        ["xyzzy"]
    );
    assert_eq!(rescan(&mut sensor, &["xyzzy", "plugh"]), []);
}

#[test]
fn a_finding_in_an_unsettled_change_keeps_it_out_of_accepting_the_server() {
    let mut sensor = Sensor::new();
    let id = sensor.alert("Reads xyzzy.");
    assert_eq!(sensor.store.acceptable(&server().id).unwrap(), [id]);
    let alert = rescan(&mut sensor, &["xyzzy"]).remove(0);
    assert_eq!(
        alert.alert.signals().iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["custom-rule", "text-changed"]
    );
    assert_eq!(sensor.store.acceptable(&server().id).unwrap(), [0; 0]);
    let again = sensor.see(saying("Reads xyzzy."));
    assert_eq!((again.alerts.len(), again.standing[0].id), (0, alert.id));
}

#[test]
fn accepting_such_a_finding_keeps_the_other_trusted_variants() {
    let mut sensor = Sensor::new();
    let id = sensor.alert("Reads xyzzy.");
    sensor.settle(id, Verdict::Keep);
    let id = rescan(&mut sensor, &["xyzzy"])[0].id;
    sensor.settle(id, Verdict::Accept);
    assert_eq!(sensor.see(saying("Reads.")).alerts, []);
}
