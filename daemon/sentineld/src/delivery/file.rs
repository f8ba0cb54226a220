//! `alerts.jsonl`: each alert once, on a whole line, across crashes.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::Path,
    sync::{Arc, Mutex},
};

use sentinel_proto::{json, v1::Alert};
use sentinel_store::{AlertRecord, Channel};

use super::{Sink, deliver_at_once};
use crate::daemon::{Daemon, lock};

pub struct AlertFile;

impl Sink for AlertFile {
    const CHANNEL: Channel = Channel("alerts.jsonl");

    async fn deliver(
        &mut self,
        daemon: &Arc<Daemon>,
        page: Vec<AlertRecord>,
        delivered: &mut Vec<i64>,
    ) -> Result<(), String> {
        deliver_at_once(daemon, page, delivered, |daemon, alerts| append(&daemon.paths.alert_file(), alerts))
            .await
    }
}

/// Opens the file anew each time, so that it can be rotated by renaming.
pub(super) fn append(path: &Path, alerts: &[Alert]) -> io::Result<()> {
    static WRITING: Mutex<()> = Mutex::new(());
    let _writing = lock(&WRITING);
    let mut file = File::options().create(true).read(true).append(true).open(path)?;
    // A crash can leave half a line, or lines whose delivery was not yet recorded.
    let length = file.metadata()?.len();
    let end = line_start(&file, length)?;
    if end < length {
        file.set_len(end)?;
    }
    let mut last = [0; 128];
    let read = file.read_at(&mut last, line_start(&file, end.saturating_sub(1))?)?;
    let is_last = |alert: &Alert| {
        let start = format!(r#"{{"id":"{}","time":"{}","#, alert.id, alert.time);
        last.get(..read).is_some_and(|line| line.starts_with(start.as_bytes()))
    };
    let written = alerts.iter().position(is_last).map_or(0, |place| place + 1);
    let lines: String = alerts.iter().skip(written).map(json::line).collect::<Result<_, _>>()?;
    file.write_all(lines.as_bytes())?;
    file.sync_data()
}

/// The offset just after the last newline before `end`.
fn line_start(file: &File, mut end: u64) -> io::Result<u64> {
    const BLOCK: u64 = 8192;
    while end > 0 {
        let start = end.saturating_sub(BLOCK);
        let mut block = vec![0; (end - start) as usize];
        file.read_exact_at(&mut block, start)?;
        if let Some(newline) = block.iter().rposition(|byte| *byte == b'\n') {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
