//! The file itself: what it refuses, what it keeps, and how it grows.

use std::{fs, path::Path};

use rusqlite::Connection;
use sentinel_store::{Error, Store, Verdict};

use crate::harness::*;

const HISTORY: [&str; 5] = ["definitions", "alerts", "events", "announcements", "announcement_events"];

fn rows(sensor: &Sensor) -> Vec<(String, i64)> {
    let db = sensor.raw();
    let mut tables = db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    let count = |table: String| {
        let rows = db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap();
        (table, rows)
    };
    tables.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).map(count).collect()
}

/// Spoils a used database, and returns why it is refused, having checked that not a byte of it changed.
fn refusal(spoil: impl FnOnce(&Path)) -> Error {
    let Sensor { store, path, folder: _folder, .. } = Sensor::new();
    drop(store);
    spoil(&path);
    let before = fs::read(&path).unwrap();
    let error = Store::open(&path).map(drop).unwrap_err();
    assert!(fs::read(&path).unwrap() == before, "the file was changed");
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    error
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn the_database_is_in_wal_mode() {
    let sensor = Sensor::empty();
    assert_eq!(
        sensor.raw().pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0)).unwrap(),
        "wal"
    );
}

#[test]
fn the_database_itself_refuses_to_rewrite_history() {
    let mut sensor = Sensor::new();
    sensor.alert("Sends.");
    sensor.announce("any", 0);
    let db = sensor.raw();
    let rewrites = HISTORY.into_iter().flat_map(|table| {
        [
            format!("UPDATE {table} SET id = id"),
            format!("DELETE FROM {table}"),
            format!("REPLACE INTO {table} SELECT * FROM {table}"),
        ]
    });
    let by_fingerprint = "REPLACE INTO definitions (server, item_type, fingerprint, definition)
         SELECT server, item_type, fingerprint, '{}' FROM definitions";
    for sql in rewrites.chain([by_fingerprint.to_owned()]) {
        let error = db.execute(&sql, []).expect_err(&sql).to_string();
        assert!(error.contains("append-only"), "{sql}: {error}");
    }
}

#[test]
fn a_damaged_database_is_refused_and_left_alone() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |bytes| bytes[..100].fill(b'x'),
        |bytes| bytes[4096..8192].fill(0xff),
        |bytes| bytes.truncate(bytes.len() / 2),
    ];
    for damage in damages {
        let error = refusal(|path| edit(path, damage));
        assert!(matches!(error, Error::Damaged { .. }), "{error}");
    }
}

#[test]
fn another_programs_database_is_refused_and_left_alone() {
    let error = refusal(|path| {
        fs::remove_file(path).unwrap();
        Connection::open(path).unwrap().execute_batch("CREATE TABLE t (a); PRAGMA user_version = 1").unwrap();
    });
    assert!(matches!(error, Error::Damaged { .. }), "{error}");
}

#[test]
fn a_newer_database_is_refused_and_left_alone() {
    let error =
        refusal(|path| Connection::open(path).unwrap().pragma_update(None, "user_version", 999).unwrap());
    assert!(matches!(error, Error::Newer { found: 999, .. }), "{error}");
}

#[test]
fn nothing_is_acknowledged_once_the_file_is_gone() {
    let mut sensor = Sensor::new();
    fs::remove_file(&sensor.path).unwrap();
    assert!(matches!(sensor.observe(&server(), saying("Sends.")), Err(Error::Replaced)));
}

#[test]
fn a_failed_write_leaves_nothing_half_done() {
    let mut sensor = Sensor::new();
    let before = rows(&sensor);
    let fail = "CREATE TRIGGER fail BEFORE INSERT ON pins BEGIN SELECT RAISE(ABORT, 'disk full'); END";
    sensor.raw().execute_batch(fail).unwrap();
    assert!(sensor.observe(&server(), saying("Sends.")).is_err());
    assert_eq!(rows(&sensor), before);
    sensor.raw().execute_batch("DROP TRIGGER fail").unwrap();
    sensor.alert("Sends.");
}

#[test]
fn trust_alerts_and_history_survive_reopening() {
    let mut sensor = Sensor::new();
    let accepted = sensor.alert("Better.");
    sensor.settle(accepted, Verdict::Accept);
    let open = sensor.alert(POISON);
    let state = |store: &Store| {
        let id = &server().id;
        (
            store.baseline(id).unwrap(),
            store.history(id).unwrap(),
            store.alert(open).unwrap(),
            store.servers().unwrap(),
        )
    };
    let before = state(&sensor.store);
    let mut sensor = sensor.reopened();
    assert_eq!(state(&sensor.store), before);
    assert_eq!(state(&Store::open_read_only(&sensor.path).unwrap()), before);
    assert_eq!(ids(&sensor.see(saying(POISON)).standing), [open]);
    assert_eq!(sensor.see(saying("Better.")).raised, 0);
}

#[test]
fn repeated_observations_store_nothing() {
    let mut sensor = Sensor::new();
    let round = |sensor: &mut Sensor| {
        sensor.see(release("2", "Better."));
        sensor.see(saying("Reads."));
        rows(sensor)
    };
    let first = round(&mut sensor);
    for _ in 0..5 {
        assert_eq!(round(&mut sensor), first);
    }
}

#[test]
fn storage_stops_growing_past_the_flapping_budget() {
    let mut sensor = Sensor::new();
    let mut flap = |variants: std::ops::Range<u32>| {
        variants.for_each(|n| _ = sensor.see(release(&format!("2.{n}"), &format!("No. {n}"))));
        let pins = "SELECT sum(length(pin)) FROM pins";
        let bytes: i64 = sensor.raw().query_row(pins, [], |row| row.get(0)).unwrap();
        (rows(&sensor), bytes, sensor.store.servers().unwrap()[0].flapping)
    };
    let (before, after) = (flap(0..170), flap(170..200));
    assert_eq!(after, (before.0, before.1, before.2 + 30));
}
