//! Follows both directions of one session, and says what the client received. It does no I/O.
//!
//! Clients disagree about odd messages, and a server chooses its messages. So whatever some client could take
//! for definitions is reported as definitions, or else as unread.

mod pages;
mod requests;
mod session;

use memchr::memmem;
use requests::{Asked, Requests};
use session::{Session, cursor_text, holds_definitions};

use crate::{
    Line, List,
    id::Id,
    skim::{Member, Piece, Raw, last, pieces},
};

const MAX_TOOL_NAME_CHARS: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    Definitions(Definitions),
    /// Why something that may hold definitions could not be read.
    Unread(&'static str),
    Call {
        tool: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Definitions {
    pub subject: Subject,
    /// A manifest, in which the definitions have the bytes that the server sent.
    pub manifest: Vec<u8>,
    /// Not known to be the whole list. The last page of a chain comes joined with those before it.
    pub partial: bool,
    /// The session had shown this subject before.
    pub mid_session: bool,
    pub protocol_version: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// The result of `initialize` or `server/discover`.
    Handshake,
    /// The self-description alone.
    Server,
    List(List),
}

#[derive(Debug, Default)]
pub struct Observer {
    requests: Requests,
    session: Session,
}

impl Observer {
    pub fn client_sent(&mut self, line: Line<'_>, events: &mut Vec<Event>) {
        match line {
            Line::Whole(line) => pieces(line, |piece| {
                if let Piece::Message(message) = piece {
                    self.request(message, events);
                }
            }),
            // A tool's name usually comes before its arguments.
            Line::TooLong(start) => self.request(Raw(start), events),
        }
    }

    pub fn server_sent(&mut self, line: Line<'_>, events: &mut Vec<Event>) {
        let Line::Whole(line) = line else {
            if self.requests.await_definitions() || !self.requests.answer_other() {
                events.push(Event::Unread(
                    "a message that may be a listing is larger than the limit of 32 MiB",
                ));
            }
            return;
        };
        let is_awaited = self.requests.await_definitions();
        // Java's and .NET's readers end a line at a carriage return too, and so see other messages.
        let mut is_doubtful =
            memchr::memchr(b'\r', line.trim_ascii()).is_some() && may_list(line, is_awaited);
        pieces(line, |piece| match piece {
            Piece::Message(message) => self.response(message, events),
            Piece::Noise(noise) => is_doubtful |= may_list(noise, is_awaited),
        });
        if is_doubtful {
            events.push(Event::Unread("a message that may be a listing is not one line of JSON"));
        }
    }

    fn request(&mut self, message: Raw<'_>, events: &mut Vec<Event>) {
        let members: Vec<_> = message.members().collect();
        let get = |key| last(members.iter().copied(), key);
        let Some(method) = get("method").and_then(Raw::text) else { return };
        let params: Vec<_> = get("params").into_iter().flat_map(Raw::members).collect();
        let param = |key| last(params.iter().copied(), key);
        let revision =
            param("_meta").and_then(|it| it.get("io.modelcontextprotocol/protocolVersion")?.text());
        if let Some(revision) = revision {
            self.session.protocol_version = Some(revision.into_owned());
        }
        if let Some(tool) = param("name").filter(|_| method == "tools/call").and_then(Raw::text) {
            events.push(Event::Call { tool: tool.chars().take(MAX_TOOL_NAME_CHARS).collect() });
        }
        let asked = match List::ALL.into_iter().find(|list| list.method() == method) {
            Some(list) => Asked::Page { list, cursor: param("cursor").map(cursor_text) },
            None if method == "initialize" || method == "server/discover" => Asked::Handshake,
            None => Asked::Other,
        };
        if let Some(id) = get("id").and_then(Id::of) {
            self.requests.add(id, asked);
        }
    }

    fn response(&mut self, message: Raw<'_>, events: &mut Vec<Event>) {
        let is_envelope =
            |member: &Member<'_>| ["id", "result", "error"].iter().any(|key| member.resembles(key));
        let members: Vec<_> = message.members().filter(is_envelope).collect();
        let like = |key| members.iter().filter(move |member: &&Member<'_>| member.resembles(key));
        // The server's own requests have ids of their own, and what it logs as JSON has none.
        if like("result").chain(like("error")).next().is_none() || like("id").next().is_none() {
            return;
        }
        let id = last(members.iter().copied(), "id").and_then(Id::of);
        let asked = id.and_then(|id| self.requests.answer(&id));
        let Some(result) = like("result").next_back().map(|member| member.value) else { return };
        if like("result").count() > 1 || like("id").count() > 1 {
            if like("result").any(|member| holds_definitions(member.value)) {
                events.push(Event::Unread("a listing has more than one `id` or `result`"));
            }
            return self.session.stray(result, events);
        }
        match asked {
            None => self.session.stray(result, events),
            Some(Asked::Other) => self.session.other(result, events),
            Some(_) if result.is_null() => {}
            Some(_) if !result.is_object() => events.push(Event::Unread("a listing is not a JSON object")),
            Some(Asked::Handshake) => self.session.handshake(result, events),
            Some(Asked::Page { list, cursor }) => self.session.page(list, cursor.as_deref(), result, events),
        }
    }
}

/// Whether text that is no message could be part of a listing to a client that frames differently. Many
/// servers log to their output, and that alone is no cause for alarm.
fn may_list(text: &[u8], is_awaited: bool) -> bool {
    if !text.contains(&b'"') {
        return false;
    }
    let text = text.to_ascii_lowercase();
    let holds = |part: &str| memmem::find(&text, part.as_bytes()).is_some();
    let has_key = |key: &str| holds(&format!("\"{}\"", key.to_ascii_lowercase()));
    let has_list = || List::ALL.map(List::key).into_iter().chain(["instructions"]).any(has_key);
    // Nobody escapes a plain letter except to disguise a key.
    let is_disguised = holds("\\u006") || holds("\\u007");
    is_disguised || has_key("result") && (is_awaited || has_list())
}
