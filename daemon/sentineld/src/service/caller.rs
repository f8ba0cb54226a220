//! Who is asking for a change of trust.

use std::{fs, io};

use tonic::{Request, Status, transport::server::UdsConnectInfo};

/// Process ids are reused, so a chain read while processes come and go could in theory be a loop.
const MAX_ANCESTORS: usize = 1024;
const RECORDED_ANCESTORS: usize = 8;

struct Process {
    pid: i32,
    parent: i32,
    name: String,
}

impl Process {
    /// See proc_pid_stat(5). The name may itself hold spaces and parentheses.
    fn read(pid: i32) -> io::Result<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat"))?;
        let stat = String::from_utf8_lossy(&stat);
        let parsed =
            stat.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')')).and_then(|(name, fields)| {
                Some(Self {
                    pid,
                    parent: fields.split_whitespace().nth(1)?.parse().ok()?,
                    name: name.to_owned(),
                })
            });
        parsed.ok_or_else(|| io::Error::other("unexpected format"))
    }
}

/// The caller and its ancestors by name and process id, for the history. Arguments may hold secrets and are
/// left out.
pub fn authorize<T>(request: &Request<T>) -> Result<String, Status> {
    let peer = request.extensions().get::<UdsConnectInfo>().and_then(|info| info.peer_cred?.pid());
    let ancestry = ancestry(peer.unwrap_or_default()).map_err(|error| {
        Status::permission_denied(format!(
            "a change of trust is refused from a caller whose ancestry cannot be read ({error}); use a terminal \
             outside any container or sandbox"
        ))
    })?;
    let names: Vec<_> =
        ancestry.iter().take(RECORDED_ANCESTORS).map(|it| format!("{}[{}]", it.name, it.pid)).collect();
    Ok(names.join(" < "))
}

fn ancestry(pid: i32) -> io::Result<Vec<Process>> {
    let mut chain = vec![Process::read(pid)?];
    while let Some(child) = chain.last().filter(|child| child.parent != 0) {
        match Process::read(child.parent) {
            Ok(_) if chain.len() == MAX_ANCESTORS => return Err(io::Error::other("too many ancestors")),
            Ok(parent) => chain.push(parent),
            // A parent that exits is replaced. One that stays and cannot be seen is another user's (hidepid).
            Err(_) if Process::read(child.pid)?.parent == child.parent => break,
            Err(error) => return Err(error),
        }
    }
    Ok(chain)
}
