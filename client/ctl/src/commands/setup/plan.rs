//! What `setup` would do to each entry, and why it leaves the others alone.

use std::{fs, path::Path, process::Command};

use sentinel_configs::clients::{Entry, Level};
use sentinel_sdk::{Setup, clients};
use serde::Serialize;

#[derive(Debug, Clone, Copy, Default)]
pub struct Wish {
    pub undo: bool,
    pub committed: bool,
    pub managed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "action", content = "reason", rename_all = "lowercase")]
pub enum Action {
    Wrap,
    Unwrap,
    /// It is as it should be already.
    Keep,
    Skip(String),
}

pub fn decide(entry: &Entry, wish: Wish, setup: &Setup) -> Action {
    match () {
        () if wish.undo && entry.taps.is_empty() => Action::Keep,
        () if wish.undo && entry.command.is_empty() => {
            Action::Skip("it is remote, and its tap was put in by hand".to_owned())
        }
        () if wish.undo => Action::Unwrap,
        () if setup.is_tapped(entry) => Action::Keep,
        () => obstacle(entry, wish, setup).map_or(Action::Wrap, Action::Skip),
    }
}

fn obstacle(entry: &Entry, wish: Wish, setup: &Setup) -> Option<String> {
    let Some(program) = entry.command.first().filter(|_| entry.url.is_none()) else {
        let tap = setup.tap_for(&entry.server);
        let words = tap.0.iter().take(tap.0.len().saturating_sub(1)).map(|word| format!("{word:?} "));
        let words: String = words.collect();
        return Some(format!("it is remote; to watch it, make its command {words}\"--url\" URL"));
    };
    let has_allow_list =
        |(file, word): (&str, &str)| fs::read_to_string(file).is_ok_and(|text| text.contains(word));
    let reason = match entry.file.level {
        Level::Managed if !wish.managed => "its file is managed (--include-managed wraps it)",
        _ if !wish.managed && entry.file.client.allow_list.is_some_and(has_allow_list) => {
            "a managed allow list matches its exact command (--include-managed wraps it)"
        }
        Level::Project(_) if !wish.committed && is_committed(&entry.file.path) => {
            "its file is committed, and other people lack the tap (--include-committed wraps it)"
        }
        _ if entry.field("sandboxEnabled") == Some("true") => {
            "it runs in the client's sandbox, from which the tap cannot report"
        }
        _ if entry.env.iter().any(|(name, _)| name == "HOME") => {
            "it sets HOME, so the tap would report to another daemon"
        }
        _ if program.contains(' ') && !program.contains('$') && !Path::new(program).exists() => {
            "its whole command line is in one string; move the arguments to `args`"
        }
        _ if entry.server.name.contains(['$', '{']) || entry.server.scope.contains(['$', '{']) => {
            "the client would take its name or folder for a placeholder"
        }
        _ => {
            // Tried now, so that the plan promises nothing that the edit would refuse.
            let bytes = clients::read_bytes(&entry.file.path).ok()??;
            return entry
                .file
                .with_tap(&bytes, &entry.server.id, Some(&setup.tap_for(&entry.server)))
                .err()
                .map(|it| it.to_string());
        }
    };
    Some(reason.to_owned())
}

/// If git cannot tell, a file in a repository counts as committed.
fn is_committed(file: &Path) -> bool {
    let Some(folder) = file.parent().filter(|_| file.ancestors().any(|above| above.join(".git").exists()))
    else {
        return false;
    };
    // A checkout's own settings could otherwise name a command for git to run.
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "--literal-pathspecs", "-C"])
        .arg(folder)
        .args(["ls-files", "--"])
        .arg(file);
    git.output().map_or(true, |listed| !listed.status.success() || !listed.stdout.is_empty())
}
