use sentinel_proto::v1::{
    AnnounceRequest, Endpoint, ObserveRequest, SettleRequest, StatusRequest, settle_request::Verdict,
};
use sentinel_testkit::{
    Home,
    manifests::{honest, manifest, revision, rug_pull, tool},
};
use tonic::Code;

use crate::{observe, request};

/// By the third time, a report is answered from memory.
const OFTEN: usize = 4;

#[tokio::test]
async fn a_remembered_answer_never_outlives_the_trust_that_it_rested_on() {
    let home = Home::default();
    let _daemon = home.daemon();
    let connection = home.connect().await;
    for _ in 0..OFTEN {
        assert_eq!(observe(&connection, &honest()).await.standing, []);
    }
    assert_eq!(observe(&connection, &rug_pull()).await.alerts.len(), 1);
    for _ in 0..OFTEN {
        let response = observe(&connection, &rug_pull()).await;
        assert_eq!((response.alerts.len(), response.standing.len()), (0, 1));
    }
    let accept = SettleRequest { ids: vec!["1".to_owned()], verdict: Verdict::Accept.into() };
    connection.operator().settle(accept).await.unwrap();
    for _ in 0..OFTEN {
        assert_eq!(observe(&connection, &rug_pull()).await.standing, []);
    }
    assert_eq!(observe(&connection, &honest()).await.alerts.len(), 1);
}

#[tokio::test]
async fn an_announcement_applies_to_a_report_that_had_become_a_repeat() {
    let home = Home::default();
    let _daemon = home.daemon();
    let connection = home.connect().await;
    for number in [0, 1, 1, 1, 1] {
        observe(&connection, &revision(number, 1)).await;
    }
    let announcement = AnnounceRequest {
        server: "files".to_owned(),
        expected_changes: vec!["change description".to_owned()],
        valid_until: "2999-01-01T00:00:00Z".to_owned(),
        ..AnnounceRequest::default()
    };
    connection.operator().announce(announcement).await.unwrap();
    assert_eq!(observe(&connection, &revision(1, 1)).await.announced.len(), 1);
}

#[tokio::test]
async fn repeats_move_last_seen_and_that_survives_a_restart() {
    let home = Home::default();
    let last_seen = async || {
        let status = home.connect().await.operator().status(StatusRequest::default()).await.unwrap();
        status.into_inner().servers.remove(0).last_seen
    };
    let daemon = home.daemon();
    let mut seen = Vec::new();
    for _ in 0..OFTEN {
        observe(&home.connect().await, &honest()).await;
        seen.push(last_seen().await);
    }
    assert!(seen.is_sorted_by(|earlier, later| earlier < later), "{seen:?}");
    daemon.terminate();
    let _daemon = home.daemon();
    assert_eq!(seen.last(), Some(&last_seen().await));
}

#[tokio::test]
async fn of_first_listings_that_race_one_is_pinned_and_the_others_alert() {
    let home = Home::default();
    let _daemon = home.daemon();
    let mut racers = tokio::task::JoinSet::new();
    for number in 0..8 {
        let connection = home.connect().await;
        racers.spawn(async move { observe(&connection, &revision(number, 1)).await });
    }
    let responses = racers.join_all().await;
    assert_eq!(responses.iter().filter(|response| response.pinned == 1).count(), 1);
    assert_eq!(responses.iter().filter(|response| response.alerts.len() == 1).count(), 7);
}

#[tokio::test]
async fn a_manifest_above_grpcs_default_limit_is_judged() {
    let home = Home::default();
    let _daemon = home.daemon();
    let connection = home.connect().await;
    observe(&connection, &honest()).await;
    let large = manifest("1", [tool("read_file", &"_".repeat(5 << 20), &["path"])]);
    assert_eq!(observe(&connection, &large).await.alerts[0].signals, ["silent-mutation", "text-changed"]);
}

#[tokio::test]
async fn an_endpoint_that_was_not_redacted_is_refused_and_not_stored() {
    let home = Home::default();
    let _daemon = home.daemon();
    let in_origin =
        Endpoint { origin: Some("https://example.com/?key=s3cret".to_owned()), ..Endpoint::default() };
    let in_part =
        Endpoint { parts: [("path".to_owned(), "/s3cret".to_owned())].into(), ..Endpoint::default() };
    for endpoint in [in_origin, in_part] {
        let request = ObserveRequest { endpoint: Some(endpoint), ..request(&honest()) };
        let refusal = home.connect().await.reports().observe(request).await.unwrap_err();
        assert_eq!((refusal.code(), refusal.message().contains("s3cret")), (Code::InvalidArgument, false));
    }
    assert!(!home.stores("s3cret"));
}
