//! Lists a stdio server's tools under watch: `cargo run -p sentinel-agent --example list_tools -- NAME COMMAND…`

use std::{env, error::Error, io, process::Stdio};

use rmcp::ServiceExt;
use sentinel_agent::Watch;
use tokio::process::Command;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(io::stderr).init();
    let mut words = env::args().skip(1);
    let (name, program) = words.next().zip(words.next()).ok_or("usage: list_tools NAME COMMAND…")?;
    let mut server = Command::new(program)
        .args(words)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let (stdout, stdin) = server.stdout.take().zip(server.stdin.take()).ok_or("the server has no pipes")?;

    let (transport, recording) = Watch::new(name).pipes(stdout, stdin);
    let client = ().serve(transport).await?;
    for tool in client.list_all_tools().await? {
        println!("{:?}", tool.name);
    }
    client.cancel().await?;
    recording.finish();
    Ok(())
}
