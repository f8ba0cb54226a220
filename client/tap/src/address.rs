//! The options that name a remote server, and keeping their secrets out of the process list.

use std::{env, error::Error, io, os::unix::process::CommandExt, process::Command};

use sentinel_transport::http::{Remote, Transport};

use crate::Args;

/// Begins the names of the variables that stand in for arguments.
pub const OWN_VARIABLES: &str = "SENTINEL_TAP_";

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Address {
    /// A remote server, instead of a command
    #[arg(long, group = "server")]
    url: Option<String>,
    /// The variable that holds the URL
    #[arg(long, group = "server", hide = true)]
    url_env: Option<String>,
    /// Streamable HTTP or the older HTTP+SSE [default: http, and sse if the server refuses that]
    #[arg(long, value_name = "T", value_parser = ["http", "sse"], conflicts_with = "command")]
    transport: Option<String>,
    /// A header to send; repeatable
    #[arg(long, value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// A header whose value is in an environment variable; repeatable
    #[arg(long, value_name = "NAME=VAR", conflicts_with = "command")]
    header_env: Vec<String>,
}

impl Address {
    pub fn url(&self) -> Option<String> {
        self.url.clone().or_else(|| env::var(self.url_env.as_ref()?).ok())
    }

    /// As a config entry would have it: falling back to HTTP+SSE is no change of endpoint.
    pub fn transport(&self) -> &str {
        self.transport.as_deref().unwrap_or("http")
    }

    pub fn remote(&self, name: &str) -> Result<Remote, Box<dyn Error>> {
        let mut remote = Remote::new(name, &self.url().unwrap_or_default())?;
        remote.transport = self
            .transport
            .as_ref()
            .map(|it| if it == "sse" { Transport::Sse } else { Transport::Streamable });
        for header in &self.header {
            let (name, value) = header.split_once(':').ok_or("--header takes 'Name: value'")?;
            remote.add_header(name, value)?;
        }
        for header in &self.header_env {
            let (name, variable) = header.split_once('=').ok_or("--header-env takes Name=VARIABLE")?;
            // The variable is not named, in case a value was given in its place.
            let unset = |_| format!("the variable for the header {name} is not set");
            remote.add_header(name, &env::var(variable).map_err(unset)?)?;
        }
        Ok(remote)
    }
}

/// Starts the tap afresh with the URL and the headers in its environment, which other users cannot read.
/// Returns only if there is nothing to hide, or on failure.
pub fn hide(args: &Args) -> io::Result<()> {
    let address = &args.address;
    let Some(url) = address.url().filter(|_| address.url.is_some() || !address.header.is_empty()) else {
        return Ok(());
    };
    let mut tap = Command::new(env::current_exe()?);
    tap.arg(format!("--name={}", args.name));
    tap.args(args.scope.iter().map(|scope| format!("--scope={scope}")));
    if let Some(config) = &args.config {
        tap.arg("--config").arg(config);
    }
    tap.args(args.no_report.then_some("--no-report"));
    tap.args(address.transport.iter().map(|transport| format!("--transport={transport}")));
    tap.arg(format!("--url-env={OWN_VARIABLES}URL")).env(format!("{OWN_VARIABLES}URL"), url);
    for (place, (name, value)) in address.header.iter().filter_map(|it| it.split_once(':')).enumerate() {
        let variable = format!("{OWN_VARIABLES}HEADER_{place}");
        tap.arg(format!("--header-env={name}={variable}")).env(variable, value);
    }
    tap.args(address.header_env.iter().map(|header| format!("--header-env={header}")));
    Err(tap.exec())
}
