//! Keeps track of the client's requests, so that each is answered once: by the server, or else by an error.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use tokio::{
    sync::{Mutex, Notify, mpsc, watch},
    task::spawn_local,
    time::{sleep, timeout},
};
use url::Url;

use super::{
    Failure, Output, Remote, Transport,
    events::BYTE_ORDER_MARK,
    link::Link,
    message::{INITIALIZE, INITIALIZED, Message, answered_by, each_of},
    mirror::Mirror,
    streamable::Session,
};
use crate::{
    id::Id,
    skim::{self, Raw},
};

/// A stream is read on for this long after its answer, since only one that ends leaves a connection to reuse.
const LINGER: Duration = Duration::from_secs(1);
/// How long a notification that the server does not acknowledge may hold up anything else.
const ACKNOWLEDGEMENT: Duration = Duration::from_secs(5);

/// The state of one line from the client. It turns true on cancellation, and closes when nothing is owed.
pub(super) type Progress = watch::Receiver<bool>;

struct Waiting {
    id: Id,
    written_id: Vec<u8>,
    message: Rc<Message>,
    progress: watch::Sender<bool>,
}

pub(super) struct Bridge {
    pub link: Link,
    pub transport: Cell<Option<Transport>>,
    pub session: RefCell<Session>,
    /// Held while a session is being replaced.
    pub renewal: Mutex<()>,
    /// Where HTTP+SSE takes messages, once its stream is open.
    pub endpoint: Mutex<Option<Url>>,
    pub mirror: RefCell<Mirror>,
    /// The session cannot go on.
    pub lost: Notify,
    output: mpsc::Sender<Output>,
    waiting: RefCell<Vec<Waiting>>,
    /// The latest step of the handshake. Separate requests could overtake it, which lines on a pipe cannot.
    handshake: RefCell<Option<Progress>>,
    /// Has a receiver for each line that should be seen through after the input has ended.
    unfinished: watch::Sender<()>,
    last_notice: RefCell<String>,
}

impl Bridge {
    pub fn new(remote: Remote, output: mpsc::Sender<Output>) -> Result<Self, Failure> {
        Ok(Self {
            transport: Cell::new(remote.transport),
            link: Link::new(remote)?,
            session: RefCell::default(),
            renewal: Mutex::default(),
            endpoint: Mutex::default(),
            mirror: RefCell::default(),
            lost: Notify::new(),
            output,
            waiting: RefCell::default(),
            handshake: RefCell::default(),
            unfinished: watch::Sender::new(()),
            last_notice: RefCell::default(),
        })
    }

    /// Sends a line of the client's on its way.
    pub fn take(self: &Rc<Self>, line: Vec<u8>) {
        let message = Rc::new(Message::new(line.trim_ascii().to_vec()));
        let cancelled = message.cancels();
        if message.bytes.is_empty() || cancelled.as_ref().is_some_and(|id| self.cancel_by_hanging_up(id)) {
            return;
        }
        let (sender, progress) = watch::channel(false);
        let requests = message.requests().filter_map(|id| {
            let (written_id, message, progress) = (id.0.to_vec(), message.clone(), sender.clone());
            Some(Waiting { id: Id::of(id)?, written_id, message, progress })
        });
        self.waiting.borrow_mut().extend(requests);
        let unacknowledged = (sender.sender_count() == 1).then_some(sender);
        // The server may want a response before it finishes the handshake.
        let is_response = message.method.is_empty() && unacknowledged.is_some();
        let earlier = self.handshake.borrow().clone().filter(|_| !is_response);
        if [INITIALIZE, INITIALIZED].contains(&message.method.as_str()) {
            self.handshake.replace(Some(progress.clone()));
        }
        // A subscription is never answered.
        let unfinished = (message.method != "subscriptions/listen").then(|| self.unfinished.subscribe());
        let bridge = self.clone();
        spawn_local(async move {
            if let Some(earlier) = earlier {
                is_cancelled(earlier).await;
            }
            let is_owed = unacknowledged.is_none();
            let over = async {
                let is_cancelled = match is_owed {
                    true => is_cancelled(progress.clone()).await,
                    false => timeout(ACKNOWLEDGEMENT, is_cancelled(progress.clone())).await.unwrap_or(false),
                };
                drop((unfinished, unacknowledged));
                if !is_cancelled {
                    sleep(if is_owed { LINGER } else { Duration::MAX }).await;
                }
            };
            tokio::select! {
                biased;
                () = over => {}
                () = bridge.carry(&message, is_owed.then_some(&progress)) => {}
            }
            cancelled.inspect(|id| bridge.forget(id));
        });
    }

