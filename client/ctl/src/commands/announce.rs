//! `announce`: changes that are declared in advance.

use anyhow::Result;
use jiff::Timestamp;
use sentinel_core::announcement::ExpectedChange;
use sentinel_proto::v1::{
    AnnounceRequest, Announcement, ListAnnouncementsRequest, RevokeAnnouncementRequest,
};

use crate::{
    Exit,
    daemon::Daemon,
    output::{self, Output},
    render, time,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Declare a change; whatever goes beyond the declaration still alerts
    #[command(after_help = "Examples:
  sentinelctl announce add --server files --tool read_file --expected-change 'add param encoding' --valid-until 2h
  sentinelctl announce add --server files --expected-change any --valid-until 17:00 --note 'upgrade to 2.0'")]
    Add(AddArgs),
    /// List announcements and what became of them
    List,
    /// End an announcement now
    Revoke { id: String },
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("which").required(true).args(["server_id", "server"])))]
pub struct AddArgs {
    /// The server's id
    #[arg(long, value_name = "ID")]
    server_id: Option<String>,
    /// The server's name, or its id or a prefix of that
    #[arg(long)]
    server: Option<String>,
    /// Only this tool; otherwise every item
    #[arg(long, value_name = "T")]
    tool: Option<String>,
    /// "add param NAME", "remove param NAME", "change description", "change schema", "change annotations",
    /// "add tool", "remove tool", "change endpoint", "bump version" or "any"; repeatable
    #[arg(long, value_name = "TEXT", required = true)]
    expected_change: Vec<ExpectedChange>,
    /// When it expires
    #[arg(long, value_name = "TIME", value_parser = time::parse_future, allow_hyphen_values = true)]
    valid_until: Timestamp,
    /// Why, for the record
    #[arg(long)]
    note: Option<String>,
}

pub async fn run(command: Command, daemon: &Daemon, out: &mut Output) -> Result<Exit> {
    let mut operator = daemon.operator();
    let announcements = match command {
        Command::Add(args) => {
            let request = AnnounceRequest {
                server: args.server_id.or(args.server).unwrap_or_default(),
                tool: args.tool,
                expected_changes: args.expected_change.iter().map(ToString::to_string).collect(),
                valid_until: args.valid_until.to_string(),
                note: args.note.unwrap_or_default(),
            };
            let announcement = operator.announce(request).await?.into_inner();
            if announcement.state == "expired" {
                output::warning(
                    "--valid-until is already past: the announcement is stored, expired, and covers nothing",
                );
            }
            vec![announcement]
        }
        Command::List => {
            operator.list_announcements(ListAnnouncementsRequest {}).await?.into_inner().announcements
        }
        Command::Revoke { id } => {
            vec![operator.revoke_announcement(RevokeAnnouncementRequest { id }).await?.into_inner()]
        }
    };
    out.records(&announcements)?;
    if announcements.is_empty() {
        out.line("No announcements.")?;
    }
    for Announcement { id, state, server, tool, expected_changes, valid_until, note, used_for, .. } in
        announcements
    {
        let target = tool.map_or_else(|| server.clone(), |tool| format!("tool {tool} of {server}"));
        let (changes, until) = (expected_changes.join(", "), time::local(&valid_until));
        out.line(format_args!("announcement {id} ({state}): {changes} for {target}, until {until}"))?;
        if !note.is_empty() {
            out.line(format_args!("  note: {note}"))?;
        }
        if !used_for.is_empty() {
            let items: Vec<_> = used_for.into_iter().map(|used| used.item).collect();
            out.line(format_args!("  used for: {}", render::some_of(&items)))?;
        }
    }
    Ok(Exit::Clean)
}
