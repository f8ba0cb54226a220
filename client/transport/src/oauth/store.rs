//! One server's files in `tokens/`. A grant is replaced by renaming, so only writers need the lock.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use sha2::{Digest, Sha256};
use url::{Position, Url};

use super::{Error, grant::Grant, web};

const LOCK_POLL: Duration = Duration::from_millis(10);

#[derive(Debug, Clone)]
pub(super) struct Store {
    folder: PathBuf,
    grant: PathBuf,
    /// Exists from a login until that is acknowledged. As a file of its own it can go without the lock.
    fresh: PathBuf,
}

/// The right to write, until it is dropped or its process ends.
pub(super) struct Locked<'s> {
    store: &'s Store,
    _file: File,
}

impl Store {
    pub fn new(data_dir: &Path, server: &Url) -> Self {
        let folder = data_dir.join("tokens");
        let stem = folder.join(hex::encode(Sha256::digest(&server[..Position::AfterQuery])));
        Self { folder, grant: stem.with_extension("json"), fresh: stem.with_extension("fresh") }
    }

    pub fn read(&self) -> Result<Option<Grant>, Error> {
        match fs::read(&self.grant) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(at(&self.grant)(error)),
            // The parser's message could quote a token.
            Ok(bytes) => {
                serde_json::from_slice(&bytes).map(Some).map_err(|_| Error::Damaged(self.grant.clone()))
            }
        }
    }

    pub fn is_fresh(&self) -> bool {
        self.fresh.exists()
    }

    pub fn acknowledge(&self) -> Result<(), Error> {
        remove(&self.fresh)
    }

    /// The lock's file is never deleted: two processes could then each lock a different one.
    pub async fn lock(&self) -> Result<Locked<'_>, Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder).map_err(at(&self.folder))?;
        // This also fails on a folder that another user prepared.
        fs::set_permissions(&self.folder, Permissions::from_mode(0o700)).map_err(at(&self.folder))?;
        let path = self.grant.with_extension("lock");
        let file = open_private(&path)?;
        let deadline = Instant::now() + web::TIMEOUT * 2;
        // Polled, because a thread that blocks on it could not be cancelled.
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Locked { store: self, _file: file }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    tokio::time::sleep(LOCK_POLL).await
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(at(&path)(io::Error::other("another process keeps it locked")));
                }
                Err(TryLockError::Error(error)) => return Err(at(&path)(error)),
            }
        }
    }
}

impl Locked<'_> {
    /// Synced, since the grant that it replaces is spent.
    pub fn write(&self, grant: &Grant) -> Result<(), Error> {
        let Store { folder, grant: path, .. } = self.store;
        let draft = self.draft();
        let mut file = open_private(&draft)?;
        let mut replace = || {
            file.write_all(&serde_json::to_vec(grant)?)?;
            file.sync_all()?;
            fs::rename(&draft, path)?;
            File::open(folder)?.sync_all()
        };
        replace().map_err(at(path))
    }

    pub fn mark_fresh(&self) -> Result<(), Error> {
        open_private(&self.store.fresh).map(drop)
    }

    pub fn delete(&self) -> Result<(), Error> {
        [&self.store.grant, &self.store.fresh, &self.draft()].into_iter().try_for_each(|path| remove(path))
    }

    /// Its name is fixed, so that a crash leaves no token where a logout would miss it.
    fn draft(&self) -> PathBuf {
        self.store.grant.with_extension("new")
    }
}

fn open_private(path: &Path) -> Result<File, Error> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path).map_err(at(path))
}

fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(at(path)(error)),
        _ => Ok(()),
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause }
}
