//! The thread that reads the copied traffic. However slow or broken it is, the relay goes on.

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, channel},
    },
    thread,
    time::Duration,
};

use sentinel_transport::{Traffic, http::Login};

use crate::{Ancestors, Args, feed::Feed, reporter::Reporter, say};

/// A hung disk must not keep the tap from ending.
const FINISH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Recorder {
    feed: Arc<Feed>,
    /// Disconnects when the thread has ended.
    done: Receiver<()>,
}

impl Recorder {
    pub fn start(args: &Args, ancestors: Ancestors, feed: Arc<Feed>, login: Option<Login>) -> Self {
        let (running, done) = channel();
        let (own_args, own_feed) = (args.clone(), feed.clone());
        let work = move || {
            match Reporter::open(&own_args, ancestors, login) {
                Ok(reporter) => record(&own_feed, reporter),
                Err(error) => say(format_args!("{} runs unwatched: {error}", own_args.name)),
            }
            own_feed.close();
            drop(running);
        };
        if args.no_report {
            feed.close();
            drop(work);
        } else if let Err(error) = thread::Builder::new().spawn(work) {
            feed.close();
            say(format_args!("{} runs unwatched: {error}", args.name));
        }
        Self { feed, done }
    }

    /// Returns once all that was relayed is in the spool.
    pub fn finish(self) {
        self.feed.close();
        let _ = self.done.recv_timeout(FINISH_TIMEOUT);
    }
}

fn record(feed: &Feed, mut reporter: Reporter) {
    let mut traffic = Traffic::default();
    while !traffic.has_ended() {
        traffic.read(feed, reporter.patience(), |event, time| reporter.take(event, time));
        reporter.settle(traffic.has_ended());
    }
}
