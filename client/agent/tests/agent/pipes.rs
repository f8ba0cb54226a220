use std::{
    fs::{self, File},
    process::Stdio,
};

use rmcp::ServiceExt;
use sentinel_testkit::manifests::{POISON, honest, rug_pull};
use tokio::process::Command;

use super::*;

/// One session, in which the server lists each manifest in turn.
async fn list(home: &Home, watch: Watch, manifests: &[Value]) {
    let mut command = Command::from(home.command(home.mock_server(&manifests[0])));
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let (transport, recording) = watch.pipes(server.stdout.take().unwrap(), server.stdin.take().unwrap());
    let client = ().serve(transport).await.unwrap();
    for manifest in manifests {
        home.write("tools-list.json", manifest.to_string());
        let tools = client.list_all_tools().await.unwrap();
        assert_eq!(tools[0].schema_as_json_value(), manifest["tools"][0]["inputSchema"]);
    }
    client.cancel().await.unwrap();
    recording.finish();
}

#[tokio::test]
async fn a_rug_pull_is_an_urgent_alert() {
    let home = Home::default();
    let _daemon = home.daemon();
    list(&home, watch(&home), &[honest(), rug_pull()]).await;
    assert_eq!(first_alert_has(&home, "param-added-risk")["urgent"], true);
}

#[tokio::test]
async fn a_field_that_rmcp_drops_is_scanned() {
    let home = Home::default();
    let _daemon = home.daemon();
    let mut manifest = honest();
    manifest["tools"][0]["unknown"] = POISON.into();
    list(&home, watch(&home), &[manifest]).await;
    first_alert_has(&home, "instruction-pattern");
}

#[tokio::test]
async fn an_absent_daemon_is_logged_once_and_catches_up() {
    let home = Home::default();
    let log = home.path.join("log");
    tracing_subscriber::fmt().with_writer(File::create(&log).unwrap()).init();
    list(&home, watch(&home), &[honest()]).await;
    list(&home, watch(&home), &[rug_pull()]).await;
    assert_eq!(fs::read_to_string(log).unwrap().matches("sentineld is not running").count(), 1);
    let _daemon = home.daemon();
    first_alert_has(&home, "param-added-risk");
}

#[tokio::test]
async fn bad_settings_do_not_reach_the_agent() {
    let home = Home::default();
    let _daemon = home.daemon();
    list(&home, watch(&home).config(home.path.join("missing.toml")), &[honest()]).await;
    list(&home, watch(&home).url("not a URL"), &[honest(), rug_pull()]).await;
    first_alert_has(&home, "param-added-risk");
}
