//! `alerts`: lists them, and follows new ones across restarts of the daemon.

use std::{io, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
};
use sentinel_core::Severity;
use sentinel_proto::v1::ListAlertsRequest;
use sentinel_sdk::Connection;
use tonic::{Code, Status};

use crate::{
    Exit,
    daemon::Daemon,
    output::{self, Output},
    render, time,
};

const RECONNECT: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// Only those raised at or after TIME
    #[arg(long, value_name = "TIME", value_parser = time::parse_past)]
    since: Option<Timestamp>,
    /// Then wait for new ones
    #[arg(long, short)]
    follow: bool,
    /// Only those that wait for a decision, with older ones of an item folded under its newest
    #[arg(long)]
    open: bool,
    /// Only those of one server
    #[arg(long)]
    server: Option<String>,
    /// INFO, LOW, MEDIUM, HIGH or CRITICAL
    #[arg(long, value_name = "LEVEL")]
    min_severity: Option<Severity>,
    /// Also those that a suppression hides
    #[arg(long)]
    suppressed: bool,
}

pub async fn run(args: Args, daemon: Daemon, out: &mut Output) -> Result<Exit> {
    let mut request = ListAlertsRequest {
        server: args.server,
        since: args.since.map(|since| since.to_string()),
        min_severity: args.min_severity.map(|level| level.to_string()),
        only_open: args.open,
        with_suppressed: args.suppressed,
        after_id: None,
        follow: args.follow,
    };
    if args.follow {
        return tokio::select! {
            result = follow(daemon, request, out) => result,
            () = reader_left() => Err(io::Error::from(io::ErrorKind::BrokenPipe).into()),
        };
    }
    print(&daemon.connection, &mut request, out).await?;
    if request.after_id.is_none() {
        out.line(if args.open { "No open alerts." } else { "No alerts." })?;
    }
    Ok(Exit::alerts_if(request.after_id.is_some()))
}

/// Keeps `request.after_id` at the last alert printed.
async fn print(connection: &Connection, request: &mut ListAlertsRequest, out: &mut Output) -> Result<()> {
    let mut pages = connection.operator().list_alerts(request.clone()).await?.into_inner();
    // An alert can fold under one on a later page.
    let folds = out.is_text() && request.only_open && !request.follow;
    let mut held = Vec::new();
    while let Some(page) = pages.message().await? {
        // A test alert has no place in the order.
        request.after_id = page
            .alerts
            .last()
            .map(|alert| alert.id.clone())
            .filter(|id| id != "0")
            .or(request.after_id.take());
        if folds {
            held.extend(page.alerts);
        } else {
            out.records(&page.alerts)?;
            render::alerts(out, &page.alerts)?;
            out.flush()?;
        }
    }
    Ok(render::folded_alerts(out, held)?)
}

/// Waits for a daemon that has gone rather than starting one: whoever stopped it may have a reason.
async fn follow(daemon: Daemon, mut request: ListAlertsRequest, out: &mut Output) -> Result<Exit> {
    let mut connection = daemon.connection;
    loop {
        if let Err(error) = print(&connection, &mut request, out).await {
            let is_final = |status: &Status| {
                matches!(status.code(), Code::InvalidArgument | Code::NotFound | Code::FailedPrecondition)
            };
            if error.downcast_ref().is_none_or(is_final) {
                return Err(error);
            }
        }
        output::warning("lost sentineld; waiting for it to come back");
        connection = loop {
            tokio::time::sleep(RECONNECT).await;
            if let Ok(connection) = Connection::open(&daemon.paths).await {
                break connection;
            }
        };
    }
}

/// Ends when standard output is a pipe that has lost its reader, as in `alerts --follow | head -1`.
async fn reader_left() {
    let (left, has_left) = tokio::sync::oneshot::channel();
    // With no event asked for, poll(2) returns only on an error or a hang-up.
    std::thread::spawn(|| {
        while poll(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], None) == Err(Errno::INTR) {}
        left.send(())
    });
    let _ = has_left.await;
}
