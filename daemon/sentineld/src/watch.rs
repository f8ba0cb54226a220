//! Tells when any of a set of files may have changed, however it is saved and whether or not it exists yet.

use std::{
    collections::BTreeSet,
    path::{self, Component, Path, PathBuf},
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
/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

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
        // Editors replace a file rather than write to it, so it is the folder that is watched.
        let targets: BTreeSet<_> = paths.iter().flat_map(|path| links_and_end(path)).collect();
        let nearest = |target: &PathBuf| {
            target.ancestors().find(|folder| folder.is_dir() && !folder.is_symlink()).map(Path::to_owned)
        };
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

/// Each link on the way to `path`, as from a dotfiles repository, and where they lead, even if nothing is there.
fn links_and_end(path: &Path) -> Vec<PathBuf> {
    let mut ahead = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let (mut found, mut reached) = (Vec::new(), PathBuf::new());
    loop {
        let mut components = ahead.components();
        match components.next() {
            Some(Component::ParentDir) => _ = reached.pop(),
            Some(Component::CurDir) => {}
            Some(component) => reached.push(component),
            None => break,
        }
        ahead = components.as_path().to_owned();
        if let Some(target) = reached.read_link().ok().filter(|_| found.len() < MAX_LINKS) {
            found.push(reached.clone());
            reached.pop();
            ahead = target.join(ahead);
        }
    }
    found.push(reached);
    found
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    async fn notices(path: PathBuf, change: impl FnOnce()) -> bool {
        let mut watch = FileWatch::new().unwrap();
        watch.aim(&[path]).unwrap();
        change();
        tokio::time::timeout(Duration::from_secs(10), watch.changed()).await.is_ok()
    }

    #[tokio::test]
    async fn a_file_that_appears_behind_a_dangling_link_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        ["home", "dotfiles"].iter().for_each(|name| fs::create_dir(at(name)).unwrap());
        symlink("../dotfiles/mcp.json", at("home/mcp.json")).unwrap();
        assert!(notices(at("home/mcp.json"), || fs::write(at("dotfiles/mcp.json"), "{}").unwrap()).await);
    }

    #[tokio::test]
    async fn a_linked_folder_that_is_pointed_elsewhere_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        for (link, target) in [("current", "one"), ("next", "two")] {
            fs::create_dir(at(target)).unwrap();
            symlink(at(target), at(link)).unwrap();
        }
        assert!(notices(at("current/mcp.json"), || fs::rename(at("next"), at("current")).unwrap()).await);
    }

    #[test]
    fn a_loop_of_links_ends() {
        let folder = tempfile::tempdir().unwrap();
        symlink("loop", folder.path().join("loop")).unwrap();
        assert_eq!(links_and_end(&folder.path().join("loop")).len(), MAX_LINKS + 1);
    }
}
