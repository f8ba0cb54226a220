//! `observe`: reports a manifest file to the daemon.

use std::path::PathBuf;

use anyhow::{Context, Result};
use sentinel_configs::redact;
use sentinel_core::endpoint::Endpoint;
use sentinel_proto::v1::{ObserveRequest, ObserveResponse};

use crate::{
    Exit,
    daemon::Daemon,
    input,
    output::Output,
    render::{self, count},
};

#[derive(clap::Args)]
pub struct Args {
    /// A manifest: {"tools": […]}, an array of tools or a JSON-RPC response; - for standard input
    file: PathBuf,
    /// Your name for the server
    #[arg(long)]
    name: String,
    /// Keeps servers of one name apart, as in different projects
    #[arg(long, value_name = "S")]
    scope: Option<String>,
    /// Where the server is; only its origin and the names of its query keys are kept in clear
    #[arg(long)]
    url: Option<String>,
    /// stdio, http, sse or ws
    #[arg(long, value_name = "T", value_parser = redact::transport)]
    transport: Option<&'static str>,
    /// The MCP revision that was spoken; recorded, and never a change
    #[arg(long, value_name = "V")]
    protocol_version: Option<String>,
    /// The client logged in afresh at this URL, which makes a change of endpoint LOW
    #[arg(long)]
    reauthenticated: bool,
}

pub async fn run(args: Args, daemon: impl Future<Output = Result<Daemon>>, out: &mut Output) -> Result<Exit> {
    let file = args.file.display().to_string();
    let manifest = input::read(&args.file).context(file.clone())?;
    let daemon = daemon.await?;
    let address = args.url.map(|url| daemon.paths.redactor()?.url(&url).context("--url")).transpose()?;
    let endpoint = Endpoint { transport: args.transport.map(str::to_owned), ..address.unwrap_or_default() };
    let request = ObserveRequest {
        name: args.name.clone(),
        scope: args.scope.unwrap_or_default(),
        manifest: manifest.into(),
        endpoint: Some(endpoint.into()),
        protocol_version: args.protocol_version,
        reauthenticated: args.reauthenticated,
        ..ObserveRequest::default()
    };
    let response = daemon
        .connection
        .reports()
        .observe(request)
        .await
        .with_context(|| format!("{file} was not observed"))?;
    print(&args.name, response.into_inner(), out)
}

/// Shows what came of a report about the server `name`.
pub fn print(name: &str, response: ObserveResponse, out: &mut Output) -> Result<Exit> {
    let ObserveResponse { server_id, items, pinned, announced, alerts, standing } = response;
    let mut parts = Vec::new();
    for (number, text) in [
        (pinned as usize, format!("{} pinned at first sight", count(pinned as usize, "item"))),
        (announced.len(), format!("{} as announced", count(announced.len(), "change"))),
        (alerts.len(), count(alerts.len(), "new alert")),
        (standing.len(), format!("{} still standing", count(standing.len(), "earlier alert"))),
    ] {
        parts.extend((number > 0).then_some(text));
    }
    if parts.is_empty() {
        parts.push(format!("{}, nothing to report", count(items as usize, "item")));
    }
    let mut all = [alerts, standing].concat();
    render::worst_first(&mut all);
    out.records(&all)?;
    render::alerts(out, &all)?;
    out.line(format_args!("{name}: {}", parts.join(", ")))?;
    if pinned > 0 {
        out.line(format_args!("server id: {server_id}"))?;
    }
    if all.iter().filter(|alert| !render::has_content(alert)).count() > 1 {
        out.line(format_args!(
            "If this is an upgrade that you expect: sentinelctl accept --server {server_id:.19}"
        ))?;
    }
    Ok(Exit::alerts_if(!all.is_empty()))
}
