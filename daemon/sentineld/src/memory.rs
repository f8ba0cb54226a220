//! Gives memory back once the daemon is quiet. glibc keeps what was freed, which after one huge manifest is
//! hundreds of megabytes.

use std::{sync::Arc, time::Duration};

use crate::daemon::Daemon;

const QUIET: Duration = Duration::from_secs(2);

/// Call it before any thread starts. Only the first arena is ever trimmed whole.
pub fn use_one_arena() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "mallopt has no preconditions while there is one thread")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

pub async fn release_when_quiet(daemon: Arc<Daemon>) {
    loop {
        daemon.worked.notified().await;
        while tokio::time::timeout(QUIET, daemon.worked.notified()).await.is_ok() {}
        daemon.release_caches();
        #[cfg(target_env = "gnu")]
        #[expect(unsafe_code, reason = "malloc_trim has no preconditions")]
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
