//! Where a remote server is, and what to send it. No error repeats a URL or a value, since those hold secrets.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

const MAX_HEADERS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Streamable,
    /// HTTP+SSE, of revision 2024-11-05.
    Sse,
}

/// It holds secrets in clear.
pub struct Remote {
    pub(super) name: String,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    /// Without one, HTTP+SSE is tried when the server refuses Streamable HTTP.
    pub transport: Option<Transport>,
}

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("the URL is not one such as https://example.com/mcp")]
    Url,
    #[error("a header's name is empty or has a character that HTTP forbids")]
    HeaderName,
    #[error("the value of the header {0} has a character that HTTP forbids")]
    HeaderValue(HeaderName),
    #[error("there are more than {MAX_HEADERS} headers")]
    TooManyHeaders,
}

impl Remote {
    /// `name` is the person's name for the server, for use in errors.
    pub fn new(name: &str, url: &str) -> Result<Self, RemoteError> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self {
            name: name.to_owned(),
            url: url.ok_or(RemoteError::Url)?,
            headers: HeaderMap::new(),
            transport: None,
        })
    }

    pub fn add_header(&mut self, name: &str, value: &str) -> Result<(), RemoteError> {
        if self.headers.len() >= MAX_HEADERS {
            return Err(RemoteError::TooManyHeaders);
        }
        let name = HeaderName::try_from(name.trim()).map_err(|_| RemoteError::HeaderName)?;
        let mut value =
            HeaderValue::try_from(value.trim()).map_err(|_| RemoteError::HeaderValue(name.clone()))?;
        value.set_sensitive(true);
        self.headers.append(name, value);
        Ok(())
    }
}
