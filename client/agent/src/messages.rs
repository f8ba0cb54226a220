//! Copies the messages of a transport that does not show its bytes.

use std::{borrow::Cow, sync::Arc};

use rmcp::{
    RoleClient,
    service::{RxJsonRpcMessage, TxJsonRpcMessage},
    transport::Transport,
};
use sentinel_transport::feed::Sender;
use serde::Serialize;

use crate::recording::Copier;

/// Made by [`Watch::transport`](crate::Watch::transport).
pub struct Watched<T> {
    inner: T,
    copier: Arc<Copier>,
}

impl<T> Watched<T> {
    pub(crate) fn new(inner: T, copier: Arc<Copier>) -> Self {
        Self { inner, copier }
    }

    fn copy(&self, sender: Sender, message: &impl Serialize) {
        // What came from JSON, or is about to be sent as JSON, has a JSON form.
        if let Ok(mut line) = serde_json::to_vec(message) {
            line.push(b'\n');
            self.copier.copy(sender, &line);
        }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Watched<T> {
    type Error = T::Error;

    fn name() -> Cow<'static, str> {
        T::name()
    }

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.copy(Sender::Client, &message);
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        self.inner.receive().await.inspect(|message| self.copy(Sender::Server, message))
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.inner.close()
    }
}
