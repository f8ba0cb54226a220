//! Receives the browser's redirect on loopback (RFC 8252, section 7.3).

use std::{collections::HashMap, io, net::Ipv4Addr, time::Duration};

use oauth2::CsrfToken;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use url::{Url, form_urlencoded};

/// Browsers send along the cookies of everything else on loopback.
const MAX_REQUEST_BYTES: u64 = 256 << 10;
const MAX_CONNECTIONS: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Parameters = HashMap<String, String>;

pub(super) struct Callback {
    listener: TcpListener,
    pub url: Url,
}

impl Callback {
    pub async fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let url = format!("http://{}/callback", listener.local_addr()?).parse().map_err(io::Error::other)?;
        Ok(Self { listener, url })
    }

    /// Any page or user can call this port, so only a request with our `state` ends the wait.
    pub async fn wait(self, state: &CsrfToken) -> io::Result<Parameters> {
        // Browsers open spare connections and leave them silent.
        let mut visits = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if visits.len() < MAX_CONNECTIONS => {
                    visits.spawn(timeout(REQUEST_TIMEOUT, visit(accepted?.0, state.clone())));
                }
                Some(visited) = visits.join_next() => {
                    if let Ok(Ok(Some(parameters))) = visited {
                        return Ok(parameters);
                    }
                }
            }
        }
    }
}

/// The page repeats nothing from the request.
async fn visit(mut stream: TcpStream, state: CsrfToken) -> Option<Parameters> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).split(b'\n');
    let first = lines.next_segment().await.ok()??;
    // Closing on unread headers would reset the connection before the page is shown.
    while !lines.next_segment().await.ok()??.trim_ascii().is_empty() {}
    let query =
        first.strip_prefix(b"GET /callback?").and_then(|rest| rest.split(|byte| *byte == b' ').next());
    let parameters: Parameters = form_urlencoded::parse(query.unwrap_or_default()).into_owned().collect();
    let is_ours = parameters.get("state").is_some_and(|given| CsrfToken::new(given.clone()) == state);
    let (status, text) = match is_ours {
        true => ("200 OK", "sentinelctl has the answer. Close this page; the terminal shows the result.\n"),
        false => ("400 Bad Request", "This is not the login that sentinelctl is waiting for.\n"),
    };
    let page = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n\
         Cache-Control: no-store\r\nConnection: close\r\n\r\n{text}",
        text.len()
    );
    let _ = stream.write_all(page.as_bytes()).await;
    is_ours.then_some(parameters)
}
