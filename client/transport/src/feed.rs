//! Copies of the traffic, on their way from the relay to the recorder. The relay never waits for room.

use std::{
    mem,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

/// Past this the recorder must be stuck, and traffic goes unread.
const MAX_BACKLOG_BYTES: usize = 128 << 20;
/// Traffic gathers for this long, or up to this much: waking a thread costs more than relaying a message.
const GATHER: Duration = Duration::from_millis(5);
const GATHER_BYTES: usize = 128 << 10;
const KEPT_CAPACITY: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Client,
    Server,
}

#[derive(Default)]
pub(crate) struct Batch {
    bytes: Vec<u8>,
    reads: Vec<(Sender, SystemTime, usize)>,
    /// Traffic after these bytes was dropped.
    pub overflowed: bool,
    pub is_last: bool,
}

impl Batch {
    pub fn reads(&self) -> impl Iterator<Item = (Sender, SystemTime, &[u8])> {
        self.reads.iter().scan(self.bytes.as_slice(), |rest, (sender, time, length)| {
            Some((*sender, *time, rest.split_off(..*length)?))
        })
    }
}

#[derive(Default)]
pub struct Feed {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    batch: Batch,
    /// The waiting recorder wants to be woken at this many bytes.
    wake_at: Option<usize>,
}

impl Feed {
    pub fn push(&self, sender: Sender, bytes: &[u8]) {
        let mut state = self.lock();
        let State { batch, wake_at } = &mut *state;
        let held = batch.bytes.len() + mem::size_of_val(batch.reads.as_slice());
        batch.overflowed |= held > MAX_BACKLOG_BYTES;
        if batch.is_last || batch.overflowed {
            return;
        }
        batch.bytes.extend_from_slice(bytes);
        batch.reads.push((sender, SystemTime::now(), bytes.len()));
        if wake_at.take_if(|enough| batch.bytes.len() >= *enough).is_some() {
            drop(state);
            self.changed.notify_one();
        }
    }

    /// Nothing is queued after this.
    pub fn close(&self) {
        self.lock().batch.is_last = true;
        self.changed.notify_one();
    }

    /// Replaces `batch` with the next one, which is empty if nothing came within `patience`.
    pub(crate) fn next(&self, batch: &mut Batch, patience: Duration) {
        batch.bytes.clear();
        batch.bytes.shrink_to(KEPT_CAPACITY);
        batch.reads.clear();
        batch.overflowed = false;
        let mut state = self.lock();
        for (enough, timeout) in [(1, patience), (GATHER_BYTES, GATHER)] {
            state.wake_at = Some(enough);
            let is_early = |state: &mut State| state.batch.bytes.len() < enough && !state.batch.is_last;
            let waited = self.changed.wait_timeout_while(state, timeout, is_early);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        state.wake_at = None;
        batch.is_last = state.batch.is_last;
        mem::swap(batch, &mut state.batch);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
