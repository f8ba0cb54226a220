//! MCP on the wire. Nothing here knows of the daemon.
//!
//! [`Lines`] cuts a stdio stream into messages, an [`Observer`] follows both directions of any transport and
//! says which definitions the client received, and [`probe`] is a client that lists everything once.
//! [`http`] carries a stdio client's messages to a remote server.

pub mod feed;
pub mod http;
mod id;
mod lines;
mod list;
mod network;
pub mod oauth;
pub mod observer;
pub mod probe;
mod skim;
mod stdio;
mod traffic;

pub use lines::{Line, Lines};
pub use list::List;
pub use observer::{Definitions, Event, Observer, Subject};
pub use traffic::Traffic;

/// The longest message that is read, which is also the largest manifest that can be judged.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;
