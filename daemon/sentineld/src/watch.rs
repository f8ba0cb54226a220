//! Tells when any of a set of files may have changed, however it is saved and whether or not it exists yet.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use crate::daemon::lock;

/// Saving takes several steps, and a file that is read between them looks empty.
const SETTLE: Duration = Duration::from_millis(40);
/// A file that is written without pause is still read now and then.
const MAX_SETTLES: usize = 25;

pub struct FileWatch {
    watcher: RecommendedWatcher,
    folders: BTreeSet<PathBuf>,
    targets: Arc<Mutex<BTreeSet<PathBuf>>>,
    changed: Arc<Notify>,
}

impl FileWatch {
    pub fn new() -> notify::Result<Self> {
        let (targets, changed) = (Arc::new(Mutex::new(BTreeSet::<PathBuf>::new())), Arc::new(Notify::new()));
        let handler = {
            let (targets, changed) = (targets.clone(), changed.clone());
            move |event: notify::Result<Event>| {
                let concerns = |path: &PathBuf| {
                    lock(&targets).iter().any(|it| it.starts_with(path) || path.starts_with(it))
                };
                if event.map_or(true, |event| event.need_rescan() || event.paths.iter().any(concerns)) {
                    changed.notify_one();
                }
            }
        };
        let watcher =
            RecommendedWatcher::new(handler, Config::default().with_event_kinds(EventKindMask::CORE))?;
        Ok(Self { watcher, folders: BTreeSet::new(), targets, changed })
    }

    /// Watches these files, and the entries of these folders, in place of any earlier ones. Call it before
    /// each reading, because folders and links come and go.
    pub fn aim(&mut self, paths: &[PathBuf]) -> notify::Result<()> {
        // Editors replace a file rather than write to it, so it is the folder that is watched. A link, as
        // from a dotfiles repository, is watched at both ends.
        let ends = |path: &PathBuf| {
            let mut above = path.ancestors().skip(1);
            let here = above
                .find_map(|folder| Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?)));
            here.into_iter().chain(path.canonicalize())
        };
        let targets: BTreeSet<_> = paths.iter().flat_map(ends).collect();
        let nearest =
            |target: &PathBuf| target.ancestors().find(|folder| folder.is_dir()).map(Path::to_owned);
        let folders: BTreeSet<_> = targets.iter().filter_map(nearest).collect();
        *lock(&self.targets) = targets;
        for old in std::mem::replace(&mut self.folders, folders).difference(&self.folders) {
            // It fails only for a folder that is gone, and its watch with it.
            let _ = self.watcher.unwatch(old);
        }
        let watched =
            self.folders.iter().map(|folder| self.watcher.watch(folder, RecursiveMode::NonRecursive));
        watched.fold(Ok(()), Result::and)
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
        for _ in 0..MAX_SETTLES {
            if tokio::time::timeout(SETTLE, self.changed.notified()).await.is_err() {
                break;
            }
        }
    }
}
