//! The claim on a data folder: its lock, and the socket that only the lock's holder may bind.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    os::unix::{
        fs::{FileTypeExt, MetadataExt, PermissionsExt},
        net::UnixStream,
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use notify::{RecursiveMode, Watcher};
use rustix::process::{Pid, Signal, kill_process};
use sentinel_sdk::{Paths, create_private_dir};
use tokio::net::UnixListener;

#[derive(Debug, thiserror::Error)]
#[error("another sentineld is already running on {}", .0.display())]
pub struct AlreadyRunning(PathBuf);

/// A daemon that a client started gives way to systemd's, which has taken over its socket. For that, it
/// leaves its process id in the lock file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Starter {
    Person,
    Client,
    Systemd,
}

pub struct Instance {
    lock: File,
    lock_path: PathBuf,
    bound: Option<(PathBuf, FileId)>,
}

impl Instance {
    pub async fn claim(paths: &Paths, starter: Starter) -> Result<Self> {
        create_private_dir(&paths.data_dir)?;
        let lock_path = paths.lock();
        let context = || format!("cannot lock {}", lock_path.display());
        let mut lock = File::options().create(true).append(true).open(&lock_path).with_context(context)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(&lock_path)
                    .ok()
                    .and_then(|pid| Pid::from_raw(pid.trim().parse().ok()?));
                let Some(holder) = holder.filter(|_| starter == Starter::Systemd) else {
                    return Err(AlreadyRunning(paths.data_dir.clone()).into());
                };
                kill_process(holder, Signal::TERM).with_context(context)?;
                lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock))
                    .await?
                    .with_context(context)?;
            }
            Err(TryLockError::Error(error)) => return Err(error).with_context(context),
        }
        // A full disk must not stop us here, before the hook can be told of it.
        let _ = lock.set_len(0);
        if starter == Starter::Client {
            let _ = writeln!(lock, "{}", std::process::id());
        }
        Ok(Self { lock, lock_path, bound: None })
    }

    /// The socket from systemd, if any, and the configured one, if that is another.
    pub fn listen(&mut self, socket: &Path, inherited: Option<UnixListener>) -> Result<Vec<UnixListener>> {
        let inherited_file = inherited.as_ref().and_then(|it| identity(it.local_addr().ok()?.as_pathname()?));
        let mut listeners = Vec::from_iter(inherited);
        if inherited_file.is_none() || inherited_file != identity(socket) {
            listeners.push(bind(socket).with_context(|| format!("cannot listen on {}", socket.display()))?);
            self.bound = identity(socket).map(|id| (socket.to_owned(), id));
        }
        Ok(listeners)
    }

    /// Ends when the lock file is gone, after which another daemon could claim a new folder of the same name.
    pub async fn deleted(&self) {
        let (changed, mut changes) = tokio::sync::watch::channel(());
        let watcher = notify::recommended_watcher(move |_| changed.send_replace(()));
        let watcher =
            watcher.and_then(|mut it| it.watch(&self.lock_path, RecursiveMode::NonRecursive).map(|()| it));
        while !self.is_deleted() {
            if watcher.is_err() || changes.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    fn is_deleted(&self) -> bool {
        self.lock.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some((socket, _)) = self.bound.as_ref().filter(|(socket, id)| identity(socket) == Some(*id)) {
            let _ = fs::remove_file(socket);
        }
    }
}

type FileId = (u64, u64);

fn identity(path: &Path) -> Option<FileId> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

fn bind(socket: &Path) -> Result<UnixListener> {
    socket.parent().map(create_private_dir).transpose()?;
    if let Ok(existing) = fs::symlink_metadata(socket) {
        if !existing.file_type().is_socket() {
            bail!("it exists and is not a socket");
        }
        if UnixStream::connect(socket).is_ok() {
            bail!(
                "something else listens there: the daemon of another data_dir, or systemd's sentineld.socket"
            );
        }
        fs::remove_file(socket)?;
    }
    let listener = UnixListener::bind(socket)?;
    fs::set_permissions(socket, fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}
