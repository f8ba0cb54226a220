//! Reports the definitions that an `rmcp` client receives to `sentineld`, which judges them.
//!
//! Traffic passes unchanged and never waits for us. Nothing here returns an error: trouble is a `tracing` warning.
//!
//! ```no_run
//! # async fn run(stdout: tokio::process::ChildStdout, stdin: tokio::process::ChildStdin) {
//! use rmcp::ServiceExt;
//!
//! let (transport, recording) = sentinel_agent::Watch::new("files").pipes(stdout, stdin);
//! let client = ().serve(transport).await;
//! // Before the process exits:
//! recording.finish();
//! # }
//! ```

mod messages;
mod pipe;
mod recording;
mod reporter;

use std::path::PathBuf;

pub use messages::Watched;
pub use pipe::Pipe;
pub use recording::Recording;

/// Which server one connection is to, and which daemon hears of it.
#[derive(Clone)]
pub struct Watch {
    name: String,
    scope: String,
    url: Option<String>,
    config: Option<PathBuf>,
}

impl Watch {
    /// `name` is yours for the server, never what it calls itself. With the scope, it is the server's identity.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), scope: String::new(), url: None, config: None }
    }

    /// Tells apart servers of one name, such as those of two agents.
    pub fn scope(self, scope: impl Into<String>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Pins where a remote server is. Its path and the values in its query leave this process only as digests.
    pub fn url(self, url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..self }
    }

    /// The daemon's config file, if it is not the default one.
    pub fn config(self, file: impl Into<PathBuf>) -> Self {
        Self { config: Some(file.into()), ..self }
    }

    /// Wraps a byte stream, such as a child's output and input. The pair is an `rmcp` transport, and definitions
    /// are reported exactly as the server sent them.
    pub fn pipes<R, W>(self, read: R, write: W) -> ((Pipe<R>, Pipe<W>), Recording) {
        let (copier, recording) = Recording::start(self);
        ((Pipe::new(read, copier.clone()), Pipe::new(write, copier)), recording)
    }

    /// Wraps any transport, such as Streamable HTTP. Its messages are already parsed, and `rmcp` has dropped the
    /// tool fields that it does not know, so those are neither scanned nor pinned. Prefer [`Self::pipes`].
    pub fn transport<T>(self, inner: T) -> (Watched<T>, Recording) {
        let (copier, recording) = Recording::start(self);
        (Watched::new(inner, copier), recording)
    }
}