    pub async fn finish(&self) {
        self.unfinished.closed().await;
    }

    async fn carry(self: &Rc<Self>, message: &Rc<Message>, owed: Option<&Progress>) {
        let sent = match self.transport.get() {
            Some(Transport::Sse) => self.post_to_endpoint(message).await,
            _ => self.exchange(message, owed).await,
        };
        match (sent, owed) {
            // The answer comes on another stream.
            (Ok(()), Some(progress)) => _ = is_cancelled(progress.clone()).await,
            (Ok(()), None) => {}
            (Err(failure), _) => {
                // That is how a legacy server says that it is one.
                if message.method != "server/discover" || failure.status().is_none() {
                    self.notice(&failure).await;
                }
                self.fail(Some(message), &failure).await;
            }
        }
    }

    /// A modern request is cancelled by closing its connection, and the notification is not sent.
    fn cancel_by_hanging_up(&self, id: &Id) -> bool {
        let request = self.waiting.borrow().iter().find(|it| it.id == *id).map(|it| it.message.clone());
        let is_modern = request.map_or(!self.session.borrow().is_legacy(), |it| it.revision.is_some());
        let hangs_up = is_modern && self.transport.get() != Some(Transport::Sse);
        if hangs_up {
            self.forget(id);
        }
        hangs_up
    }

    fn forget(&self, id: &Id) {
        // The rest of a batch still needs the stream.
        if let Some(waiting) = self.remove(id).filter(|it| it.progress.sender_count() == 1) {
            waiting.progress.send_replace(true);
        }
    }

    fn remove(&self, id: &Id) -> Option<Waiting> {
        let mut waiting = self.waiting.borrow_mut();
        let place = waiting.iter().position(|it| it.id == *id)?;
        Some(waiting.remove(place))
    }

    /// Hands the client a body, or the data of an event, unless it is cut short.
    pub async fn deliver(&self, data: &[u8]) {
        let whole = Raw(data.strip_prefix(BYTE_ORDER_MARK).unwrap_or(data).trim_ascii());
        if skim::length(whole.0) != Some(whole.0.len()) {
            return;
        }
        // Few stdio clients read a batch, unless they send batches themselves.
        let has_batch = || self.waiting.borrow().iter().any(|it| it.message.raw().is_array());
        if whole.is_array() && has_batch() {
            return self.hand_over(whole).await;
        }
        for message in each_of(whole) {
            self.hand_over(message).await;
        }
    }

    async fn hand_over(&self, line: Raw<'_>) {
        // Room comes first: once a request counts as answered, its task may be dropped at any wait.
        let Ok(room) = self.output.reserve().await else { return };
        for message in each_of(line) {
            let Some(request) = answered_by(message).and_then(|id| self.remove(&id)) else { continue };
            match (request.message.method.as_str(), message.get("result")) {
                (INITIALIZE, Some(result)) => {
                    self.session.borrow_mut().agree(request.message.clone(), result)
                }
                ("tools/list", Some(result)) if request.message.revision.is_some() => {
                    self.mirror.borrow_mut().learn(result);
                }
                _ => {}
            }
        }
        let flat = line.0.iter().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte });
        room.send(Output::Line(flat.chain([b'\n']).collect()));
    }

    /// Answers what is still open of one line, or of all.
    pub async fn fail(&self, message: Option<&Rc<Message>>, failure: &Failure) {
        let is_meant = |it: &Waiting| message.is_none_or(|message| Rc::ptr_eq(message, &it.message));
        while let Ok(room) = self.output.reserve().await {
            let mut waiting = self.waiting.borrow_mut();
            let Some(request) = waiting.iter().position(is_meant).map(|place| waiting.remove(place)) else {
                return;
            };
            let mut line = failure.answer(&self.link.remote.name, &request.written_id);
            line.push(b'\n');
            room.send(Output::Line(line));
        }
    }

    /// Not twice in a row, since clients keep these in their logs.
    pub async fn notice(&self, failure: &Failure) {
        let text = format!("{}: {failure}", self.link.remote.name);
        if self.last_notice.replace(text.clone()) != text {
            let _ = self.output.send(Output::Notice(text)).await;
        }
    }
}

/// Waits until a line is settled one way or the other.
async fn is_cancelled(mut progress: Progress) -> bool {
    progress.wait_for(|is_cancelled| *is_cancelled).await.is_ok()
}
