//! What MCP requests and OAuth requests have in common.

use reqwest::{Client, ClientBuilder};
use url::{Host, Url};

pub fn client_builder() -> ClientBuilder {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().user_agent(concat!("mcp-schema-sentinel/", env!("CARGO_PKG_VERSION")))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}
