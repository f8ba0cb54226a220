//! Reads the copied bytes of a connection as messages, and says what they mean.

use std::time::{Duration, SystemTime};

use crate::{
    Event, Lines, Observer,
    feed::{Batch, Feed, Sender},
};

#[derive(Default)]
pub struct Traffic {
    client: Lines,
    server: Lines,
    observer: Observer,
    batch: Batch,
}

impl Traffic {
    /// Waits up to `patience` for more of `feed`, and gives `take` each event in it.
    pub fn read(&mut self, feed: &Feed, patience: Duration, mut take: impl FnMut(Event, SystemTime)) {
        let Self { client, server, observer, batch } = self;
        let mut events = Vec::new();
        feed.next(batch, patience);
        for (sender, time, bytes) in batch.reads() {
            match sender {
                Sender::Client => client.push(bytes, |line| observer.client_sent(line, &mut events)),
                Sender::Server => server.push(bytes, |line| observer.server_sent(line, &mut events)),
            }
            events.drain(..).for_each(|event| take(event, time));
        }
        if batch.overflowed {
            (*client, *server) = Default::default();
            events.push(Event::Unread("the reporter fell behind the traffic and skipped some of it"));
        }
        if batch.is_last {
            std::mem::take(server).finish(|line| observer.server_sent(line, &mut events));
        }
        events.into_iter().for_each(|event| take(event, SystemTime::now()));
    }

    /// The feed was closed, and all of it has been read.
    pub fn has_ended(&self) -> bool {
        self.batch.is_last
    }
}
