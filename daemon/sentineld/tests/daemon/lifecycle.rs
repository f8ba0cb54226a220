use std::{
    fs,
    os::unix::{fs::PermissionsExt, net::UnixDatagram},
};

use sentinel_sdk::{Connection, Paths};
use sentinel_testkit::{Home, PATIENCE, Ran, Running, manifests::honest};
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

use crate::{observe, request, state};

#[tokio::test]
async fn health_and_reflection_know_both_services() {
    let home = Home::default();
    let _daemon = home.daemon();
    let transport = home.connect().await.transport();
    let list = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut replies = ServerReflectionClient::new(transport.clone())
        .server_reflection_info(tokio_stream::once(list))
        .await
        .unwrap();
    let listed = format!("{:?}", replies.get_mut().message().await.unwrap());
    for service in ["sentinel.v1.Reports", "sentinel.v1.Operator"] {
        assert!(listed.contains(service), "{listed}");
        let health = HealthClient::new(transport.clone())
            .check(HealthCheckRequest { service: service.to_owned() })
            .await;
        assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);
    }
}

#[tokio::test]
async fn a_second_daemon_on_the_same_data_refuses_to_start() {
    let home = Home::default();
    let first = home.daemon();
    Ran::of(&mut home.command("sentineld")).exits(3).complains("already running");
    assert_eq!(state(&home.connect().await).await.pid, first.child.id());
}

#[tokio::test]
async fn a_daemon_does_not_take_the_socket_of_another_data_folder() {
    let home = Home::default();
    let first = home.daemon();
    let config = home.write("other.toml", format!("data_dir = 'other'\nsocket = {:?}", home.paths().socket));
    Ran::of(home.command("sentineld").arg("--config").arg(config))
        .exits(2)
        .complains("something else listens");
    assert_eq!(state(&home.connect().await).await.pid, first.child.id());
}

#[tokio::test]
async fn a_client_that_means_another_data_folder_is_refused() {
    let home = Home::default();
    let _daemon = home.daemon();
    let other = Connection::open(&Paths { data_dir: home.path.join("other"), ..home.paths() }).await.unwrap();
    assert_eq!(
        other.reports().observe(request(&honest())).await.unwrap_err().code(),
        Code::FailedPrecondition
    );
    assert_eq!(observe(&home.connect().await, &honest()).await.pinned, 1);
}

#[tokio::test]
async fn the_socket_and_the_data_are_the_users_alone() {
    let home = Home::default();
    let _daemon = home.daemon();
    observe(&home.connect().await, &honest()).await;
    let data_dir = home.paths().data_dir;
    for path in fs::read_dir(&data_dir).unwrap().map(|entry| entry.unwrap().path()).chain([data_dir.clone()])
    {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn systemd_hears_of_readiness_life_and_the_end() {
    let home = Home::default();
    let manager = UnixDatagram::bind(home.path.join("notify")).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    // The shell's process id stays that of the program that it becomes.
    let wrapper =
        home.script("start", &format!("WATCHDOG_PID=$$ exec {:?}", home.command("sentineld").get_program()));
    let daemon = Running::start(
        home.command(wrapper).env("NOTIFY_SOCKET", home.path.join("notify")).env("WATCHDOG_USEC", "20000"),
    );
    let mut heard = std::iter::repeat_with(|| {
        let mut message = [0; 64];
        let length = manager.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    });
    assert_eq!(heard.by_ref().take(3).collect::<Vec<_>>(), ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
    daemon.signal(rustix::process::Signal::TERM);
    assert_eq!(heard.find(|message| message != "WATCHDOG=1").unwrap(), "STOPPING=1");
}

#[test]
fn a_clean_stop_removes_the_socket() {
    let home = Home::default();
    assert!(home.daemon().terminate().success());
    assert!(!home.paths().socket.exists());
}

#[test]
fn the_daemon_ends_when_its_data_folder_is_deleted() {
    let home = Home::default();
    let daemon = home.daemon();
    fs::remove_dir_all(home.paths().data_dir).unwrap();
    daemon.logs("the data folder was deleted");
}
