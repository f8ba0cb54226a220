//! What the watch on agent clients' config files must remember between runs.

use jiff::Timestamp;
use sentinel_core::{Server, ServerId, endpoint::ConfigEntry};

use crate::{Action, Event, Result, Store, baselines, columns, servers};

impl Store {
    /// The folders whose config files have had their first sight. The empty one stands for the user's own.
    pub fn config_roots(&self) -> Result<Vec<String>> {
        Ok(self
            .db
            .prepare_cached("SELECT path FROM config_roots")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }

    pub fn add_config_root(&mut self, path: &str) -> Result<()> {
        self.write(|db| Ok(db.execute("REPLACE INTO config_roots VALUES (?1)", [path]).map(drop)?))
    }

    /// The servers that a config file named when it was last read.
    pub fn configured_servers(&self) -> Result<Vec<Server>> {
        let mut select = self.db.prepare_cached("SELECT digest, name, scope FROM servers WHERE in_config")?;
        Ok(select.query_map([], columns::server)?.collect::<Result<_, _>>()?)
    }

    /// Lets these servers lose their tap without an alert.
    pub fn expect_unwrapping(&mut self, ids: &[ServerId], caller: &str, now: Timestamp) -> Result<()> {
        self.write(|db| {
            for id in ids {
                let Some(row) = servers::find_row(db, id)? else { continue };
                let before = baselines::load(db, row)?;
                let mut baseline = before.clone();
                baseline.expect_unwrapping(now);
                baselines::save(db, row, &before, &baseline)?;
                let event = Event::about(now, Action::Unwrapped, &ConfigEntry::tap_key(), None);
                Event { caller: Some(caller.to_owned()), ..event }.append(db, row)?;
            }
            Ok(())
        })
    }
}
