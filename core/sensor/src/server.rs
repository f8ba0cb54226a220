//! A server's identity: the name that its user gave it, within a scope. What it calls itself plays no part.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::excerpt;

const MAX_NAME_BYTES: usize = 256;
const MAX_SCOPE_BYTES: usize = 8192;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Server {
    pub id: ServerId,
    pub name: String,
    pub scope: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("a server's name must be 1 to {MAX_NAME_BYTES} bytes long")]
    Name,
    #[error("a scope may be at most {MAX_SCOPE_BYTES} bytes long")]
    Scope,
    #[error("not a server id: expected sha256: and 64 hex digits, as `sentinelctl status SERVER` prints")]
    Id,
}

impl Server {
    pub fn new(name: &str, scope: &str) -> Result<Self, ServerError> {
        if name.trim().is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(ServerError::Name);
        }
        if scope.len() > MAX_SCOPE_BYTES {
            return Err(ServerError::Scope);
        }
        Ok(Self::identified(name, scope))
    }

    /// For a name from a file that someone else may have written. It is made to fit, never refused, so that no
    /// name keeps a server from being watched.
    pub fn labelled(name: &str, scope: &str) -> Self {
        let fitted = |text: &str, limit: usize| match text.len() <= limit {
            true => text.to_owned(),
            false => format!("{}{:.32}", excerpt(text, 40), hex::encode(Sha256::digest(text))),
        };
        let name = if name.trim().is_empty() { format!("{name:?}") } else { name.to_owned() };
        Self::identified(&fitted(&name, MAX_NAME_BYTES), &fitted(scope, MAX_SCOPE_BYTES))
    }

    /// The agent client that the scope belongs to, if it is one from a config file.
    pub fn client(&self) -> Option<&str> {
        Some(self.scope.split_once(':')?.0)
    }

    fn identified(name: &str, scope: &str) -> Self {
        // The length keeps scope "a" with name "bc" apart from scope "ab" with name "c".
        let digest = Sha256::digest(format!("{}:{scope}{name}", scope.len()));
        let id = ServerId(format!("sha256:{}", hex::encode(digest)));
        Self { id, name: name.to_owned(), scope: scope.to_owned() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ServerId(String);

impl ServerId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ServerId {
    type Err = ServerError;

    fn from_str(text: &str) -> Result<Self, ServerError> {
        let id = text.trim().to_ascii_lowercase();
        let digits = id.strip_prefix("sha256:").ok_or(ServerError::Id)?;
        hex::decode_to_slice(digits, &mut [0; 32]).map_err(|_| ServerError::Id)?;
        Ok(Self(id))
    }
}

impl TryFrom<String> for ServerId {
    type Error = ServerError;

    fn try_from(text: String) -> Result<Self, ServerError> {
        text.parse()
    }
}

impl fmt::Display for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
