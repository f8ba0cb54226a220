//! OAuth against an authorization server on loopback.

mod login;
mod refresh;

use std::thread;

use reqwest::Client;
use sentinel_testkit::{Authority, PATIENCE, browse};
use sentinel_transport::oauth::{self, Bearer, Error, Login, LoginOptions, Tokens};
use tempfile::TempDir;

struct User {
    server: Authority,
    folder: TempDir,
    tokens: Tokens,
    http: Client,
}

impl User {
    fn new() -> Self {
        let (server, folder) = (Authority::default(), TempDir::new().unwrap());
        Self {
            tokens: Tokens::new(folder.path(), &server.url),
            http: oauth::client().unwrap(),
            server,
            folder,
        }
    }

    async fn log_in(&self) -> Result<(), Error> {
        self.log_in_with(|page| drop(browse(page.as_str()))).await
    }

    async fn log_in_with(&self, browser: impl FnOnce(url::Url) + Send + 'static) -> Result<(), Error> {
        let login = Login::begin(&self.http, &self.server.url, LoginOptions::default()).await?;
        let page = login.page().clone();
        let browser = thread::spawn(move || browser(page));
        let outcome = tokio::time::timeout(PATIENCE, login.finish(&self.http, &self.tokens)).await;
        browser.join().unwrap();
        outcome.unwrap()
    }

    async fn bearer(&self) -> Option<Bearer> {
        self.tokens.bearer(&self.http).await.unwrap()
    }

    async fn is_let_in(&self) -> bool {
        let Some(bearer) = self.bearer().await else { return false };
        self.http.post(self.server.url.clone()).bearer_auth(bearer.token).send().await.unwrap().status()
            == 200
    }

    async fn is_refused(&self, why: &str) {
        let error = self.log_in().await.unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(text.contains(why) && !text.contains("s3cret"), "{text}");
        assert_eq!(self.bearer().await, None);
    }
}
