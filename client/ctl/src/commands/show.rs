//! `show`: one alert, with nothing left out.

use anyhow::Result;
use sentinel_proto::v1::{Alert, GetAlertRequest, Incident};
use serde::Serialize;

use crate::{Exit, daemon::Daemon, output::Output, render};

#[derive(clap::Args)]
pub struct Args {
    alert: String,
    /// Also print the whole definition, before and after
    #[arg(long)]
    definitions: bool,
}

#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    alert: &'a Alert,
    incident: &'a Incident,
}

pub async fn run(args: Args, daemon: &Daemon, out: &mut Output) -> Result<Exit> {
    let response = daemon.operator().get_alert(GetAlertRequest { id: args.alert }).await?.into_inner();
    let alert = response.alert.unwrap_or_default();
    let incident = response.incident.unwrap_or_default();
    out.records([Record { alert: &alert, incident: &incident }])?;
    render::whole_alert(out, &alert)?;
    if response.observed.is_some() && !response.served {
        out.line("  The server has shown something else since.")?;
    }
    render::incident(out, &alert, &incident)?;
    for (title, definition) in [("before", response.baseline), ("after", response.observed)] {
        if let Some(definition) = definition.filter(|_| args.definitions) {
            out.line(format_args!("{title}:"))?;
            render::json_lines(&definition)
                .into_iter()
                .try_for_each(|line| out.line(format_args!("  {line}")))?;
        }
    }
    Ok(Exit::Clean)
}
