//! `diff`: what a server showed last, against what is trusted.

use anyhow::Result;
use sentinel_proto::v1::ServerRequest;

use crate::{
    Exit,
    daemon::Daemon,
    output::{Line, Output},
    render::{BOLD, Detail, Edits},
};

pub async fn run(server: String, daemon: &Daemon, out: &mut Output) -> Result<Exit> {
    let differences = daemon.operator().diff(ServerRequest { server }).await?.into_inner().differences;
    out.records(&differences)?;
    let mut edits =
        Edits::new(Detail::Whole, differences.iter().map(|it| (it.item.as_str(), it.findings.as_slice())));
    for (place, difference) in differences.iter().enumerate() {
        let lines = match difference.findings.is_empty() {
            true => vec!["  not stored, because the server is flapping".into()],
            false if edits.has_unshown(place) => edits.lines(place),
            false => continue,
        };

        out.line(Line::default().styled(BOLD, format_args!("{} {}", difference.item_type, difference.item)))?;
        lines.into_iter().try_for_each(|line| out.line(line))?;
    }
    match differences.first() {
        Some(first) => {
            out.line(format_args!("Next: sentinelctl alerts --open --server {:.19}", first.server_id))?
        }
        None => out.line("All that the server showed last is trusted.")?,
    }
    Ok(Exit::alerts_if(!differences.is_empty()))
}
