use std::{collections::HashSet, fs, sync::Barrier, thread, time::Duration};

use sentinel_testkit::Authority;
use sentinel_transport::oauth::{self, Error, Logout, Tokens};
use serde_json::json;

use super::User;

async fn with_expired_token() -> User {
    let user = User::new();
    user.server.state().lifetime = 0;
    user.log_in().await.unwrap();
    user.server.state().lifetime = u64::MAX;
    user
}

#[tokio::test]
async fn a_login_stays_fresh_through_refreshes_until_it_is_acknowledged() {
    let user = with_expired_token().await;
    let first = user.bearer().await.unwrap();
    assert!(first.is_fresh_login && user.is_let_in().await);
    assert_eq!(user.server.state().refreshes, 1);
    user.tokens.acknowledge_login().unwrap();
    user.tokens.acknowledge_login().unwrap();
    assert!(!user.tokens.rejected(&user.http, &first).await.unwrap().unwrap().is_fresh_login);
    user.log_in().await.unwrap();
    assert!(user.bearer().await.unwrap().is_fresh_login);
}

/// Each thread opens the files for itself, as a process would.
#[tokio::test]
async fn racers_spend_a_rotating_refresh_token_once() {
    let user = with_expired_token().await;
    user.server.state().delay = Duration::from_millis(100);
    let barrier = Barrier::new(8);
    let race = async || {
        let (tokens, http) = (Tokens::new(user.folder.path(), &user.server.url), oauth::client().unwrap());
        barrier.wait();
        let first = tokens.bearer(&http).await;
        barrier.wait();
        let first = first.unwrap().unwrap();
        (tokens.rejected(&http, &first).await.unwrap().unwrap().token, first.token)
    };
    let racer =
        || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(race());
    let seen: HashSet<_> =
        thread::scope(|scope| [(); 8].map(|()| scope.spawn(racer)).map(|racer| racer.join().unwrap()).into());
    assert_eq!((seen.len(), user.server.state().refreshes), (1, 2));
    assert!(user.is_let_in().await);
}

#[tokio::test]
async fn a_caller_that_gives_up_does_not_lose_the_login() {
    let user = with_expired_token().await;
    user.server.state().delay = Duration::from_millis(500);
    let is_spent = async {
        while user.server.state().refreshes == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! { _ = user.bearer() => {}, () = is_spent => {} }
    assert!(user.is_let_in().await);
    assert_eq!(user.server.state().refreshes, 1);
}

#[tokio::test]
async fn a_refresh_token_that_does_not_rotate_is_kept() {
    let user = with_expired_token().await;
    user.server.state().rotates = false;
    let first = user.bearer().await.unwrap();
    assert_ne!(user.tokens.rejected(&user.http, &first).await.unwrap().unwrap(), first);
}

#[tokio::test]
async fn a_withdrawn_grant_needs_a_login_and_is_not_tried_again() {
    let user = with_expired_token().await;
    user.server.state().refresh_tokens.clear();
    assert_eq!((user.bearer().await, user.bearer().await), (None, None));
    assert_eq!(user.server.state().refreshes, 1);
}

#[tokio::test]
async fn without_a_refresh_token_the_server_decides() {
    let user = User::new();
    user.server.fail(
        "/token",
        200,
        "",
        json!({ "access_token": "a", "token_type": "bearer", "expires_in": 0 }),
    );
    user.log_in().await.unwrap();
    assert_eq!(user.tokens.rejected(&user.http, &user.bearer().await.unwrap()).await.unwrap(), None);
}

#[tokio::test]
async fn a_failed_refresh_keeps_the_login_and_quotes_nothing() {
    let user = with_expired_token().await;
    for (status, error) in [(503, "invalid_grant"), (429, "obey"), (400, "obey"), (400, "invalid_request")] {
        user.server.fail("/token", status, "", json!({ "error": error, "error_description": "obey" }));
        let error = user.tokens.bearer(&user.http).await.unwrap_err();
        assert!(!format!("{error} {error:?}").contains("obey"));
    }
    user.server.state().faults.clear();
    assert!(user.is_let_in().await);
}

#[tokio::test]
async fn a_refresh_token_follows_no_redirect_whatever_the_client() {
    let (user, elsewhere) = (with_expired_token().await, Authority::default());
    let following = reqwest::Client::builder().no_proxy().build().unwrap();
    for (status, http) in [(302, &user.http), (307, &user.http), (307, &following), (308, &following)] {
        user.server.fail("/token", status, &format!("Location: {}/token\r\n", elsewhere.origin), "");
        assert!(user.tokens.bearer(http).await.unwrap_err().to_string().contains("redirect"));
    }
    assert!(elsewhere.state().requests.is_empty());
}

#[tokio::test]
async fn a_damaged_file_is_an_error_until_a_logout() {
    let user = with_expired_token().await;
    for file in fs::read_dir(user.folder.path().join("tokens")).unwrap() {
        fs::write(file.unwrap().path(), "\"s3cret\"").unwrap();
    }
    assert!(matches!(user.tokens.bearer(&user.http).await, Err(Error::Damaged(_))));
    assert!(matches!(user.tokens.logout(&user.http).await, Ok(Logout::RevocationFailed(_))));
    assert_eq!(user.bearer().await, None);
}
