//! Finds the tools of other servers that an item could clash with or refer to.

use std::collections::BTreeSet;

use rusqlite::{Connection, params};
use sentinel_core::{ForeignTool, Item, ItemKind, Neighbours, likeness, trust::Baseline};

use crate::Result;

/// Enough of a server's own names to tell whether another is the same software.
const COMPARED_NAMES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Others {
    All,
    /// Those seen earlier. In a rescan, a name belongs to whoever had it first.
    Earlier,
}

pub(crate) fn own_tools(baseline: &Baseline) -> impl Iterator<Item = &String> {
    baseline.pins.keys().filter(|key| key.kind == ItemKind::Tool).map(|key| &key.name)
}

pub(crate) fn add(db: &Connection, server: i64, name: &str) -> Result<()> {
    db.prepare_cached("REPLACE INTO tool_names VALUES (?1, ?2, ?3)")?.execute(params![
        likeness(name),
        server,
        name
    ])?;
    Ok(())
}

pub(crate) fn around<'a>(
    db: &Connection,
    server: i64,
    baseline: &Baseline,
    items: impl Iterator<Item = &'a Item>,
    others: Others,
) -> Result<Neighbours> {
    let mut own: BTreeSet<_> = own_tools(baseline).cloned().collect();
    let mut wanted = BTreeSet::new();
    for item in items {
        own.extend((item.key.kind == ItemKind::Tool).then(|| item.key.name.clone()));
        wanted.extend(Neighbours::wanted(item));
    }
    // A server of the same name in another scope is the same to its user.
    let mut select = db.prepare_cached(
        "SELECT s.name, t.name, s.tools FROM tool_names t CROSS JOIN servers s ON s.id = t.server
         WHERE likeness = ?1 AND t.server < ?3 AND s.name != (SELECT name FROM servers WHERE id = ?2) LIMIT ?4",
    )?;
    let before = if others == Others::All { i64::MAX } else { server };
    let mut foreign = Vec::new();
    let mut fetch = |likeness: &String| {
        let tools = select.query_map(
            params![likeness, server, before, Neighbours::MAX_PER_LIKENESS as i64],
            |row| {
                Ok(ForeignTool {
                    server: row.get(0)?,
                    name: row.get(1)?,
                    among: row.get::<_, u32>(2)? as usize,
                })
            },
        )?;
        tools.collect::<rusqlite::Result<Vec<_>>>()
    };
    for likeness in &wanted {
        foreign.extend(fetch(likeness)?);
    }
    if !foreign.is_empty() {
        let compared: BTreeSet<_> = own.iter().take(COMPARED_NAMES).map(|name| likeness(name)).collect();
        for likeness in compared.difference(&wanted) {
            foreign.extend(fetch(likeness)?);
        }
    }
    Ok(Neighbours::new(own, foreign))
}
